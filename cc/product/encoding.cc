#include "cc/product/encoding.h"

#include <new>
#include <numeric>

#include "cc/base/buffer_cache.h"
#include "cc/base/decode.h"
#include "cc/base/slots.h"

namespace tf_onehot::cpu {
namespace {

double Rounded(double x, const std::vector<Type>& casts) {
  for (const Type type : casts) {
    switch (type) {
      case Type::kHalf:
        x = static_cast<float>(Half::From(x));
        break;
      case Type::kBfloat16:
        x = static_cast<float>(Bfloat16::From(x));
        break;
      case Type::kFloat:
        x = static_cast<float>(x);
        break;
      default:
        break;
    }
  }
  return x;
}

// For a change that cuts through rows: lists every entry, as weighted bags.
// `place(row, column)` is its new place among all cells, in row-major order.
template <typename Place>
Encoding Relist(const Encoding& from, int64_t rows, int64_t width,
                Place place) {
  if (from.parts.empty()) return {rows, width, {}};
  struct Lists {
    std::vector<uint32_t> classes;
    std::vector<double> weights;
    std::vector<int64_t> splits;
  };
  const auto lists = std::make_shared<Lists>();
  RowReader<double> reader(BestTarget(), from);
  const auto for_each_entry = [&](auto fn) {
    for (int64_t row = 0; row < from.rows; ++row) {
      const Rows<double> read = reader.Read(row, 1, 0);
      for (int64_t i = *read.begins; i < *read.ends; ++i) {
        const int64_t cell = place(row, read.entries[i].index);
        fn(cell / width, cell % width, read.entries[i].value);
      }
    }
  };
  // A counting sort, in which each bound falls from its row's end to its start.
  std::vector<int64_t>& splits = lists->splits;
  if (!CanAllocate(8.0 * rows)) throw std::bad_alloc();
  splits.resize(rows + 1);
  for_each_entry([&](int64_t row, int64_t, double) { ++splits[row]; });
  std::partial_sum(splits.begin(), splits.end(), splits.begin());
  if (splits.back() == 0) return {rows, width, {}};
  lists->classes.resize(splits.back());
  lists->weights.resize(splits.back());
  for_each_entry([&](int64_t row, int64_t column, double value) {
    lists->classes[--splits[row]] = column;
    lists->weights[splits[row]] = value;
  });

  Part part = {Part::kBags,
               {lists->classes.data(), Type::kUint32, -1},
               splits.back(),
               {{0, static_cast<uint32_t>(width)}}};
  part.splits = splits.data();
  part.counts = true;
  part.weights = lists->weights.data();
  part.weight_type = Type::kDouble;
  part.storage = lists;
  return {rows, width, {part}};
}

}  // namespace

void Encoding::Reshape(int64_t new_rows, int64_t new_width) {
  if (!parts.empty() && new_width % width != 0) {
    *this = Relist(
        *this, new_rows, new_width,
        [&](int64_t row, int64_t column) { return row * width + column; });
    return;
  }
  for (Part& part : parts) {
    const int64_t own = part.blocks.size();
    part.blocks.resize(own * (new_width / width));
    for (size_t i = own; i < part.blocks.size(); ++i) {
      part.blocks[i] = part.blocks[i - own];
      part.blocks[i].start += width;
    }
  }
  rows = new_rows;
  width = new_width;
}

void Encoding::Transpose(int64_t group) {
  *this = Relist(*this, rows / group * width, group,
                 [&](int64_t row, int64_t column) {
                   return (row / group * width + column) * group + row % group;
                 });
}

void Encoding::Append(Encoding right) {
  for (Part& part : right.parts) {
    for (Block& block : part.blocks) block.start += width;
    parts.push_back(std::move(part));
  }
  width += right.width;
}

void Encoding::Cast(Type type) {
  for (Part& part : parts) part.casts.push_back(type);
}

int64_t Encoding::MostEntries() const {
  int64_t count = 0;
  for (const Part& part : parts) count += part.num_values;
  return count;
}

template <typename Sum>
Rows<Sum> RowReader<Sum>::Read(int64_t first, int64_t count, uint32_t shift) {
  Reserve(first, count);
  for (const Part& part : encoding_.parts) {
    if (part.kind == Part::kIds) AddIds(part, first, shift);
    if (part.kind == Part::kBags) AddBags(part, first, shift);
    if (part.kind == Part::kNumeric) AddNumeric(part, first, shift);
  }
  return {entries_.data(), begins_.data(), ends_.data(), count};
}

// Gives each row room for an entry for each of its values, and no entry yet.
template <typename Sum>
void RowReader<Sum>::Reserve(int64_t first, int64_t count) {
  begins_.assign(count + 1, 0);
  int64_t in_every_row = 0;
  for (const Part& part : encoding_.parts) {
    if (!part.splits) {
      in_every_row += part.num_values / encoding_.rows;
      continue;
    }
    const int64_t bags = part.blocks.size();
    const int64_t* const splits = part.splits + first * bags;
    for (int64_t r = 0; r <= count; ++r)
      begins_[r] += splits[r * bags] - *splits;
  }
  for (int64_t r = 0; r <= count; ++r) begins_[r] += r * in_every_row;
  ends_.assign(begins_.begin(), begins_.end() - 1);
  entries_.resize(begins_.back());
}

template <typename Sum>
const uint32_t* RowReader<Sum>::Decode(const Part& part, int64_t first,
                                       int64_t last) {
  classes_.clear();
  ForEachBatch(target_, part.values, first, last - first,
               [&](const uint32_t* classes, int n) {
                 classes_.insert(classes_.end(), classes, classes + n);
               });
  return classes_.data();
}

template <typename Sum>
void RowReader<Sum>::AddIds(const Part& part, int64_t first, uint32_t shift) {
  const int64_t per_row = part.blocks.size(), count = ends_.size();
  const uint32_t* cls =
      Decode(part, first * per_row, (first + count) * per_row);
  const Sum on = Rounded(part.on, part.casts);
  const Block* const blocks = part.blocks.data();
  Entry<Sum>* const entries = entries_.data();
  for (int64_t& end : ends_) {
    int64_t next = end;
    for (int64_t j = 0; j < per_row; ++j) {
      // The next entry overwrites a bad id's: no branch to mispredict.
      const uint32_t c = *cls++;
      const Block block = blocks[j];
      entries[next] = {shift + block.start + c, on};
      next += c < block.depth;
    }
    end = next;
  }
}

template <typename Sum>
void RowReader<Sum>::AddBags(const Part& part, int64_t first, uint32_t shift) {
  const int64_t per_row = part.blocks.size(), count = ends_.size();
  const int64_t equal_size = part.num_values / encoding_.rows / per_row;
  const auto start_of = [&](int64_t bag) {
    return part.splits ? part.splits[bag] : bag * equal_size;
  };
  int64_t bag = first * per_row;
  const uint32_t* classes =
      Decode(part, start_of(bag), start_of(bag + count * per_row));
  for (int64_t& end : ends_) {
    for (const Block& block : part.blocks) {
      const int64_t start = start_of(bag), size = start_of(++bag) - start;
      end += AddBag(part, classes, start, size,
                    {shift + block.start, block.depth}, entries_.data() + end);
      classes += size;
    }
  }
}

template <typename Sum>
int64_t RowReader<Sum>::AddBag(const Part& part, const uint32_t* classes,
                               int64_t first, int64_t size, Block block,
                               Entry<Sum>* entries) {
  // A roomy table, since each collision is a mispredicted branch.
  const Slots slots(4 * size + 64, block.depth);
  if (static_cast<int64_t>(table_.size()) < slots.size()) {
    table_.resize(slots.size());
    totals_.resize(slots.size());
  }
  Seen* const table = table_.data();
  double* const totals = totals_.data();
  const uint64_t bag = ++bag_;
  const bool counts = part.counts;
  uint32_t distinct = 0;
  for (int64_t i = 0; i < size; ++i) {
    const uint32_t cls = classes[i];
    if (cls >= block.depth) continue;
    int64_t slot = slots.First(cls);
    while ((table[slot].bag == bag) & (table[slot].cls != cls)) {
      slot = slots.Next(slot);
    }
    Seen& seen = table[slot];
    if (seen.bag != bag) {
      seen = {bag, cls, distinct};
      totals[distinct] = 0;
      entries[distinct++] = {block.start + cls, 1};
    }
    if (!counts) continue;
    totals[seen.place] +=
        part.weights ? LoadFloat(part.weights, part.weight_type, first + i) : 1;
  }
  for (uint32_t i = 0; counts && i < distinct; ++i) {
    entries[i].value = Rounded(totals[i], part.casts);
  }
  return distinct;
}

template <typename Sum>
void RowReader<Sum>::AddNumeric(const Part& part, int64_t first,
                                uint32_t shift) {
  int64_t i = first * (part.num_values / encoding_.rows);
  const Ids values = part.values;
  for (int64_t& end : ends_) {
    Entry<Sum>* next = &entries_[end];
    for (const Block& block : part.blocks) {
      for (uint32_t j = 0; j < block.depth; ++j) {
        const double value = LoadFloat(values.data, values.type, i++);
        *next++ = {shift + block.start + j,
                   static_cast<Sum>(Rounded(value, part.casts))};
      }
    }
    end = next - entries_.data();
  }
}

template class RowReader<float>;
template class RowReader<double>;

}  // namespace tf_onehot::cpu
