"""Loads the library that Bazel built, and checks a result."""

import os
import sys

import tensorflow as tf

ops = tf.load_op_library(os.path.abspath(sys.argv[1]))
result = ops.tf_onehot_one_hot([2, -1, 0], 3, 1.0, 0.0).numpy().tolist()
if result != [[0, 0, 1], [0, 0, 0], [1, 0, 0]]:
    sys.exit(f"{sys.argv[1]} gave a wrong result: {result}")
print(f"{sys.argv[1]} loads and gives the right result")
