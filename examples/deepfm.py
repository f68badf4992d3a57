"""DeepFM on the flights: a vector for each column, their pairwise products, and a small network.

The model is from Guo and others, "DeepFM", 2017.
"""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
from keras import layers, ops

import tf_onehot
from examples.flights_data import NUMERIC, flights_from_command_line


def deep_fm(vectors: keras.KerasTensor, weights: keras.KerasTensor) -> keras.KerasTensor:
    """The logit, from a vector and a single weight for each column."""
    # This is the sum of the dot products of all pairs of columns.
    pairs = (ops.square(ops.sum(vectors, 1)) - ops.sum(ops.square(vectors), 1)) / 2
    hidden = layers.Dense(64, "relu")(layers.Flatten()(vectors))
    return ops.sum(weights, 1) + ops.sum(pairs, 1, keepdims=True) + layers.Dense(1)(hidden)


def main() -> None:
    keras.utils.set_random_seed(0)
    flights = flights_from_command_line(__doc__)
    held_out, seen = flights[: len(flights) // 5], flights[len(flights) // 5 :]

    table = tf_onehot.layers.OneHotTable(
        numeric=NUMERIC, crosses={("month", "day"): 372}, min_frequency=20
    )
    table.adapt(seen, columns=["hour", "carrier", "origin", "dest", "tailnum"])
    inputs = table.get_inputs()
    embedding = tf_onehot.layers.TableEmbedding(table, 8)
    weights = tf_onehot.layers.TableEmbedding(table, 1)(inputs)
    model = keras.Model(inputs, ops.sigmoid(deep_fm(embedding(inputs), weights)))
    print(f"A vector for each of {', '.join(embedding.columns)}")

    model.compile(tf_onehot.optimizers.LazyAdam(0.01), "binary_crossentropy", metrics=["auc"])
    batches = table.as_dataset(seen, "late", batch_size=1024, shuffle=True)
    model.fit(batches, epochs=3, shuffle=False, verbose=2)
    batches = table.as_dataset(held_out, "late", batch_size=4096, shuffle=False)
    print(f"Held-out AUC {model.evaluate(batches, verbose=0)[1]:.3f}")


if __name__ == "__main__":
    main()
