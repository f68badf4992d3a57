// Walks through the entries of a product's job.
#ifndef TF_ONEHOT_CC_PRODUCT_WALK_H_
#define TF_ONEHOT_CC_PRODUCT_WALK_H_

#include <algorithm>
#include <atomic>
#include <new>

#include "cc/product/product.h"

namespace tf_onehot::cpu {

// Entries in a task. Their list fits the first-level cache.
constexpr int64_t kTaskEntries = 1024;
// Listing an entry takes about as long as writing this many bytes.
constexpr int64_t kBytesPerEntry = 64;

template <typename Sum>
constexpr Type kTypeOf = sizeof(Sum) == 8 ? Type::kDouble : Type::kFloat;

// `ParallelFor`, for a function that allocates.
template <typename Fn>
void ParallelOrThrow(const Machine& machine, int64_t units, int64_t unit_bytes,
                     Fn fn) {
  std::atomic<bool> failed = false;
  ParallelFor(machine.threads, units, unit_bytes,
              [&](int64_t first, int64_t last) {
                try {
                  fn(first, last);
                } catch (const std::bad_alloc&) {
                  failed = true;
                }
              });
  if (failed) throw std::bad_alloc();
}

inline int64_t RowBytes(const ProductJob& job) {
  return job.units * SizeOf(job.type);
}

inline void* OutRow(const ProductJob& job, int64_t row) {
  return static_cast<char*>(job.out) + row * RowBytes(job);
}

// On average, and at least 1.
inline int64_t EntriesPerRow(const ProductJob& job) {
  const Encoding& encoding = job.encoding;
  return std::max<int64_t>(
      1, CeilDiv(encoding.MostEntries(), std::max<int64_t>(encoding.rows, 1)));
}

// Reads rows [first, last), a task at a time.
// Calls `fn(rows, first_row)`; an entry's index is a row of the matrix.
template <typename Sum, typename Fn>
void ReadRows(const Machine& machine, const ProductJob& job, int64_t first,
              int64_t last, Fn fn) {
  RowReader<Sum> reader(machine.target, job.encoding);
  const int64_t most = CeilDiv(kTaskEntries, EntriesPerRow(job));
  for (; first < last; first += most) {
    fn(reader.Read(first, std::min(most, last - first)), first);
  }
}

// The same, calling `fn(matrix_row, entry)` with the product's row as index.
template <typename Sum, typename Fn>
void ReadEntries(const Machine& machine, const ProductJob& job, int64_t first,
                 int64_t last, Fn fn) {
  ReadRows<Sum>(machine, job, first, last, [=](Rows<Sum> rows, uint32_t row) {
    for (int64_t r = 0; r < rows.count; ++r, ++row) {
      const Entry<Sum>* const end = rows.entries + rows.ends[r];
      for (auto* e = rows.entries + rows.begins[r]; e < end; ++e) {
        fn(e->index, Entry<Sum>{row, e->value});
      }
    }
  });
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_PRODUCT_WALK_H_
