#include "cc/base/memory_limit.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <fstream>

namespace tf_onehot {
namespace {

constexpr double kUnlimited = 0x1p62;

// The least number in `file` of a group and of those above it. A container may
// see its own group at the top, whatever its path.
double Least(const std::string& mount, std::string group, const char* file) {
  double least = kUnlimited;
  for (;; group.resize(group.rfind('/'))) {
    double bytes;  // "max" is no number.
    if (std::ifstream(mount + group + "/" + file) >> bytes) {
      least = std::min(least, bytes);
    }
    if (group.find('/') == std::string::npos) return least;
  }
}

}  // namespace

double MemoryLimit(double ram, double swap, const std::string& root) {
  const std::string v2 = root + "/sys/fs/cgroup", v1 = v2 + "/memory";
  double both = kUnlimited;
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
       std::getline(lines, group);) {
    if (controllers.empty()) {
      ram = std::min(ram, Least(v2, group, "memory.max"));
      swap = std::min(swap, Least(v2, group, "memory.swap.max"));
    } else if (controllers == "memory") {
      ram = std::min(ram, Least(v1, group, "memory.limit_in_bytes"));
      both = Least(v1, group, "memory.memsw.limit_in_bytes");
    }
  }
  return std::min(ram + swap, both);
}

bool FitsInMemory(double bytes) {
  // No process that holds TensorFlow has less, so small results read no file.
  static std::atomic<double> limit = 64 << 20;
  if (bytes <= limit) return true;
  // Read again before each refusal, as a container's limit can be raised.
  struct sysinfo info;
  limit = sysinfo(&info) != 0
              ? kUnlimited
              : MemoryLimit(1.0 * info.totalram * info.mem_unit,
                            1.0 * info.totalswap * info.mem_unit);
  return bytes <= limit;
}

}  // namespace tf_onehot
