// A block of rows takes two passes, each a tile of rows at a time. The first
// goes down each column in turn, so that the column's hash table stays in
// cache. The second goes across the rows, so that the results do.
#include "cc/table/encode_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <mutex>
#include <tuple>

#include "cc/base/types.h"
#include "cc/table/calendar.h"
#include "cc/table/vocabulary.h"

namespace tf_onehot::cpu {
namespace {

constexpr int kTile = 128, kBlock = 32 * kTile;
// A cell takes about as long in each pass as writing so many bytes.
constexpr int kBytesToFind = 256, kBytesToWrite = 32;

// How TensorFlow's `sparse.cross_hashed` joins one more value to a hash.
constexpr uint64_t kCrossSeed = 0xDECAFCAFFE;
uint64_t JoinHash(uint64_t hash, uint64_t value) {
  const auto mix = [](uint64_t x) { return x ^ x >> 47; };
  constexpr uint64_t kFactor = 0xC6A4A7935BD1E995;
  const uint64_t joined = hash ^ kFactor ^ mix(value * kFactor) * kFactor;
  return mix(mix(joined * kFactor) * kFactor);
}

template <typename T>
const T* CellsOf(const TableStep& step, int64_t first) {
  return static_cast<const T*>(step.column->data) + first;
}

// The place of the first tag of a row, or past the last row the number of tags.
int64_t FirstTag(const TableStep& step, int64_t row) {
  if (step.column->shape.size() == 2) return row * step.column->shape[1];
  return static_cast<const int64_t*>(step.column[1].data)[row];
}

void Keep(const TableFault& fault, std::optional<TableFault>* first) {
  const auto order = [](const TableFault& x) {
    return std::tuple(x.step->check, x.row, x.step, x.cell);
  };
  if (!*first || order(fault) < order(**first)) *first = fault;
}

// The ids of a block as crosses take them, before any is dropped.
struct Found {
  int32_t* Of(const TableStep& step, int64_t row) const {
    return ids.get() + step.output * stride + (row - first_row);
  }

  std::unique_ptr<int32_t[]> ids;
  int64_t stride, first_row;
};

// One thread's work. Each function takes `count` cells, from the `first`.
class TileEncoder {
 public:
  TileEncoder(const TableJob& job, const Found& found)
      : job_(job), plan_(*job.plan), found_(found) {}

  void FirstPass(const TableStep& step, int64_t first, int count) {
    if (step.kind == TableStep::kTags) {
      EncodeTags(step, first, count);
    } else if (step.kind == TableStep::kCategory) {
      FindCategories(step, first, count, found_.Of(step, first));
    } else if (step.kind == TableStep::kHashed) {
      FindBuckets(step, first, count, found_.Of(step, first));
    } else if (step.kind == TableStep::kBins) {
      int32_t* const ids = found_.Of(step, first);
      IsDouble(step) ? FindBins<double>(step, first, count, ids)
                     : FindBins<float>(step, first, count, ids);
    }
  }

  void SecondPass(const TableStep& step, int64_t first, int count) {
    if (step.kind == TableStep::kNumber) {
      IsDouble(step) ? Scale<double>(step, first, count)
                     : Scale<float>(step, first, count);
    } else if (step.kind != TableStep::kTags) {
      int32_t* const ids = found_.Of(step, first);
      if (step.kind == TableStep::kCross) Cross(step, first, count, ids);
      int64_t* const out = job_.ids + first * plan_.ids + step.output;
      if (const int i = Write(step, ids, count, out, plan_.ids); i < count)
        Keep({&step, first + i, first + i, ids[i] == kDamaged}, &fault);
    }
  }

  std::optional<TableFault> fault;

 private:
  static bool IsDouble(const TableStep& step) {
    return step.column->type == TableColumn::kDouble;
  }

  // Returns the place of the first fault, or `count`.
  int Write(const TableStep& step, const int32_t* ids, int count, int64_t* out,
            int64_t stride) const {
    const int32_t unseen = step.unseen, dropped = step.dropped;
    const int32_t refused = job_.strict && unseen < 0 ? kUnseen : kDamaged;
    const auto is_fault = [refused](int32_t id) {
      return (id == refused) | (id == kDamaged);
    };
    int32_t features[kTile], faults = 0;
    for (int i = 0; i < count; ++i) {
      const int32_t id = ids[i] == kUnseen ? unseen : ids[i];
      features[i] = id >= dropped ? id - dropped : id == kUnseen ? id : kBlank;
      faults += is_fault(ids[i]);
    }
    for (int i = 0; i < count; ++i) out[i * stride] = features[i];
    return faults ? std::find_if(ids, ids + count, is_fault) - ids : count;
  }

