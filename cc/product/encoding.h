// An encoding that is never written: a matrix described by the ids that make
// it.
//
// Its columns are cut into blocks, and each block belongs to a part: one tensor
// of ids, or of numeric features. An entry is a cell that may not be zero.
//
// Take ids [[2, 0], [1, 1]], as two columns of depth 3, with one numeric
// feature joined on. That is two rows of width 7. The first part has the blocks
// [0, 3) and [3, 6), with one id each; the second has the block [6, 7). Row 0
// has its entries in columns 2, 3 and 6.
#ifndef TF_ONEHOT_CC_PRODUCT_ENCODING_H_
#define TF_ONEHOT_CC_PRODUCT_ENCODING_H_

#include <cstdint>
#include <vector>

#include "cc/base/ids.h"
#include "cc/base/target.h"

namespace tf_onehot::cpu {

struct Block {
  uint32_t start, depth;
};

// Each row takes the part's next values.
struct Part {
  // Each of several blocks takes one id. Or else there is one block, which
  // takes a bag of ids, or a float for each cell.
  enum Kind { kIds, kBags, kNumeric };

  Kind kind;
  Ids values;
  int64_t num_values;  // At least 1.
  std::vector<Block> blocks;
  const int64_t* splits = nullptr;  // The bounds of bags; null for equal ones.
  bool counts = false;              // As in `MultiHotJob`.
  const void* weights = nullptr;
  Type weight_type = Type::kFloat;
};

struct Encoding {
  static constexpr int64_t kWidest = INT32_MAX;

  // No fewer than there are.
  int64_t MostEntries() const;

  int64_t rows = 0, width = 0;
  std::vector<Part> parts;
};

// `Sum` is the type in which a product is summed: float or double.
template <typename Sum>
struct Entry {
  uint32_t index;
  Sum value;
};

// Row r has the entries from `begins[r]` up to `ends[r]`.
template <typename Sum>
struct Rows {
  const Entry<Sum>* entries;
  const int64_t* begins;
  const int64_t* ends;
  int64_t count;
};

// Lists entries, each cell at most once. Each thread needs its own reader. It
// throws `std::bad_alloc`.
template <typename Sum>
class RowReader {
 public:
  RowReader(Target target, const Encoding& encoding)
      : target_(target), encoding_(encoding) {}

  // Rows [first, first + count), valid until the next call. An entry's index is
  // its column.
  Rows<Sum> Read(int64_t first, int64_t count);

 private:
  void Reserve(int64_t first, int64_t count);
  const uint32_t* Decode(const Part& part, int64_t first, int64_t last);
  void AddIds(const Part& part, int64_t first);
  void AddBags(const Part& part, int64_t first);
  void AddNumeric(const Part& part, int64_t first);
  // Lists the distinct classes of a bag, whose first id is the part's `first`.
  // Returns how many there are.
  int64_t AddBag(const Part& part, const uint32_t* classes, int64_t first,
                 int64_t size, Block block, Entry<Sum>* entries);

  // Empty unless `bag` is the number of the current one, so it is never wiped.
  struct Seen {
    uint64_t bag;
    uint32_t cls, place;
  };

  Target target_;
  const Encoding& encoding_;
  std::vector<Entry<Sum>> entries_;
  std::vector<int64_t> begins_, ends_;
  std::vector<uint32_t> classes_;
  std::vector<Seen> table_;
  std::vector<double> totals_;  // For each entry of the current bag.
  uint64_t bag_ = 0;
};

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_PRODUCT_ENCODING_H_
