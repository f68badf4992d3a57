// The loops for sparse ids and results, against a sort and a map.
#include "cc/sparse/sparse.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "tests/native/cases.h"

namespace tf_onehot::test {
namespace {

using Vector = std::vector<int64_t>;

void CheckGroupByRow(const cpu::Threads& threads, int64_t count, int64_t rows,
                     bool mixed, std::mt19937_64& random) {
  const std::string name = "rows " + std::to_string(count);
  Vector row_of(count), data;
  for (int64_t& row : row_of) row = random() % (2 * rows);
  if (!mixed) std::sort(row_of.begin(), row_of.end());
  for (const int64_t row : row_of)
    data.insert(data.end(), {row / 2, row % 2, 4});
  const Vector shape = {rows, 2, 5};

  Vector order(count), splits(2 * rows + 1);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return row_of[a] < row_of[b]; });
  for (const int64_t row : row_of) ++splits[row + 1];
  std::partial_sum(splits.begin(), splits.end(), splits.begin());

  Vector got_order(count, -1), got_splits(splits.size(), -1);
  const auto run = [&] {
    return cpu::GroupByRow(threads,
                           {data.data(), count, 3, shape.data(), 2 * rows},
                           got_splits.data(), got_order.data());
  };
  const bool grouped = std::is_sorted(row_of.begin(), row_of.end());
  REQUIRE(run() == (grouped ? cpu::RowOrder::kGrouped : cpu::RowOrder::kMixed),
          name);
  REQUIRE(got_order == order && got_splits == splits, name);

  splits.erase(std::unique(splits.begin(), splits.end()), splits.end());
  splits.resize(count + 1, count);
  Vector filled_order(count, -1), filled_splits(count + 1, -1);
  cpu::GroupByFilledRow(threads,
                        {data.data(), count, 3, shape.data(), 2 * rows},
                        filled_splits.data(), filled_order.data());
  REQUIRE(filled_order == order && filled_splits == splits, name);

  for (const int64_t wild : {int64_t{-1}, rows + 4, INT64_MAX}) {
    if (count == 0) break;
    int64_t& place = data[random() % data.size()];
    const int64_t before = std::exchange(place, wild);
    REQUIRE(run() == cpu::RowOrder::kOutside, name);
    place = before;
  }
}

// The only fall in the rows is where one thread's share ends.
void CheckAFallBetweenShares(const cpu::Threads& threads) {
  const int64_t share = 50000, count = share * threads.count;
  Vector data(2 * count), splits(3), order(count);
  data[2 * (share - 1)] = 1;
  const Vector shape = {2, 1};
  REQUIRE(cpu::GroupByRow(threads, {data.data(), count, 2, shape.data(), 2},
                          splits.data(), order.data()) == cpu::RowOrder::kMixed,
          "a fall between shares");
}

void CheckBagCounts(const cpu::Machine& machine, int64_t rows, int64_t bag,
                    int64_t depth, bool ragged, std::mt19937_64& random) {
  const std::string name =
      "bags " + std::to_string(bag) + " " + std::to_string(depth);
  Vector splits = {0}, ids, cells, counts, entries;
  for (int64_t row = 0; row < rows; ++row) {
    std::map<int64_t, int64_t> tally;
    for (int64_t n = ragged ? random() % (2 * bag + 1) : bag; n > 0; --n) {
      const int64_t id = ids.emplace_back(random() % (depth + 2)) -= 1;
      if (id >= 0 && id < depth && id != 1) ++tally[id];
    }
    for (auto& [id, count] : tally) {
      cells.insert(cells.end(), {row, id});
      counts.push_back(std::exchange(count, counts.size()));
    }
    for (size_t i = splits.back(); i < ids.size(); ++i) {
      entries.push_back(tally.count(ids[i]) ? tally[ids[i]] : -1);
    }
    splits.push_back(ids.size());
  }
  cpu::BagCounts bags(machine, {ids.data(), Type::kInt64, 1}, ids.size(), rows,
                      depth, ragged ? splits.data() : nullptr);
  REQUIRE(bags.Count() == static_cast<int64_t>(counts.size()), name);
  Vector got_cells(cells.size()), got_counts(counts.size()),
      got_entries(ids.size());
  bags.Write(got_cells.data(), got_counts.data(), got_entries.data());
  REQUIRE(got_cells == cells && got_counts == counts && got_entries == entries,
          name);
}

}  // namespace
}  // namespace tf_onehot::test

int main() {
  using namespace tf_onehot;
  std::vector<std::thread> threads;
  cpu::Machine machine;
  machine.threads = {3, [&](auto task) { threads.emplace_back(task); }};
  std::mt19937_64 random(0);
  test::CheckAFallBetweenShares(machine.threads);
  for (const bool irregular : {false, true}) {
    for (const int64_t count : {0, 1, 2, 100, 70001}) {
      for (const int64_t rows : {1, 7, 50000}) {
        test::CheckGroupByRow(machine.threads, count, rows, irregular, random);
      }
    }
    for (const int64_t bag : {0, 1, 2, 9, 1025}) {
      for (const int64_t depth : {0, 1, 16, 17, 5000, INT32_MAX}) {
        for (const int64_t rows : {int64_t{1}, 9000 / (bag + 1)}) {
          test::CheckBagCounts(machine, rows, bag, depth, irregular, random);
        }
      }
    }
  }
  for (std::thread& thread : threads) thread.join();
  printf("sparse: all cases match the reference\n");
}