  void ReadText(const TableStep& step, int64_t first, int count) {
    job_.read_text(step.column->data, first, count, text_);
    for (int i = 0; i < count; ++i)
      hashes_[i] = job_.fingerprint(text_[i].data(), text_[i].size());
  }

  void FindCategories(const TableStep& shared, int64_t first, int count,
                      int32_t* ids) {
    const TableStep step = shared;  // No store can change a copy.
    if (step.column->type == TableColumn::kText) {
      ReadText(step, first, count);
      PrefetchKeys(step, hashes_, count);
      for (int i = 0; i < count; ++i) {
        ids[i] =
            text_[i].empty() ? kBlank : FindKey(step, text_[i], hashes_[i]);
      }
      return;
    }
    const int64_t* const cells = CellsOf<int64_t>(step, first);
    int64_t keys[kTile];
    for (int i = 0; i < count; ++i) {
      keys[i] = step.part ? DatePart(cells[i], step.part) : cells[i];
      hashes_[i] = HashOfNumber(keys[i]);
    }
    PrefetchKeys(step, hashes_, count);
    for (int i = 0; i < count; ++i) {
      const std::string_view key(reinterpret_cast<char*>(keys + i), 8);
      ids[i] = keys[i] == kMissingKey ? kBlank : FindKey(step, key, hashes_[i]);
    }
  }

  void EncodeTags(const TableStep& step, int64_t first_row, int rows) {
    int32_t ids[kTile];
    const int64_t end = FirstTag(step, first_row + rows);
    for (int64_t first = FirstTag(step, first_row); first < end;
         first += kTile) {
      const int count = std::min<int64_t>(kTile, end - first);
      FindCategories(step, first, count, ids);
      const int i = Write(step, ids, count, job_.tags + step.output + first, 1);
      if (i == count) continue;
      int64_t row = first_row;
      while (FirstTag(step, row + 1) <= first + i) ++row;
      return Keep({&step, row, first + i, ids[i] == kDamaged}, &fault);
    }
  }

  // A number is hashed as its text.
  void FindBuckets(const TableStep& step, int64_t first, int count,
                   int32_t* ids) {
    const uint64_t buckets = step.size;
    if (step.column->type == TableColumn::kText) {
      ReadText(step, first, count);
      for (int i = 0; i < count; ++i)
        ids[i] = text_[i].empty() ? kBlank : int32_t(hashes_[i] % buckets);
      return;
    }
    const int64_t* const keys = CellsOf<int64_t>(step, first);
    for (int i = 0; i < count; ++i) {
      char digits[20];
      const std::string_view text =
          step.flag
              ? (keys[i] ? "true" : "false")
              : std::string_view(
                    digits,
                    std::to_chars(digits, digits + 20, keys[i]).ptr - digits);
      const int32_t id = job_.fingerprint(text.data(), text.size()) % buckets;
      ids[i] = keys[i] == kMissingKey ? kBlank : id;
    }
  }

  // All the searches take each step together, with no branch.
  template <typename T>
  void FindBins(const TableStep& step, int64_t first, int count, int32_t* ids) {
    const T* const values = CellsOf<T>(step, first);
    const char* const edges = reinterpret_cast<const char*>(step.list);
    std::fill_n(ids, count, 0);
    for (int32_t bins = step.size; bins > 1; bins -= bins / 2) {
      const int32_t half = bins / 2;
      for (int i = 0; i < count; ++i) {
        const T edge =
            LoadBytes<double>(edges + 8 * int64_t(ids[i] + half - 1));
        ids[i] += half * (values[i] >= edge);
      }
    }
    for (int i = 0; i < count; ++i)
      ids[i] = std::isnan(values[i]) ? kBlank : ids[i];
  }

