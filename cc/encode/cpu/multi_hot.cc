// Runs `MultiHotJob`: zero a row, then mark or count each id of its bag.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <vector>

#include "cc/base/slots.h"
#include "cc/encode/cpu/encode.h"
#include "cc/encode/cpu/tiles.h"

namespace tf_onehot::cpu {
namespace {

// Marking an id takes about as long as writing this many bytes.
constexpr int kBytesPerId = 32;

// Adds bags to rows that are already zero. One for each thread.
template <typename Word>
class BagWriter {
 public:
  BagWriter(Target target, const MultiHotJob& job)
      : target_(target), job_(job), bag_size_(job.num_ids / job.rows) {}

  // `out` holds rows [row, row + count).
  void Add(int64_t row, int64_t count, char* out) {
    const int64_t last_id = Start(row + count);
    const Word one = ToWord<Word>(ToValue(1, job_.type));
    for (int64_t r = row; r < row + count; ++r) {
      const int64_t first = Start(r), last = Start(r + 1);
      if (job_.counts && !job_.weights && job_.type == Type::kFloat &&
          last - first <= kExactFloats) {
        // The usual kind of count needs no table, which takes twice as long.
        ForEachClass(first, last, last_id, [=](int64_t, uint64_t cls) {
          reinterpret_cast<float*>(out)[cls] += 1;
        });
      } else if (job_.counts) {
        Count(first, last, last_id, out);
      } else {
        ForEachClass(first, last, last_id, [=](int64_t, uint64_t cls) {
          memcpy(out + cls * sizeof(Word), &one, sizeof(Word));
        });
      }
      out += job_.depth * sizeof(Word);
    }
  }

 private:
  int64_t Start(int64_t row) const {
    return job_.splits ? job_.splits[row] : row * bag_size_;
  }

  // Calls `fn(i, class)` for the valid ids in [first, last). Decodes ahead as
  // far as `limit`, so that short bags share a batch.
  template <typename Fn>
  void ForEachClass(int64_t first, int64_t last, int64_t limit, Fn fn) {
    const uint32_t depth = job_.depth;
    while (first < last) {
      if (first >= batch_end_) {
        batch_begin_ = first;
        batch_end_ = std::min(first + kDecodeBatch, limit);
        batch_ = Decode(target_, job_.ids, first, batch_end_ - first, scratch_);
      }
      const uint32_t* cls = batch_ + (first - batch_begin_);
      for (const int64_t end = std::min(last, batch_end_); first < end;
           ++first, ++cls) {
        if (*cls < depth) fn(first, *cls);
      }
    }
  }

  void Count(int64_t first, int64_t last, int64_t limit, char* out) {
    const Slots slots(last - first, job_.depth);
    if (table_.size() < static_cast<size_t>(slots.size())) {
      table_.resize(slots.size());
      used_.resize(slots.size() + 1);
    }
    Slot* const table = table_.data();
    uint32_t* const used = used_.data();
    int64_t num_used = 0;
    ForEachClass(first, last, limit, [&](int64_t i, uint64_t cls) {
      int64_t at = slots.First(cls);
      // One test, as it is hard to predict whether a slot is empty or ours.
      while (Min<uint64_t>(table[at].key_plus_one,
                           table[at].key_plus_one ^ (cls + 1)) != 0) {
        at = slots.Next(at);
      }
      used[num_used] = at;
      num_used += table[at].key_plus_one == 0;
      table[at].key_plus_one = cls + 1;
      table[at].sum +=
          job_.weights ? LoadFloat(job_.weights, job_.weight_type, i) : 1.0;
    });
    for (int64_t i = 0; i < num_used; ++i) {
      Slot& slot = table[used[i]];
      const Word sum = ToWord<Word>(ToValue(slot.sum, job_.type));
      memcpy(out + (slot.key_plus_one - 1) * sizeof(Word), &sum, sizeof(Word));
      slot = {};
    }
  }

  Target target_;
  const MultiHotJob job_;
  const int64_t bag_size_;
  std::vector<Slot> table_;  // Empty between bags.
  std::vector<uint32_t> used_;
  const uint32_t* batch_ = nullptr;
  int64_t batch_begin_ = 0, batch_end_ = 0;
  uint32_t scratch_[kDecodeBatch];
};

}  // namespace

bool Encode(const EncodeMachine& machine, const MultiHotJob& job) {
  const Canvas canvas =
      Canvas::Of(machine, job.out, job.rows * job.depth, job.type);
  const int64_t row_bytes = job.depth * canvas.size;
  const int64_t bag_size = job.num_ids / job.rows;

  // Rows that outgrow a tile are zeroed first, by all threads however few the
  // rows, and marked afterwards.
  const bool tiled = row_bytes <= kTileBytes;
  if (!tiled) Clear(canvas);
  // Rows in a unit of work: a tile of them, or fewer if their bags are long.
  const int64_t group =
      std::max<int64_t>(1, kTileBytes / std::max(row_bytes, bag_size));

  std::atomic<bool> ok = true;
  WithWord(canvas.size, [&](auto word) {
    ParallelFor(machine.threads, CeilDiv(job.rows, group),
                group * (bag_size * kBytesPerId + (tiled ? row_bytes : 0)),
                [&](int64_t first, int64_t last) {
                  BagWriter<decltype(word)> bags(machine.target, job);
                  TileWriter writer(canvas);
                  try {
                    for (int64_t row = first * group;
                         row < std::min(last * group, job.rows); row += group) {
                      const int64_t count = std::min(group, job.rows - row);
                      if (tiled) {
                        writer.Write(row * job.depth, count * job.depth,
                                     [&](char* out) {
                                       memset(out, 0, count * row_bytes);
                                       bags.Add(row, count, out);
                                     });
                      } else {
                        bags.Add(row, count, canvas.out + row * row_bytes);
                      }
                    }
                  } catch (const std::bad_alloc&) {
                    ok = false;
                  }
                });
  });
  return ok;
}

}  // namespace tf_onehot::cpu
