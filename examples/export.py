"""Trains and exports a model, and has `serve.py` answer for a row of JSON without this package."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras

import tf_onehot
from examples.flights_data import flights_from_command_line

ROW = {
    "date": "2013-07-12",
    "hour": 18,
    "carrier": "EV",
    "dest": "ATL",
    "tailnum": None,
    "distance": 746,
}


def main() -> None:
    keras.utils.set_random_seed(0)
    flights = flights_from_command_line(__doc__)
    table = tf_onehot.layers.OneHotTable(infer=True, clip=3)
    table.adapt(flights, columns=list(ROW))
    inputs = table.get_inputs()
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(table(inputs)))
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
    batches = table.as_dataset(flights, "late", batch_size=1024, shuffle=True)
    model.fit(batches, epochs=2, shuffle=False, verbose=2)
    print(f"The chance that {json.dumps(ROW)} is late")
    print(f"In Keras: {float(model(table.as_tensors([ROW]))[0, 0]):.4f}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        command = [sys.executable, str(Path(__file__).with_name("serve.py")), folder]
        subprocess.run([*command, json.dumps(ROW), "--dates", "date"], check=True)


if __name__ == "__main__":
    main()
