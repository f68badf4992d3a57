// Runs `ColumnsJob`: shuffles for narrow columns, else fill and poke.
#include <algorithm>

#include "cc/encode/cpu/encode.h"
#include "cc/encode/cpu/shuffle.h"
#include "cc/encode/cpu/tiles.h"

namespace tf_onehot::cpu {

void Encode(const EncodeMachine& machine, const ColumnsJob& job) {
  const Canvas canvas =
      Canvas::Of(machine, job.out, job.rows * job.width, job.type);
  const int64_t* const starts = job.starts;
  const int64_t columns = job.columns, width = job.width;
  const auto column_of = [=](int64_t e) {
    return std::upper_bound(starts, starts + columns, e) - starts - 1;
  };

  const int64_t done =
      ShuffleBlocks(canvas, job.ids, columns, width, [&](int64_t e) {
        const int64_t column = column_of(e);
        return Match{column, e - starts[column]};
      });

  PokeTiles(canvas, done, [&](int64_t begin, uint64_t count, uint16_t* hot) {
    const int64_t end = begin + count - 1;
    int64_t column = column_of(begin % width);
    const int64_t first = begin / width * columns + column;
    const int64_t last = end / width * columns + column_of(end % width);
    int64_t origin = -(begin % width);
    int num_hot = 0;
    ForEachBatch(machine.target, job.ids, first, last - first + 1,
                 [&](const uint32_t* classes, int n) {
                   for (int i = 0; i < n; ++i) {
                     const int64_t in_row = starts[column] + classes[i];
                     const uint64_t at = origin + in_row;
                     hot[num_hot] = OffsetOrNowhere(
                         (in_row < starts[column + 1]) & (at < count), at);
                     // Any number of columns may be empty; they take no entry.
                     num_hot += starts[column] < starts[column + 1];
                     if (++column == columns) {
                       column = 0;
                       origin += width;
                     }
                   }
                 });
    return num_hot;
  });
}

}  // namespace tf_onehot::cpu
