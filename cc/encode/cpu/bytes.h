// The encoders' inner loops, which see only bytes.
#ifndef TF_ONEHOT_CC_ENCODE_CPU_BYTES_H_
#define TF_ONEHOT_CC_ENCODE_CPU_BYTES_H_

#include <cstdint>

#include "cc/base/target.h"
#include "cc/base/types.h"

namespace tf_onehot::cpu {

// A key is a class narrowed to a byte. `compare` may read this many bytes past
// the last key, and a shuffle `kLineBytes`. They ignore them.
constexpr int kVectorBytes = 32;
constexpr uint8_t kNoKey = 255;

// How output goes to memory.
enum class Stores {
  kPlain,     // In place.
  kPrefetch,  // Asks for each line well before it is written.
  kStream,    // Past the caches, without reading.
};

// The on and off values, each repeated to fill sixteen bytes.
struct Paint {
  Value on, off;
};

// How to make one cache line of output, each sixteen bytes from sixteen keys:
// byte b is on where `keys[first_key[b / 16] + source[b]] == key[b]`.
constexpr int kLineBytes = 64;
constexpr int kWindow = 16;
struct alignas(kVectorBytes) Line {
  uint8_t source[kLineBytes];
  uint8_t key[kLineBytes];
  int32_t first_key[kLineBytes / kWindow];
  // The same keys, as `keys[wide_first_key + wide_source[b]]`, out of 64.
  int32_t wide_first_key;
  uint8_t wide_source[kLineBytes];
};

struct ByteLoops {
  // Writes `min(classes[i] - base, kNoKey)`, `copies` times each.
  void (*narrow)(const uint32_t* classes, int count, uint32_t base, int copies,
                 uint8_t* keys);

  // Writes `bytes` bytes of `pattern`.
  void (*fill)(char* out, int64_t bytes, Value pattern);

  // Writes out[block, j, b] = keys[block, b] == first_key + j ? on : off, for
  // j < planes and b < run. Spills up to a vector past the end.
  void (*compare)(const uint8_t* keys, int blocks, int first_key, int planes,
                  int run, const Paint& paint, char* out);

  // Runs all the lines `periods` times, `period_keys` keys apart. The last
  // writes past the caches, to an aligned `out`. Each may be null.
  using Shuffle = void(const uint8_t* keys, const Line* lines, int num_lines,
                       int periods, int period_keys, const Paint& paint,
                       char* out);
  Shuffle* shuffle;
  Shuffle* shuffle_and_prefetch;
  Shuffle* shuffle_and_stream;

  // Copies, and prefetches what follows.
  void (*copy)(const char* from, int64_t bytes, char* out);

  // Copies past the caches; `fence` then publishes the copies. May be null.
  void (*stream)(const char* from, int64_t bytes, char* out);
  void (*fence)();
};

const ByteLoops& ByteLoopsFor(Target target);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_ENCODE_CPU_BYTES_H_
