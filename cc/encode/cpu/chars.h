// Strings to rows, on CPU.
#ifndef TF_ONEHOT_CC_ENCODE_CPU_CHARS_H_
#define TF_ONEHOT_CC_ENCODE_CPU_CHARS_H_

#include <cstdint>
#include <functional>
#include <string_view>

#include "cc/encode/cpu/encode.h"

namespace tf_onehot::cpu {

constexpr int kByteValues = 256;
// A row has at most an element for each ASCII character.
constexpr int kMostLetters = 128;

// out[s, i] = table[string(s)[i]], or zeros past that string's end. `out` is
// not empty, aliases nothing and holds unknown bytes.
struct CharsJob {
  std::function<std::string_view(int64_t)> string;
  int64_t num_strings, length;
  const void* table;  // `kByteValues` rows.
  int row_bytes;
  void* out;
};

void Encode(const EncodeMachine& machine, const CharsJob& job);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_ENCODE_CPU_CHARS_H_
