#include "cc/product/encoding.h"

#include "cc/base/decode.h"
#include "cc/base/slots.h"

namespace tf_onehot::cpu {

int64_t Encoding::MostEntries() const {
  int64_t count = 0;
  for (const Part& part : parts) count += part.num_values;
  return count;
}

template <typename Sum>
Rows<Sum> RowReader<Sum>::Read(int64_t first, int64_t count) {
  Reserve(first, count);
  for (const Part& part : encoding_.parts) {
    if (part.kind == Part::kIds) AddIds(part, first);
    if (part.kind == Part::kBags) AddBags(part, first);
    if (part.kind == Part::kNumeric) AddNumeric(part, first);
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
    const int64_t* const splits = part.splits + first;
    for (int64_t r = 0; r <= count; ++r) begins_[r] += splits[r] - *splits;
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
void RowReader<Sum>::AddIds(const Part& part, int64_t first) {
  const int64_t per_row = part.blocks.size(), count = ends_.size();
  const uint32_t* cls =
      Decode(part, first * per_row, (first + count) * per_row);
  const Block* const blocks = part.blocks.data();
  Entry<Sum>* const entries = entries_.data();
  for (int64_t& end : ends_) {
    int64_t next = end;
    for (int64_t j = 0; j < per_row; ++j) {
      // The next entry overwrites a bad id's: no branch to mispredict.
      const uint32_t c = *cls++;
      const Block block = blocks[j];
      entries[next] = {block.start + c, 1};
      next += c < block.depth;
    }
    end = next;
  }
}

template <typename Sum>
void RowReader<Sum>::AddBags(const Part& part, int64_t first) {
  const int64_t equal_size = part.num_values / encoding_.rows;
  const auto start_of = [&](int64_t row) {
    return part.splits ? part.splits[row] : row * equal_size;
  };
  int64_t row = first;
  const uint32_t* classes =
      Decode(part, start_of(row), start_of(row + ends_.size()));
  for (int64_t& end : ends_) {
    const int64_t start = start_of(row), size = start_of(++row) - start;
    end += AddBag(part, classes, start, size, part.blocks[0],
                  entries_.data() + end);
    classes += size;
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
  for (uint32_t i = 0; counts && i < distinct; ++i)
    entries[i].value = totals[i];
  return distinct;
}

template <typename Sum>
void RowReader<Sum>::AddNumeric(const Part& part, int64_t first) {
  const Block block = part.blocks[0];
  const Ids values = part.values;
  int64_t i = first * block.depth;
  for (int64_t& end : ends_) {
    Entry<Sum>* const next = &entries_[end];
    for (uint32_t j = 0; j < block.depth; ++j) {
      const Sum value = LoadFloat(values.data, values.type, i++);
      next[j] = {block.start + j, value};
    }
    end += block.depth;
  }
}

template class RowReader<float>;
template class RowReader<double>;

}  // namespace tf_onehot::cpu
