# Compiler flags. make includes this; tools/toolchain.py reads it for setup.py and Bazel.

# NDEBUG must match TensorFlow's own build: its headers change layout with it.
COMMON_FLAGS := -std=c++17 -DNDEBUG -I.
# Without the last two, GCC vectorises neither the decoding of float ids nor square roots.
LOOP_FLAGS := -O3 -fno-trapping-math -fno-math-errno
GLUE_FLAGS := -O2
CUDA_FLAGS := -O3 -Xcompiler=-fPIC
