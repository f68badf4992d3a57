#include "cc/base/buffer_cache.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include "cc/base/memory_limit.h"
#include "tests/native/cases.h"

// Counts the bytes that the kernel is told it may take back.
std::atomic<size_t> offered = 0;
extern "C" int madvise(void* data, size_t bytes, int advice) noexcept {
  if (advice == MADV_FREE) offered += bytes;
  return syscall(SYS_madvise, data, bytes, advice);
}

namespace tf_onehot {
namespace {

constexpr size_t kMb = 1 << 20;
BufferCache& cache = BufferCache::Get();

void CheckReuseAndTheCap() {
  cache.SetLimit(20 * kMb);
  void* const first = cache.Take(8 * kMb);
  REQUIRE(reinterpret_cast<uintptr_t>(first) % (2 * kMb) == 0, "huge pages");
  cache.Return(first);
  void* const small = cache.Take(3 * kMb);
  REQUIRE(small != first, "a small request leaves a large buffer alone");
  REQUIRE(cache.Take(7 * kMb) == first, "a similar size reuses it");
  void* const others[] = {first, small, cache.Take(16 * kMb),
                          cache.Take(21 * kMb)};
  for (void* data : others) cache.Return(data);
  REQUIRE(cache.IdleBytes() == 19 * kMb, "the oldest and the oversized go");
  cache.Release();
  REQUIRE(cache.IdleBytes() == 0, "release");
  REQUIRE(cache.Take(size_t{1} << 60) == nullptr, "too large");
}

void CheckTheTightestBufferServes() {
  for (const int newest : {0, 1}) {
    void* const buffers[] = {cache.Take(5 * kMb), cache.Take(8 * kMb)};
    cache.Return(buffers[1 - newest]);
    cache.Return(buffers[newest]);
    REQUIRE(cache.Take(5 * kMb) == buffers[0], "the tightest buffer");
    cache.Return(buffers[0]);
    cache.Release();
  }
}

void CheckAllButTheNewestBytesAreOfferedBack() {
  cache.SetLimit(400 * kMb);
  const auto use_both = [] {
    void* const buffers[] = {cache.Take(80 * kMb), cache.Take(96 * kMb)};
    for (void* data : buffers) cache.Return(data);
  };
  use_both();
  REQUIRE(offered == 80 * kMb, "the older one, at once");
  for (int call = 0; call < 1000; ++call) use_both();
  REQUIRE(offered < 100 * 80 * kMb, "not on every call of a loop");
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  if (fork() == 0) {
    offered = 0;
    use_both();
    _exit(offered == 0);
  }
  int status;
  REQUIRE(wait(&status) > 0 && status == 0, "a child does not share the pause");
#endif
  for (int nap = 0; offered == 80 * kMb; ++nap) {
    REQUIRE(nap < 6000, "again, with no further call");
    usleep(10000);
  }
  REQUIRE(offered % (80 * kMb) == 0, "never the newer one");
  cache.Release();
}

void CheckTheNumberOfBuffersIsBounded() {
  cache.SetLimit(size_t{1} << 40);
  std::vector<void*> held;
  while (!cache.IsFull() && held.size() < 9999) held.push_back(cache.Take(kMb));
  REQUIRE(held.size() == BufferCache::kMostBuffers, "in use");
  for (void* data : held) cache.Return(data);
  REQUIRE(!cache.IsFull(), "none in use");
  cache.Return(cache.Take(3 * kMb));
  REQUIRE(cache.IdleBytes() == (held.size() + 2) * kMb,
          "the oldest idle one goes");
  cache.Release();
}

// On a machine with 1,000 bytes of memory and 100 of swap.
double LimitWith(const std::string& groups,
                 std::map<std::string, std::string> files) {
  namespace fs = std::filesystem;
  std::string root = fs::temp_directory_path() / "cgroupXXXXXX";
  REQUIRE(mkdtemp(root.data()), "a temporary folder");
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const fs::path path =
        fs::path(root + "/sys/fs/cgroup/" + name).lexically_normal();
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  const double limit = MemoryLimit(1000, 100, root);
  fs::remove_all(root);
  return limit;
}

void CheckAContainersLimitIsFound() {
  REQUIRE(LimitWith("", {}) == 1100, "no groups");
  REQUIRE(LimitWith("0::/", {{"memory.max", "max"}}) == 1100, "no limit");
  REQUIRE(LimitWith("0::/", {{"memory.max", "500"}}) == 600, "with swap");
  REQUIRE(LimitWith("0::/pod/a:b", {{"pod/memory.max", "300"},
                                    {"pod/a:b/memory.max", "400"},
                                    {"pod/a:b/memory.swap.max", "0"},
                                    {"other/memory.max", "1"}}) == 300,
          "a parent's limit");
  REQUIRE(LimitWith("5:cpu:/x\n4:memory:/docker/1\n0::/",
                    {{"memory/memory.limit_in_bytes", "200"},
                     {"memory/memory.memsw.limit_in_bytes", "250"}}) == 250,
          "version 1, seen from inside");
}

// Each thread stamps the pages of the buffers that it holds; nobody else may.
void Churn(int id, const std::atomic<bool>& stop) {
  std::mt19937 random(id);
  for (int round = 0; round < 100 || !stop; ++round) {
    const size_t bytes = kMb + random() % (20 * kMb);
    char* const data = static_cast<char*>(cache.Take(bytes));
    for (size_t i = 0; i < bytes; i += kMb) data[i] = id;
    if (random() % 16 == 0) cache.Release();
    std::this_thread::yield();
    for (size_t i = 0; i < bytes; i += kMb) REQUIRE(data[i] == id, "shared");
    cache.Return(data);
    REQUIRE(cache.IdleBytes() <= 64 * kMb, "over the cap");
  }
}

void CheckThreadsAndFork() {
  cache.SetLimit(64 * kMb);
  std::atomic<bool> stop = false;
  std::vector<std::thread> threads;
  for (int id = 1; id <= 4; ++id)
    threads.emplace_back(Churn, id, std::cref(stop));
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // The sanitizers' own allocators may deadlock in the child of a threaded
  // fork.
  for (int i = 0; i < 30; ++i) {
    char* const held = static_cast<char*>(cache.Take(kMb));
    *held = 1;
    if (fork() == 0) {
      alarm(20);
      const bool ok = cache.IdleBytes() == 0 && *held == 1 && cache.Take(kMb);
      cache.Return(held);
      _exit(!ok);
    }
    int status;
    REQUIRE(wait(&status) > 0 && status == 0, "the child failed or hung");
    cache.Return(held);
  }
#endif
  stop = true;
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace tf_onehot

int main() {
  tf_onehot::CheckReuseAndTheCap();
  tf_onehot::CheckTheTightestBufferServes();
  tf_onehot::CheckAllButTheNewestBytesAreOfferedBack();
  tf_onehot::CheckTheNumberOfBuffersIsBounded();
  tf_onehot::CheckAContainersLimitIsFound();
  tf_onehot::CheckThreadsAndFork();
  puts("buffer cache: ok");
}
