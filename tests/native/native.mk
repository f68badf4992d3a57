# The programs that need no TensorFlow: the loops under sanitizers, and on a GPU.

include cc/flags.mk

NVCC ?= nvcc
NATIVE := build/native
NATIVE_HEADERS := $(shell find cc -name '*.h' -o -name '*.cuh') $(wildcard tests/native/*.h)
NATIVE_FLAGS := $(COMMON_FLAGS) -pthread -Wall -Wextra -Werror
CPU_BASE := cc/base/parallel.cc cc/base/decode.cc

FLAGS_address := -Og -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
FLAGS_thread := -O1 -g1 -fsanitize=thread
FLAGS_plain := $(LOOP_FLAGS)

# The reference is never instrumented: it would take most of the time.
$(NATIVE)/cases.o: tests/native/cases.cc $(NATIVE_HEADERS) | compiler
	@mkdir -p $(@D)
	$(CXX) $(NATIVE_FLAGS) -O2 -fPIC -c $< -o $@

BUILD_NATIVE = $(CXX) $(NATIVE_FLAGS) $(FLAGS_$*) $(filter %.cc %.o,$^) -o $@

$(NATIVE)/cpu_test.%: tests/native/cpu_test.cc $(wildcard cc/encode/cpu/*.cc) cc/table/look_up.cc $(CPU_BASE) $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/sparse_test.%: tests/native/sparse_test.cc $(wildcard cc/sparse/*.cc) $(CPU_BASE) $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/product_test.%: tests/native/product_test.cc $(wildcard cc/product/*.cc) $(CPU_BASE) $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/loss_test.%: tests/native/loss_test.cc tests/native/metric_checks.cc $(wildcard cc/loss/*.cc cc/metric/*.cc) $(CPU_BASE) $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/update_test.%: tests/native/update_test.cc $(wildcard cc/update/*.cc) $(CPU_BASE) $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/table_test.%: tests/native/table_test.cc $(wildcard cc/table/*.cc) $(CPU_BASE) $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/cuda_host_test.%: tests/native/cuda_host_test.cc $(NATIVE)/cases.o
	$(BUILD_NATIVE)

$(NATIVE)/buffer_cache_test.%: tests/native/buffer_cache_test.cc cc/base/buffer_cache.cc cc/base/memory_limit.cc $(NATIVE)/cases.o
	$(BUILD_NATIVE)

# Debian and Ubuntu have these in g++-aarch64-linux-gnu and qemu-user.
AARCH64_CXX ?= aarch64-linux-gnu-g++
QEMU ?= qemu-aarch64
EMULATED := $(patsubst %,build/aarch64/%_test.plain,cpu sparse product loss update table)

.PHONY: test-aarch64
test-aarch64:
	@command -v $(QEMU) >/dev/null || { echo "test-aarch64 needs $(QEMU): install it, or set QEMU." >&2; exit 1; }
	$(MAKE) $(EMULATED) NATIVE=build/aarch64 CXX='$(AARCH64_CXX) -static'
	for program in $(EMULATED); do $(QEMU) $$program $(or $(ARGS),3) || exit 1; done

# With no GPU, nvcc 12 takes "native" for one too old to compile our kernels.
GPU_ARCH = $(if $(findstring Cannot find,$(shell $(NVCC) -arch=native --dryrun -c a.cu 2>&1)),sm_75,native)
BUILD_GPU = $(NVCC) -ccbin=$(lastword $(filter-out -%,$(CXX))) $(COMMON_FLAGS) $(CUDA_FLAGS) -lineinfo -arch=$(GPU_ARCH) --threads 0 $(filter %.cu %.o,$^) -o $@

$(NATIVE)/gpu_check: tests/native/gpu_check.cu cc/encode/cuda/launch.cu $(NATIVE)/cases.o | nvcc
	$(BUILD_GPU)

$(NATIVE)/gpu_bench: benchmarks/gpu_bench.cu $(NATIVE)/cases.o | nvcc
	$(BUILD_GPU)

.PHONY: nvcc gpu-check
nvcc:
	@command -v $(NVCC) >/dev/null || { echo "gpu-check needs nvcc: put it on PATH, or set NVCC." >&2; exit 1; }

gpu-check: $(NATIVE)/gpu_check $(NATIVE)/gpu_bench
	$(NATIVE)/gpu_check 1
	$(NATIVE)/gpu_check huge
	compute-sanitizer --error-exitcode 1 $(NATIVE)/gpu_check 11
	$(NATIVE)/gpu_bench
