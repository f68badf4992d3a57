// The `Queue` of cc/encode/cuda/plan.h as a loop on the host.
#ifndef TF_ONEHOT_TESTS_NATIVE_HOST_QUEUE_H_
#define TF_ONEHOT_TESTS_NATIVE_HOST_QUEUE_H_

#include "cc/encode/cuda/grid.h"
#include "tests/native/cases.h"

namespace tf_onehot::test {

struct HostQueue {
  // Backwards, since a GPU promises no order.
  template <typename Body>
  void Run(cuda::Grid grid, Body body) {
    REQUIRE(grid.blocks > 0 && grid.blocks <= INT32_MAX,
            "CUDA refuses this grid");
    for (int64_t block = grid.blocks - 1; block >= 0; --block) {
      for (int thread = cuda::kBlockThreads - 1; thread >= 0; --thread) {
        grid.RunThread(block, thread, body);
      }
    }
  }

  void Zero(void* data, int64_t bytes) { memset(data, 0, bytes); }
};

}  // namespace tf_onehot::test

#endif  // TF_ONEHOT_TESTS_NATIVE_HOST_QUEUE_H_
