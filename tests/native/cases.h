// One set of cases and one plain reference, for every way to run the loops.
#ifndef TF_ONEHOT_TESTS_NATIVE_CASES_H_
#define TF_ONEHOT_TESTS_NATIVE_CASES_H_

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "cc/base/target.h"
#include "cc/encode/jobs.h"

#define REQUIRE(condition, context)                                 \
  do {                                                              \
    if (!(condition)) {                                             \
      fprintf(stderr, "%s:%d: %s failed: %s\n", __FILE__, __LINE__, \
              #condition, std::string(context).c_str());            \
      fflush(stdout);                                               \
      _Exit(1);                                                     \
    }                                                               \
  } while (false)

namespace tf_onehot::test {

// All that this processor runs.
inline std::vector<cpu::Target> Targets() {
  std::vector<cpu::Target> targets;
  for (int i = 0; cpu::Target(i) <= cpu::BestTarget(); ++i) {
    targets.push_back(cpu::Target(i));
  }
  return targets;
}

// Where jobs run. Its memory is the host's unless overridden.
class Runner {
 public:
  virtual ~Runner() = default;

  // Exactly `bytes`, so that sanitizers see a stray access, aligned to 64.
  virtual char* Allocate(size_t bytes) {
    void* data;
    REQUIRE(posix_memalign(&data, 64, bytes) == 0, "out of memory");
    return static_cast<char*>(data);
  }
  virtual void Free(char* data) { free(data); }
  virtual void Copy(void* to, const void* from, size_t bytes) {
    if (bytes > 0) memcpy(to, from, bytes);
  }

  virtual void Run(const OneHotJob& job) = 0;
  virtual void Run(const ColumnsJob& job) = 0;
  virtual void Run(const MultiHotJob& job) = 0;
};

// Runs one case in `stride` on a poisoned output between sentinels, and ends
// the process at the first wrong byte.
void CheckCases(Runner& runner, const char* name, int stride = 1);

// The same, for outputs of more than 2^31 elements. Takes 7 GB.
void CheckHugeCases(Runner& runner, const char* name);

}  // namespace tf_onehot::test

#endif  // TF_ONEHOT_TESTS_NATIVE_CASES_H_
