// Which kernels run for which shape. A `Queue` has `Run(grid, body)` and
// `Zero(data, bytes)`: it is a CUDA stream or, in tests, a loop on the host.
#ifndef TF_ONEHOT_CC_ENCODE_CUDA_PLAN_H_
#define TF_ONEHOT_CC_ENCODE_CUDA_PLAN_H_

#include <cstdint>

#include "cc/encode/cuda/kernels.h"
#include "cc/encode/cuda/launch.h"

namespace tf_onehot::cuda {

// These are near where a fill and a scatter overtook one pass, on an H200.
constexpr int64_t kScatterBytesPerId = 1024;
// `FindInColumns` searches, and `FindInBlocks` loads an id for each lane.
constexpr int64_t kScatterBytesPerColumnId = 32;
constexpr int64_t kScatterBytesPerStridedId = 80;
// Below this a second launch costs more than it saves.
constexpr int64_t kTwoLaunchBytes = 32 << 20;

enum class Method { kByShape, kSinglePass, kScatter };

inline bool Scatters(Method method, int64_t bytes, int64_t num_ids,
                     int64_t bytes_per_id) {
  return method == Method::kByShape
             ? bytes >= kTwoLaunchBytes && bytes / num_ids >= bytes_per_id
             : method == Method::kScatter;
}

template <typename Queue, typename Word, typename Find>
void RunPass(Queue& queue, const Vectors<Word>& output, Find find) {
  queue.Run(Grid(output.vectors()), SinglePass<Word, Find>{output, find});
}

template <typename Queue, typename Word, typename Locate>
void RunScatter(Queue& queue, const Vectors<Word>& output, int64_t num_ids,
                Locate locate) {
  queue.Run(Grid(num_ids), Scatter<Word, Locate>{output, locate});
}

template <typename Queue>
void Enqueue(Queue& queue, const OneHotJob& job,
             Method method = Method::kByShape) {
  WithWord(job.size, [&](auto word) {
    using Word = decltype(word);
    constexpr int kLanes = Vectors<Word>::kLanes;
    const int64_t num_ids = job.prefix * job.suffix;
    const Vectors<Word> output(job.out, num_ids * job.depth, job.on, job.off);
    const Divisor depth(job.depth), suffix(job.suffix);
    // A warp's stores coalesce only if a plane has a vector for each thread.
    const bool planes = output.aligned() && job.suffix % kLanes == 0 &&
                        job.suffix >= kWarpThreads * kLanes;
    const int64_t bytes_per_id = job.suffix == 1 ? kScatterBytesPerId
                                 : planes        ? INT64_MAX
                                                 : kScatterBytesPerStridedId;
    if (Scatters(method, num_ids * job.depth * job.size, num_ids,
                 bytes_per_id)) {
      // No byte fill: the off value may be -0.0, and the host cannot see it.
      RunPass(queue, output, FindNothing{});
      RunScatter(queue, output, num_ids,
                 LocateInBlocks{job.ids, job.depth, suffix});
    } else if (job.suffix == 1) {
      RunPass(queue, output, FindInRows{job.ids, depth});
    } else if (planes) {
      const int64_t slabs = CeilDiv(job.depth, Planes<Word>::kSlab);
      queue.Run(Grid(num_ids / kLanes * slabs),
                Planes<Word>{output, job.ids, job.depth, Divisor(slabs),
                             Divisor(job.suffix / kLanes)});
    } else {
      RunPass(queue, output, FindInBlocks{job.ids, depth, suffix});
    }
  });
}

template <typename Queue>
void Enqueue(Queue& queue, const ColumnsJob& job,
             Method method = Method::kByShape) {
  WithWord(SizeOf(job.type), [&](auto word) {
    const Vectors<decltype(word)> output(job.out, job.rows * job.width,
                                         job.type);
    const int64_t bytes = job.rows * job.width * sizeof(word);
    const int64_t num_ids = job.rows * job.columns;
    if (Scatters(method, bytes, num_ids, kScatterBytesPerColumnId)) {
      queue.Zero(job.out, bytes);
      RunScatter(queue, output, num_ids,
                 LocateInColumns{job.ids, job.starts, job.width,
                                 Divisor(job.columns)});
    } else {
      RunPass(
          queue, output,
          FindInColumns{job.ids, job.starts, job.columns, Divisor(job.width)});
    }
  });
}

inline Slots SlotsFor(const MultiHotJob& job) {
  return Slots(job.num_ids, job.rows * job.depth);
}

// The host cannot see how long ragged bags are, only how long they might be.
inline bool AddsInPlace(const MultiHotJob& job) {
  return job.type == Type::kFloat &&
         job.num_ids / (job.splits ? 1 : job.rows) <= kExactFloats;
}

inline int64_t TableBytes(const MultiHotJob& job) {
  return job.counts && !AddsInPlace(job) ? SlotsFor(job).size() * sizeof(Slot)
                                         : 0;
}

// Counts are exact, so their order never matters.
template <typename Queue, typename Add>
void RunSums(Queue& queue, const MultiHotJob& job, Order order, Add add) {
  if (order == Order::kFixed && job.weights) {
    queue.Run(Grid(job.rows), BagByBag<Add>{add, job.num_ids});
  } else {
    queue.Run(Grid(job.num_ids), add);
  }
}

template <typename Queue>
void Enqueue(Queue& queue, const MultiHotJob& job, void* scratch,
             Order order = Order::kAny) {
  WithWord(SizeOf(job.type), [&](auto word) {
    using Word = decltype(word);
    queue.Zero(job.out, job.rows * job.depth * sizeof(word));
    if (job.num_ids == 0) return;
    const Vectors<Word> output(job.out, job.rows * job.depth, job.type);
    const LocateInBags locate = {
        job.ids, job.splits, job.rows, job.depth,
        Divisor(job.splits ? 1 : job.num_ids / job.rows)};
    if (!job.counts) return RunScatter(queue, output, job.num_ids, locate);
    const Weights weights = {job.weights, job.weight_type};
    if (AddsInPlace(job)) {
      return RunSums(queue, job, order,
                     AddInPlace{locate, weights, static_cast<float*>(job.out)});
    }
    const Slots slots = SlotsFor(job);
    Slot* const table = static_cast<Slot*>(scratch);
    queue.Zero(table, TableBytes(job));
    RunSums(queue, job, order, Accumulate{locate, weights, slots, table});
    queue.Run(Grid(slots.size()), WriteSums<Word>{output, table, job.type});
  });
}

}  // namespace tf_onehot::cuda

#endif  // TF_ONEHOT_CC_ENCODE_CUDA_PLAN_H_
