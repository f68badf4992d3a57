// Takes a table's raw columns to its ids and scaled numbers.
#ifndef TF_ONEHOT_CC_TABLE_ENCODE_TABLE_H_
#define TF_ONEHOT_CC_TABLE_ENCODE_TABLE_H_

#include <optional>

#include "cc/base/parallel.h"
#include "cc/table/steps.h"

namespace tf_onehot::cpu {

// A number becomes (x - mean) * factor + rest, in its own type. One that is
// then larger than `largest` is a fault. The others are limited to `clip`.
struct NumberScale {
  double mean, factor, rest, largest, clip;
};

struct TableJob {
  const TablePlan* plan;
  const NumberScale* scales;  // One for each step of `kNumber`.
  bool strict;                // Whether an unseen value is a fault.
  // Gives `count` cells of a column of text, from the `first`.
  void (*read_text)(const void* column, int64_t first, int count,
                    std::string_view* cells);
  uint64_t (*fingerprint)(const char* text, size_t size);

  // An id is -1 for an unseen value, and -2 for a missing or dropped one.
  int64_t *ids, *tags;
  void* numbers;
  bool numbers_are_doubles;
};

struct TableFault {
  const TableStep* step;
  int64_t row, cell;  // They differ for tags.
  bool is_damage;     // Whether the layout is at fault, rather than the value.
};

// Returns the first fault, if any. The results are then unspecified.
std::optional<TableFault> EncodeTable(const Threads& threads,
                                      const TableJob& job);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_TABLE_ENCODE_TABLE_H_
