# Every target sets up what it needs, in $(VENV) and build/.

PYTHON ?= python3
VENV ?= .venv
PY := $(VENV)/bin/python
PIP := $(PY) -m pip install --quiet --no-compile
WORKERS := --numprocesses auto --maxprocesses 4 --dist worksteal
# Only files that use the `device` fixture: others run stock kernels when they are imported.
MOCK_TESTS = tests/mock_gpu $(shell grep -rl --include='test_*.py' '^def test.*, device.:' tests)
STOCK_TESTS = tests/test_every_op.py tests/runtime/test_stored_formats.py tests/losses/test_values.py tests/losses/test_fused.py::test_values_and_gradients_are_the_unfused_ones $(addprefix tests/optimizers/test_values.py::test_,every_rule_on_listed_rows a_training_signature_converts_to_tflite)
SOURCES = $(shell find cc tests benchmarks tools -name '*.cc' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

# pip compiles nothing here, and without bytecode each import of TensorFlow takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test test-mock-gpu test-slow test-matrix test-nvcc12 test-without-library wheel soak lint format bench bench-sweep bazel clean compiler
.PRECIOUS: $(VENV)/.%

build: $(VENV)/.build
	$(PY) setup.py --quiet build_ext --inplace

demo: build $(VENV)/.demo
	$(PY) -m examples.flights

test: compiler build $(VENV)/.test $(VENV)/.legacy
	$(PY) -m pytest $(WORKERS) $(ARGS)

test-without-library: $(VENV)/.build $(VENV)/.test
	TF_ONEHOT_KERNELS=0 $(PY) -m pytest $(WORKERS) $(or $(ARGS),$(STOCK_TESTS))

test-mock-gpu: compiler $(VENV)/.build $(VENV)/.test
	$(PY) -m tests.mock_gpu.build
	cd build/mock_gpu && CUDA_VISIBLE_DEVICES=-1 TF_PLUGGABLE_DEVICE_LIBRARY_PATH=$$PWD/device.so \
	  $(abspath $(PY)) -m pytest $(WORKERS) -m gpu $(MOCK_TESTS) $(ARGS)

test-slow: build $(VENV)/.test $(VENV)/.datasets
	$(PY) -m pytest $(WORKERS) -m slow $(ARGS)
	$(if $(ARGS),,$(MAKE) test-without-library ARGS='$(addprefix tests/,args encode layers losses metrics optimizers tables)')

test-matrix: wheel
	$(PY) -m tools.matrix $(ARGS)

wheel: $(VENV)/.wheel build/manylinux/conda-meta
	$(PY) -m tools.wheel build/manylinux

# TensorFlow itself uses CUDA 12. The next `make build` goes back to your own nvcc.
test-nvcc12: build/nvcc12/conda-meta
	CUDA_HOME=$(CURDIR)/build/nvcc12 TF_ONEHOT_CUDA=1 $(MAKE) test ARGS='-m "" tests/install/test_cuda_build.py'

soak: build
	$(PY) -m tests.soak $(ARGS)

lint: $(VENV)/.build $(VENV)/.lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/clang-format --dry-run --Werror $(SOURCES)
	$(VENV)/bin/mypy

format: $(VENV)/.lint
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format
	$(VENV)/bin/clang-format -i $(SOURCES)

bench: build $(VENV)/.bench
	$(PY) -m benchmarks $(ARGS)

bench-sweep: build $(VENV)/.bench
	$(PY) -m benchmarks sweep

# Bazel 7.7 from PATH or, failing that, from conda-forge.
BAZEL ?= $(or $(shell command -v bazel),build/bazel/bin/bazel)
BAZEL_JAVA = $(if $(filter build/%,$(BAZEL)),--server_javabase=$(CURDIR)/build/bazel/lib/jvm)

bazel: compiler $(VENV)/.build $(filter build/%,$(BAZEL))
	TF_ONEHOT_PYTHON=$(abspath $(PY)) $(BAZEL) $(BAZEL_JAVA) --batch build //:kernels.so
	$(PY) tools/bazel/check.py bazel-bin/kernels.so

# Fetches a package from conda-forge into a folder of build/.
define FROM_CONDA
@command -v micromamba >/dev/null || { echo "This needs micromamba, to fetch $(2)." >&2; exit 1; }
micromamba create --yes --quiet --prefix $(CURDIR)/build/$(1) --channel conda-forge $(2)
endef

build/bazel/bin/bazel:
	$(call FROM_CONDA,bazel,bazel=7.7.1)

build/nvcc12/conda-meta:
	$(call FROM_CONDA,nvcc12,cuda-nvcc-impl=12.9)

build/manylinux/conda-meta:
	$(call FROM_CONDA,manylinux,gxx_impl_linux-64=12 sysroot_linux-64=2.28 cuda-nvcc-impl=12.9 patchelf)

clean:
	[ ! -d build ] || chmod -R u+w build
	rm -rf build dist bazel-* *.egg-info tf_onehot/*.so

compiler:
	@command -v $(firstword $(CXX)) >/dev/null || { echo "tf_onehot needs a C++17 compiler: install g++, or set CXX ($(firstword $(CXX)) not found)." >&2; exit 1; }

$(VENV)/pip-is-current:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip
	@touch $@

# One stamp for each dependency group in pyproject.toml.
$(VENV)/.%: pyproject.toml | $(VENV)/pip-is-current
	$(PIP) --group $*
	@touch $@

include tests/native/native.mk
