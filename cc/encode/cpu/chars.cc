// Runs `CharsJob`: each byte copies its row of a table that stays in cache.
#include "cc/encode/cpu/chars.h"

#include <algorithm>
#include <cstring>

#include "cc/encode/cpu/tiles.h"

namespace tf_onehot::cpu {
namespace {

static_assert(kMostLetters * sizeof(Value) <= kTileBytes);

using CopyRows = void(std::string_view bytes, const char* table, int row_bytes,
                      char* out);

template <int kRowBytes>
void CopyWhole(std::string_view bytes, const char* table, int, char* out) {
#pragma GCC unroll 4
  for (const uint8_t byte : bytes) {
    memcpy(out, table + byte * kRowBytes, kRowBytes);
    out += kRowBytes;
  }
}

// A row's last piece overlaps the one before it, so that nothing spills.
template <int kPiece>
void CopyPieces(std::string_view bytes, const char* table, int row_bytes,
                char* out) {
  const int last = row_bytes - kPiece;
  for (const uint8_t byte : bytes) {
    const char* const row = table + byte * row_bytes;
    for (int at = 0; at < last; at += kPiece) {
      memcpy(out + at, row + at, kPiece);
    }
    memcpy(out + last, row + last, kPiece);
    out += row_bytes;
  }
}

template <int kPiece = 32>
CopyRows* CopierFor(int row_bytes) {
  if constexpr (kPiece > 1) {
    if (row_bytes < kPiece) return CopierFor<kPiece / 2>(row_bytes);
  }
  return row_bytes == kPiece ? CopyWhole<kPiece> : CopyPieces<kPiece>;
}

// Makes rows [first, first + count) of the whole output.
void Draw(const CharsJob& job, int64_t first, int64_t count, char* out) {
  CopyRows* const copy = CopierFor(job.row_bytes);
  int64_t s = first / job.length;
  for (size_t at = first % job.length; count > 0; ++s, at = 0) {
    const size_t rows = std::min<int64_t>(count, job.length - at);
    const std::string_view whole = job.string(s);
    const std::string_view bytes =
        whole.substr(std::min(at, whole.size()), rows);
    copy(bytes, static_cast<const char*>(job.table), job.row_bytes, out);
    if (bytes.size() < rows) {
      memset(out + bytes.size() * job.row_bytes, 0,
             (rows - bytes.size()) * job.row_bytes);
    }
    out += rows * job.row_bytes;
    count -= rows;
  }
}

}  // namespace

void Encode(const EncodeMachine& machine, const CharsJob& job) {
  const int64_t rows = job.num_strings * job.length;
  const Canvas canvas =
      Canvas::Of(machine, job.out, rows * job.row_bytes, Type::kUint8);
  const int per_tile = kTileBytes / job.row_bytes;
  const auto write = [&](int64_t first, int64_t last) {
    TileWriter writer(canvas);
    for (int64_t tile = first; tile < last; ++tile) {
      const int64_t row = tile * per_tile;
      const int count = std::min<int64_t>(per_tile, rows - row);
      writer.Write(row * job.row_bytes, count * job.row_bytes,
                   [&](char* out) { Draw(job, row, count, out); });
    }
  };
  // A row takes about as long as 16 bytes do, however short it is.
  ParallelFor(machine.threads, CeilDiv(rows, per_tile),
              std::max(kTileBytes, per_tile * 16), write);
}

}  // namespace tf_onehot::cpu
