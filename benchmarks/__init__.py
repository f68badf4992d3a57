"""Benchmarks. Run them with `make bench` and `make bench-sweep`."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Stock at its best: with oneDNN on, TensorFlow's allocator keeps large buffers.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ["TF_ONEHOT_KERNELS"] = "1"  # Or stock might race itself.
