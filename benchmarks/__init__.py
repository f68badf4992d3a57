"""Benchmarks. Run them with `make bench` and `make bench-sweep`."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# These measure the CPU; `make gpu-check` measures the GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
