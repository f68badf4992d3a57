// Reads a table's layout: the int64 vector that tf_onehot/_table/steps.py
// writes. Saved graphs hold it, so its format never changes, and none of it is
// trusted.
//
// A layout is a run of steps. Each begins with the numbers of a `StepHeader`.
// Three arrays follow: `list`, `entries` and `name`. Each is its size in bytes,
// and then those bytes, padded to a multiple of 8. All is little-endian.
#ifndef TF_ONEHOT_CC_TABLE_STEPS_H_
#define TF_ONEHOT_CC_TABLE_STEPS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf_onehot::cpu {

// One of the op's inputs.
struct TableColumn {
  enum Type { kText, kInt64, kFloat, kDouble };

  Type type;
  const void* data;
  std::vector<int64_t> shape;

  int64_t cells() const {
    return shape.size() == 2 ? shape[0] * shape[1] : shape[0];
  }
};

// A field that a kind of step does not use is 0.
struct StepHeader {
  enum Kind : int64_t {
    // `list` and `entries` are a hash table, as in vocabulary.h.
    kCategory,
    // The same for a matrix of tags, or for a vector of them. The next input
    // has the vector's row splits.
    kTags,
    kHashed,
    // `list` has the edges, as doubles.
    kBins,
    // `list` has the numbers of the earlier steps that it crosses.
    kCross,
    // The nth of these scales the nth of the op's `numbers`.
    kNumber,
  };

  int64_t kind;
  int64_t input;
  // Of several faults, those of the lowest check are reported, and of those the
  // one in the first row.
  int64_t check;
  int64_t size;     // The number of ids.
  int64_t homes;    // The slots at which a search of the hash table can begin.
  int64_t part;     // From 1, a date's year, month, day, weekday or hour.
  int64_t unseen;   // The id of an unseen value, or -1.
  int64_t dropped;  // 1 if the first id has no feature.
  // For `kHashed`, whether the numbers are bools. For `kNumber`, whether it has
  // a feature for missing values.
  int64_t flag;
};

struct TableStep : StepHeader {
  const int64_t* list;
  int64_t list_size;
  std::string_view entries;
  std::string_view name;  // The column's, as messages show it.
  const TableColumn* column;
  // Its column of ids or of numbers, or the place of its first tag.
  int64_t output;
  int64_t flag_output;
};

// A layout that fits a call's inputs.
struct TablePlan {
  std::vector<TableStep> steps;
  int64_t rows = -1;
  // The sizes of the results. The first two are for one row.
  int64_t ids = 0, numbers = 0, tags = 0;
};

// Fills `plan`, which points into the arguments. Returns what is wrong, if
// anything. The time does not depend on the number of categories.
std::string ReadLayout(const int64_t* layout, int64_t size,
                       const std::vector<TableColumn>& columns,
                       const std::vector<TableColumn>& numbers,
                       TablePlan* plan);

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_TABLE_STEPS_H_
