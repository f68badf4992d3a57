#include "cc/table/steps.h"

#include <algorithm>
#include <cstring>

namespace tf_onehot::cpu {
namespace {

constexpr int64_t kHeaderSize = sizeof(StepHeader) / sizeof(int64_t);

bool IsIn(int64_t x, int64_t low, int64_t high) {
  return x >= low && x <= high;
}

// Reads the step at `*next`, and moves that past it.
bool ReadStep(const int64_t** next, const int64_t* end, TableStep* step) {
  if (end - *next < kHeaderSize) return false;
  memcpy(static_cast<StepHeader*>(step), *next, sizeof(StepHeader));
  *next += kHeaderSize;
  std::string_view list;
  for (std::string_view* array : {&list, &step->entries, &step->name}) {
    if (*next == end || !IsIn(**next, 0, (end - *next - 1) * 8)) return false;
    *array = {reinterpret_cast<const char*>(*next + 1), size_t(**next)};
    *next += 1 + (array->size() + 7) / 8;
  }
  step->list = reinterpret_cast<const int64_t*>(list.data());
  step->list_size = list.size() / 8;
  return IsIn(step->kind, 0, TableStep::kNumber) &&
         IsIn(step->size, 0, INT32_MAX) && IsIn(step->part, 0, 5) &&
         IsIn(step->homes, 0, std::min<int64_t>(step->list_size, UINT32_MAX)) &&
         IsIn(step->unseen, -1, INT32_MAX) && IsIn(step->dropped, 0, 1) &&
         IsIn(step->flag, 0, 1);
}

// Whether the step suits the type of its column, and the steps before it.
bool Fits(const TableStep& step, const std::vector<TableStep>& earlier) {
  if (step.kind == TableStep::kCross) {
    const auto has_ids = [&](int64_t member) {
      return IsIn(member, 0, int64_t(earlier.size()) - 1) &&
             earlier[member].kind != TableStep::kTags &&
             earlier[member].kind != TableStep::kNumber;
    };
    return step.size > 0 && step.list_size > 0 &&
           std::all_of(step.list, step.list + step.list_size, has_ids);
  }
  const TableColumn::Type type = step.column->type;
  const bool is_float = type >= TableColumn::kFloat;
  switch (step.kind) {
    case TableStep::kBins:
      return is_float && step.size == step.list_size + 1;
    case TableStep::kNumber:
      return is_float;
    case TableStep::kHashed:
      return !is_float && step.size > 0;
    default:
      return step.part ? type == TableColumn::kInt64 : !is_float;
  }
}

// The number of lists in a column of tags, or -1 if its splits are wrong.
int64_t CountLists(const TableColumn& tags, const TableColumn& splits) {
  if (tags.shape.size() == 2) return tags.shape[0];
  if (tags.shape.size() != 1 || splits.type != TableColumn::kInt64 ||
      splits.shape.size() != 1 || splits.cells() == 0) {
    return -1;
  }
  const auto* first = static_cast<const int64_t*>(splits.data);
  const int64_t rows = splits.cells() - 1;
  const bool rises = first[0] == 0 && first[rows] == tags.cells() &&
                     std::is_sorted(first, first + rows + 1);
  return rises ? rows : -1;
}

}  // namespace

std::string ReadLayout(const int64_t* layout, int64_t size,
                       const std::vector<TableColumn>& columns,
                       const std::vector<TableColumn>& numbers,
                       TablePlan* plan) {
  const auto damaged = [&] {
    return "`layout` must describe these columns, got one that is damaged at "
           "step " +
           std::to_string(plan->steps.size());
  };
  for (const int64_t *next = layout, *end = layout + size; next < end;) {
    TableStep step{};
    if (!ReadStep(&next, end, &step)) return damaged();
    const bool is_tags = step.kind == TableStep::kTags;
    const bool is_number = step.kind == TableStep::kNumber;
    if (step.kind != TableStep::kCross) {
      const std::vector<TableColumn>& inputs = is_number ? numbers : columns;
      const int64_t input = is_number ? plan->numbers : step.input;
      if (!IsIn(input, 0, int64_t(inputs.size()) - 1 - is_tags))
        return damaged();
      const TableColumn& column = *(step.column = &inputs[input]);
      const int64_t rows = is_tags ? CountLists(column, inputs[input + 1])
                           : column.shape.size() == 1 ? column.shape[0]
                                                      : -1;
      const std::string_view rule =
          is_tags ? " must have a list" : " must have one value";
      if (rows < 0) {
        return "column " + std::string(step.name).append(rule) +
               " in each row, got another shape";
      }
      if (plan->rows >= 0 && rows != plan->rows) {
        return "column " + std::string(step.name) +
               " must have as many rows as the others, " +
               std::to_string(plan->rows) + ", got " + std::to_string(rows);
      }
      plan->rows = rows;
    }
    if (!Fits(step, plan->steps)) return damaged();
    int64_t& count = is_tags     ? plan->tags
                     : is_number ? plan->numbers
                                 : plan->ids;
    step.output = count;
    count += is_tags ? step.column->cells() : 1;
    plan->steps.push_back(step);
  }
  if (plan->rows < 0 || plan->numbers != int64_t(numbers.size()))
    return damaged();
  for (TableStep& step : plan->steps) {
    if (step.kind == TableStep::kNumber && step.flag)
      step.flag_output = plan->numbers++;
  }
  return "";
}

}  // namespace tf_onehot::cpu
