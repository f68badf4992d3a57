"""Trains on January's flights, and then grows the model by each month's new planes and airports."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import pandas as pd

import tf_onehot
from examples.flights_data import NUMERIC, flights_from_command_line

BATCH = 512


def first_model(january: pd.DataFrame) -> keras.Model:
    table = tf_onehot.layers.OneHotTable(
        numeric=NUMERIC,
        dates={"date": ["weekday"]},
        crosses={("carrier", "origin"): 64},
        name="table",
    )
    table.adapt(january, columns=["hour", "dest", "tailnum"])
    inputs = table.get_inputs()
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(table(inputs)))
    model.compile(keras.optimizers.Adam(0.005), "binary_crossentropy", metrics=["auc"])
    return model


def train(model: keras.Model, flights: pd.DataFrame) -> None:
    batches = model.get_layer("table").as_dataset(flights, "late", batch_size=BATCH, shuffle=True)
    model.fit(batches, epochs=2, shuffle=False, verbose=0)


def score(model: keras.Model, flights: pd.DataFrame) -> float:
    batches = model.get_layer("table").as_dataset(flights, "late", batch_size=BATCH, shuffle=False)
    return model.evaluate(batches, verbose=0)[1]


def main() -> None:
    keras.utils.set_random_seed(0)
    (_, january), *later = flights_from_command_line(__doc__).groupby("month")
    train(model := first_model(january), january)
    for month, flights in later:
        # A new feature starts at zero, so growing alone changes no score.
        model = tf_onehot.grow(model, flights)
        features, auc = len(model.get_layer("table").get_feature_names()), score(model, flights)
        print(
            f"Month {month:2}: {features} features, and an AUC of {auc:.3f} before training on it"
        )
        train(model, flights)
    print(f"{int(model.optimizer.iterations)} steps in all")


if __name__ == "__main__":
    main()
