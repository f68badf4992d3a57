"""Will a flight arrive late? From the table in its file to a saved model, and back."""

import os
import tempfile
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import pandas as pd

import tf_onehot
from examples.flights_data import COLUMNS, NUMERIC, flights_from_command_line

BATCH = 4096
EPOCHS = 5


def train(seen: pd.DataFrame, held_out: pd.DataFrame) -> keras.Model:
    # Some days are bad for every flight, so month and day are crossed.
    table = tf_onehot.layers.OneHotTable(
        numeric=NUMERIC, crosses={("month", "day"): 372}, name="table"
    )
    table.adapt(seen, columns=COLUMNS)
    print(f"{len(table.get_feature_names()):,} features from {', '.join(table.get_inputs())}")

    inputs = table.get_inputs()
    # The penalty keeps a plane with two flights from outweighing an hour with thousands.
    late = keras.layers.Dense(
        1, "sigmoid", kernel_regularizer=keras.regularizers.L2(2e-5), name="late"
    )
    model = keras.Model(inputs, late(table(inputs)))
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["auc"])

    start = time.perf_counter()
    batches = table.as_dataset(seen, "late", batch_size=BATCH, shuffle=True)
    model.fit(batches, epochs=EPOCHS, shuffle=False, verbose=2)
    seconds, fused = (
        time.perf_counter() - start,
        tf_onehot.kernel_runs()["TfOnehot>ProductGradient"],
    )
    batches = table.as_dataset(held_out, "late", batch_size=BATCH, shuffle=False)
    _, auc = model.evaluate(batches, verbose=0)
    print(f"\nHeld-out AUC {auc:.3f}, after {seconds:.1f} s and {fused} fused steps")
    return model


def explain(model: keras.Model) -> None:
    names = model.get_layer("table").get_feature_names()
    weights = pd.Series(model.get_layer("late").kernel.numpy()[:, 0], names)
    print("\nThe features that weigh most (above 0 means later):")
    print(
        weights.sort_values(key=abs, ascending=False)
        .head(6)
        .to_string(float_format="{:+.2f}".format)
    )


def chance(model: keras.Model, flight: pd.DataFrame) -> float:
    return float(model(model.get_layer("table").as_tensors(flight))[0, 0])


def main() -> None:
    keras.utils.set_random_seed(0)
    flights = flights_from_command_line(__doc__)
    print(f"{len(flights):,} flights arrived")
    held_out = flights.sample(frac=0.2)
    model = train(flights.drop(held_out.index), held_out)
    explain(model)

    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "flights.keras"))
        reloaded = keras.saving.load_model(path)
    flight = held_out[[*COLUMNS, "day", *NUMERIC]].head(1).assign(tailnum="N0NEW")
    print(f"\nA flight in a plane that the model has never seen:\n{flight.to_string(index=False)}")
    print(f"Chance of being late: {chance(model, flight):.1%}")
    print(f"After saving and reloading: {chance(reloaded, flight):.1%}")


if __name__ == "__main__":
    main()
