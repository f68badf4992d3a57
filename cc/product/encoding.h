// An encoding that is never written: a matrix described by the ids that make
// it.
//
// Its columns are cut into blocks, and each block belongs to a part: one tensor
// of ids, or of numeric features. An entry is a cell that may not be zero.
//
// Take ids [[2, 0], [1, 1]], one-hot at depth 3 and flattened, with one numeric
// feature joined on. That is two rows of width 7. The first part has the blocks
// [0, 3) and [3, 6), with one id each; the second has the block [6, 7). Row 0
// has its entries in columns 2, 3 and 6.
#ifndef TF_ONEHOT_CC_PRODUCT_ENCODING_H_
#define TF_ONEHOT_CC_PRODUCT_ENCODING_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "cc/base/ids.h"
#include "cc/base/target.h"

namespace tf_onehot::cpu {

struct Block {
  uint32_t start, depth;
};

// Each row takes the part's next values, for each of its blocks in turn.
struct Part {
  // A block takes one id, a bag of ids, or a float for each cell.
  enum Kind { kIds, kBags, kNumeric };

  Kind kind;
  Ids values;
  int64_t num_values;  // At least 1.
  std::vector<Block> blocks;
  double on = 1;                    // What an id of `kIds` lights.
  const int64_t* splits = nullptr;  // The bounds of bags; null for equal ones.
  bool counts = false;              // As in `MultiHotJob`.
  const void* weights = nullptr;
  Type weight_type = Type::kFloat;
  std::vector<Type> casts = {};  // Each cell is rounded to these in turn.
  std::shared_ptr<const void> storage = nullptr;  // What no tensor holds.
};

// Functions here throw `std::bad_alloc`. No width may pass `kWidest`.
struct Encoding {
  static constexpr int64_t kWidest = INT32_MAX;

  // The same cells in row-major order, in rows of another width.
  void Reshape(int64_t new_rows, int64_t new_width);
  // Transposes each `group` rows, which divide all, as a matrix of their own.
  void Transpose(int64_t group);
  // Joins on the columns of an encoding with as many rows.
  void Append(Encoding right);
  // Rounds each cell to a float type.
  void Cast(Type type);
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

// Lists entries, each cell at most once. One for each thread.
template <typename Sum>
class RowReader {
 public:
  RowReader(Target target, const Encoding& encoding)
      : target_(target), encoding_(encoding) {}

  // Rows [first, first + count), valid until the next call. An entry's index is
  // its column plus `shift`.
  Rows<Sum> Read(int64_t first, int64_t count, uint32_t shift);

 private:
  void Reserve(int64_t first, int64_t count);
  const uint32_t* Decode(const Part& part, int64_t first, int64_t last);
  void AddIds(const Part& part, int64_t first, uint32_t shift);
  void AddBags(const Part& part, int64_t first, uint32_t shift);
  void AddNumeric(const Part& part, int64_t first, uint32_t shift);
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
