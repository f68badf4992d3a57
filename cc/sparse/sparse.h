// The loops behind sparse ids and sparse results. They run on CPU only.
#ifndef TF_ONEHOT_CC_SPARSE_SPARSE_H_
#define TF_ONEHOT_CC_SPARSE_SPARSE_H_

#include <cstdint>
#include <memory>

#include "cc/base/ids.h"
#include "cc/base/machine.h"

namespace tf_onehot::cpu {

// The places of a sparse tensor's values. All axes but the last make the row.
struct Coordinates {
  const int64_t* data;  // `count` by `rank`.
  int64_t count, rank;
  const int64_t* shape;
  int64_t rows;
};

enum class RowOrder { kGrouped, kMixed, kOutside };

// Writes `rows + 1` bounds to `splits`, and to `order` the stable order of the
// values that brings each row together. Writes neither for `kOutside`.
RowOrder GroupByRow(const Threads& threads, const Coordinates& coordinates,
                    int64_t* splits, int64_t* order);

// The same with `count + 1` bounds, in memory that does not depend on `rows`:
// the rows that have values come first, and empty ones fill up the rest.
RowOrder GroupByFilledRow(const Threads& threads,
                          const Coordinates& coordinates, int64_t* splits,
                          int64_t* order);

// The distinct classes of each bag, in order, and how often each occurs. The
// steps are apart because the first finds the size of the second's outputs.
class BagCounts {
 public:
  // `splits` holds `rows + 1` bag bounds, or is null for equal bags.
  BagCounts(const Machine& machine, const Ids& ids, int64_t num_ids,
            int64_t rows, int64_t depth, const int64_t* splits)
      : machine_(machine),
        ids_(ids),
        num_ids_(num_ids),
        rows_(num_ids == 0 ? 0 : rows),
        depth_(depth),
        splits_(splits) {}

  // Returns the number of entries, or -1 if there was no memory to count in.
  int64_t Count();

  // Writes each entry's row and class to `cells`, and its count to `counts`.
  // Writes each id's entry, or -1, to `entries` unless that is null.
  void Write(int64_t* cells, int64_t* counts, int64_t* entries) const;

 private:
  int64_t Start(int64_t row) const {
    return splits_ ? splits_[row] : row * (num_ids_ / rows_);
  }
  int64_t BytesPerBag() const;

  const Machine& machine_;
  const Ids ids_;
  const int64_t num_ids_, rows_, depth_;
  const int64_t* const splits_;
  // A bag's entries begin where its ids do.
  std::unique_ptr<uint32_t[]> classes_;
  std::unique_ptr<int64_t[]> counts_;
  std::unique_ptr<int64_t[]> first_entry_;  // Of each bag, then the total.
};

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_SPARSE_SPARSE_H_