  void Cross(const TableStep& step, int64_t first, int count, int32_t* ids) {
    const int64_t *const members = step.list, *const end =
                                                  members + step.list_size;
    int64_t combinations = 1;  // Counted no further than past the buckets.
    for (const int64_t* member = members; member < end; ++member) {
      combinations =
          std::min(combinations * plan_.steps[*member].size, step.size + 1);
    }
    const bool is_exact = combinations <= step.size;
    std::fill_n(hashes_, count, is_exact ? 0 : kCrossSeed);
    std::fill_n(ids, count, 0);  // Negative once a member has no id.
    for (const int64_t* member = members; member < end; ++member) {
      const int32_t* const own = found_.Of(plan_.steps[*member], first);
      const uint64_t size = plan_.steps[*member].size;
      for (int i = 0; i < count; ++i) {
        hashes_[i] = is_exact ? hashes_[i] * size + own[i]
                              : JoinHash(hashes_[i], own[i]);
        ids[i] |= own[i];
      }
    }
    for (int i = 0; i < count; ++i) {
      const int32_t id = is_exact ? hashes_[i] : hashes_[i] % step.size;
      ids[i] = ids[i] < 0 ? kBlank : id;
    }
  }

  template <typename T>
  void Scale(const TableStep& step, int64_t first, int count) {
    const T* const values = CellsOf<T>(step, first);
    const NumberScale& scale = job_.scales[step.output];
    const T mean = scale.mean, factor = scale.factor, rest = scale.rest;
    const T largest = scale.largest, clip = scale.clip;
    const auto is_fault = [=](T x) {
      return std::abs((x - mean) * factor + rest) > largest;
    };
    T scaled[kTile], gaps[kTile];
    int faults = 0;
    for (int i = 0; i < count; ++i) {
      const T x = (values[i] - mean) * factor + rest;
      gaps[i] = std::isnan(values[i]);
      scaled[i] = gaps[i] || clip == 0 ? 0 : std::min(std::max(x, -clip), clip);
      faults += is_fault(values[i]);
    }
    if (faults) {
      const int64_t row =
          first + (std::find_if(values, values + count, is_fault) - values);
      Keep({&step, row, row, false}, &fault);
    }
    const auto write = [&, stride = plan_.numbers](auto* out) {
      out += first * stride;
      for (int i = 0; i < count; ++i) out[i * stride + step.output] = scaled[i];
      for (int i = 0; step.flag && i < count; ++i)
        out[i * stride + step.flag_output] = gaps[i];
    };
    job_.numbers_are_doubles ? write(static_cast<double*>(job_.numbers))
                             : write(static_cast<float*>(job_.numbers));
  }

  const TableJob& job_;
  const TablePlan& plan_;
  const Found& found_;
  std::string_view text_[kTile];
  uint64_t hashes_[kTile];
};

}  // namespace

std::optional<TableFault> EncodeTable(const Threads& threads,
                                      const TableJob& job) {
  const TablePlan& plan = *job.plan;
  std::optional<TableFault> fault;
  // Lists with no tags may claim any number of rows.
  if (plan.rows == 0 || plan.ids + plan.numbers + plan.tags == 0) return fault;
  // Columns a power of two apart would compete for the same sets of the cache.
  const int64_t stride = std::min<int64_t>(kBlock, plan.rows) + 16;
  Found found{std::unique_ptr<int32_t[]>(new int32_t[plan.ids * stride]),
              stride, 0};
  std::mutex mutex;
  const auto in_parallel = [&](int64_t units, int64_t unit_bytes, auto each) {
    ParallelFor(threads, units, unit_bytes, [&](int64_t unit, int64_t end) {
      TileEncoder encoder(job, found);
      for (; unit < end; ++unit) each(encoder, unit);
      if (!encoder.fault) return;
      std::lock_guard lock(mutex);
      Keep(*encoder.fault, &fault);
    });
  };
  const int64_t steps = plan.steps.size();
  const int64_t cells_per_step = 1 + plan.tags / plan.rows / steps;
  for (int64_t& block = found.first_row; block < plan.rows; block += kBlock) {
    const int64_t end = std::min(plan.rows, block + kBlock);
    const int64_t tiles = CeilDiv(end - block, kTile);
    const int64_t rows = std::min<int64_t>(kTile, end - block);
    in_parallel(steps * tiles, rows * cells_per_step * kBytesToFind,
                [&](TileEncoder& encoder, int64_t unit) {
                  const int64_t first = block + unit % tiles * kTile;
                  encoder.FirstPass(plan.steps[unit / tiles], first,
                                    std::min(rows, end - first));
                });
    in_parallel(tiles, rows * steps * kBytesToWrite,
                [&](TileEncoder& encoder, int64_t tile) {
                  const int64_t first = block + tile * kTile;
                  for (const TableStep& step : plan.steps)
                    encoder.SecondPass(step, first,
                                       std::min(rows, end - first));
                });
  }
  return fault;
}

}  // namespace tf_onehot::cpu
