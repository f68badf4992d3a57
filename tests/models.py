"""A model and a module that use every encoder and layer, for the tests of exports."""

import keras
import numpy as np
import tensorflow as tf

import tf_onehot
from tf_onehot.layers import CategoryEncoding, OneHot, OneHotColumns, OneHotDense

from . import reference

IDS = np.array([[0, 2, 2], [-1, 4, 1], [3, 0, 0], [1, 1, 1]], np.int32)
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) / 4
FLOAT_IDS = np.where(IDS == 3, 1.5, np.where(IDS == 4, np.nan, IDS)).astype(np.float32)
KERNEL = np.arange(20, dtype=np.float32).reshape(10, 2)

FROM_LAYERS = {
    "smooth": reference.one_hot(IDS, 4, 0.75, 0.125, axis=1),
    "one_hot": reference.one_hot(IDS, 4),
    "multi_hot": reference.multi_hot(IDS, 4, ignore_index=0),
    "count": reference.multi_hot(IDS, 4, counts=True),
    "weighted": reference.multi_hot(IDS, 4, counts=True, weights=WEIGHTS),
    "columns": reference.one_hot_columns(IDS, [2, 5, 3]),
    "dense": reference.one_hot_columns(IDS, [2, 5, 3]) @ KERNEL,
}
FROM_FUNCTIONS = {
    "strict": reference.one_hot(IDS, 5),
    "from_floats": reference.one_hot(FLOAT_IDS, 4),
    "leading": reference.one_hot(IDS, 4, axis=0),
    "int32": reference.one_hot(IDS, 4, 0, 1, dtype=np.int32),
    "int64": reference.one_hot(IDS, 4, axis=1, dtype=np.int64),
    "uint8": reference.one_hot(IDS, 4, 255, dtype=np.uint8),
    "bool": reference.one_hot(IDS, 4, dtype=bool),
    "dynamic_depth": reference.one_hot(IDS, len(IDS)),
    "counts": reference.multi_hot(IDS[:, None], 4, counts=True, dtype=np.int32),
    "weighted": reference.multi_hot(IDS, 4, counts=True, weights=WEIGHTS),
    "ragged": np.stack([reference.multi_hot(bag, 4) for bag in np.split(IDS.ravel(), [2, 2])]),
    "columns": reference.one_hot_columns(IDS, [2, 5, 3], np.int32),
    "decoded": np.where((IDS >= 0) & (IDS < [2, 5, 3]), IDS, -1),
    "largest": np.int32([1, 2, 0, 0]),
    "ones": np.ones([len(IDS), 2], np.float32),
}


def make_model():
    ids, weights = keras.Input([3], dtype="int32", name="ids"), keras.Input([3], name="weights")
    rows = keras.initializers.Constant(KERNEL.tolist())
    outputs = {
        "smooth": OneHot(4, 0.75, 0.125, axis=1)(ids),
        "one_hot": CategoryEncoding(4, "one_hot")(ids),
        "multi_hot": CategoryEncoding(4, ignore_index=0)(ids),
        "count": CategoryEncoding(4, "count")(ids),
        "weighted": CategoryEncoding(4, "count")(ids, count_weights=weights),
        "columns": OneHotColumns([2, 5, 3])(ids),
        "dense": OneHotDense([2, 5, 3], 2, kernel_initializer=rows)(ids),
    }
    return keras.Model([ids, weights], outputs)


def make_module():
    def encode(ids, weights, float_ids):
        flat = tf.reshape(ids, [-1])
        columns = tf_onehot.one_hot_columns(ids, [2, 5, 3], dtype=tf.int32)
        splits = tf.stack([0, 2, 2, tf.size(flat)])
        return {
            "strict": tf_onehot.one_hot(ids, 5, strict=True, ignore_index=-1),
            "from_floats": tf_onehot.one_hot(float_ids, 4),
            "leading": tf_onehot.one_hot(tf.cast(ids, tf.int64), 4, axis=0),
            "int32": tf_onehot.one_hot(ids, 4, 0, 1),
            "int64": tf_onehot.one_hot(ids, 4, axis=1, dtype=tf.int64),
            "uint8": tf_onehot.one_hot(ids, 4, 255, dtype=tf.uint8),
            "bool": tf_onehot.one_hot(ids, 4, dtype=tf.bool),
            "dynamic_depth": tf_onehot.one_hot(ids, tf.shape(ids)[0]),
            "counts": tf_onehot.multi_hot(ids[:, None], 4, counts=True, dtype=tf.int32),
            "weighted": tf_onehot.multi_hot(ids, 4, counts=True, weights=weights),
            "ragged": tf_onehot.multi_hot(
                tf.RaggedTensor.from_row_splits(flat, splits, validate=False), 4
            ),
            "columns": columns,
            "decoded": tf_onehot.to_indices(columns, depths=[2, 5, 3]),
            "largest": tf_onehot.to_indices(float_ids),
            "ones": tf_onehot.ones([tf.shape(ids)[0], 2]),
        }

    module = tf.Module()
    signature = [tf.TensorSpec([None, 3], dtype) for dtype in (tf.int32, tf.float32, tf.float32)]
    module.encode = tf.function(encode, signature, autograph=False)
    return module


def save(folder):
    model, module = make_model(), make_module()
    model.save(folder / "layers.keras")
    model.export(folder / "layers", verbose=False)
    tf.saved_model.save(module, folder / "functions", module.encode.get_concrete_function())
