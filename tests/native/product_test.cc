// The product and its gradient, against a dense matrix and plain loops.
#include "cc/product/product.h"

#include <cmath>
#include <deque>
#include <thread>
#include <vector>

#include "tests/native/cases.h"
#include "tests/native/floats.h"

namespace tf_onehot::test {
namespace {

using cpu::Part;

// An encoding, its cells, and the memory that it points to.
struct Sample {
  cpu::Encoding encoding;
  Cells cells;
  std::deque<std::vector<int64_t>> integers;
  std::deque<Cells> floats;

  // Joins on a part of `blocks` blocks. Skewed ids are nearly all the same.
  void Add(Part::Kind kind, int blocks, uint32_t depth, bool skewed) {
    const int64_t rows = encoding.rows, width = blocks * depth;
    const bool ragged = kind == Part::kBags && random() % 2;
    const int bag = kind == Part::kIds ? 1 : Pick({1, 3, 40});
    auto &ids = integers.emplace_back(), &splits = integers.emplace_back(1);
    Cells &weights = floats.emplace_back(), own(rows * width);
    Part part = {kind, {}, 0, {}};
    part.counts = random() % 2;
    const bool weighted = kind == Part::kBags && part.counts && random() % 2;
    for (int64_t block = 0; block < rows * blocks; ++block) {
      for (int n = ragged ? random() % (bag + 1) : bag; n > 0; --n) {
        const int64_t id = skewed && random() % 9 ? 0 : random() % (depth + 2);
        ids.push_back(id - (id == depth + 1) * (depth + 2));
        weights.push_back(weighted ? Pick({-2, 1, 3}) : 1);
        if (id >= depth || id == 1) continue;
        double& cell = own[block * depth + id];
        cell = part.counts ? cell + weights.back() : 1;
      }
      splits.push_back(ids.size());
    }
    part.values = {ids.data(), Type::kInt64, 1};
    part.num_values = ids.size();
    if (kind == Part::kNumeric) {
      part.values = {floats.emplace_back(own).data(), Type::kDouble, -1};
      part.num_values = own.size();
    }
    if (ragged) part.splits = splits.data();
    if (weighted) part.weights = weights.data();
    part.weight_type = Type::kDouble;
    for (int i = 0; i < blocks; ++i) {
      part.blocks.push_back({uint32_t(encoding.width) + i * depth, depth});
    }

    Cells joined;
    for (int64_t r = 0; r < rows; ++r) {
      const double* left = cells.data() + r * encoding.width;
      joined.insert(joined.end(), left, left + encoding.width);
      joined.insert(joined.end(), &own[r * width], &own[r * width] + width);
    }
    cells = joined;
    encoding.width += width;
    if (part.num_values > 0) encoding.parts.push_back(part);
  }
};

std::vector<char> Run(cpu::ProductJob job, bool gradient, int count,
                      const std::vector<char>& in, int64_t out_rows,
                      cpu::Target target = cpu::BestTarget()) {
  std::vector<char> out(out_rows * job.units * SizeOf(job.type), 0x7f);
  std::vector<std::thread> threads;
  const cpu::Machine machine = {
      {count, [&](auto task) { threads.emplace_back(task); }}, target};
  job.in = in.data();
  job.out = out.data();
  (gradient ? cpu::Differentiate : cpu::Multiply)(machine, job);
  for (std::thread& thread : threads) thread.join();
  return out;
}

// The gradient by `DifferentiateRows`, made dense again.
std::vector<char> RunByRows(cpu::ProductJob job, int count,
                            const std::vector<char>& in) {
  const int64_t bytes = job.units * SizeOf(job.type);
  std::vector<char> sums, out(job.matrix_rows * bytes);
  std::vector<int64_t> rows;
  std::vector<std::thread> threads;
  job.in = in.data();
  cpu::DifferentiateRows(
      {{count, [&](auto task) { threads.emplace_back(task); }}}, job,
      [&](int64_t listed) {
        rows.resize(listed);
        sums.resize(listed * bytes, 0x7f);
        return cpu::ListedRows{rows.data(), sums.data()};
      });
  for (std::thread& thread : threads) thread.join();
  for (size_t i = 0; i < rows.size(); ++i) {
    REQUIRE(i == 0 || rows[i - 1] < rows[i], "rows ascend");
    memcpy(&out.at(rows[i] * bytes), &sums[i * bytes], bytes);
  }
  return out;
}

void Check(const Sample& sample, int64_t units, bool gradient,
           const std::string& name) {
  const int64_t width = sample.encoding.width, rows = sample.encoding.rows;
  const int64_t in_rows = gradient ? rows : width;
  const int64_t out_rows = gradient ? width : rows;
  // Sums of these are exact in float32, so they are rounded only once.
  Cells in(in_rows * units), expected(out_rows * units);
  for (double& x : in) x = static_cast<int>(random() % 17) - 8;
  for (int64_t cell = 0; cell < rows * width; ++cell) {
    if (sample.cells[cell] == 0) continue;
    int64_t from = cell % width, to = cell / width;
    if (gradient) std::swap(from, to);
    for (int64_t u = 0; u < units; ++u) {
      expected[to * units + u] += sample.cells[cell] * in[from * units + u];
    }
  }
  const Type type =
      Pick({Type::kHalf, Type::kBfloat16, Type::kFloat, Type::kDouble});
  cpu::ProductJob job = {sample.encoding, width, units, type, nullptr, nullptr};
  const std::vector<char> exact = Pack(in, type), wanted = Pack(expected, type);
  for (const cpu::Target target : Targets()) {
    REQUIRE(Run(job, gradient, 3, exact, out_rows, target) == wanted, name);
  }
  REQUIRE(!gradient || RunByRows(job, 3, exact) == wanted, name);
  // With these, another order would show.
  for (double& x : in) x = std::sin(random() % 1000);
  const std::vector<char> inexact = Pack(in, type);
  const std::vector<char> alone = Run(job, gradient, 1, inexact, out_rows);
  for (const int count : {2, 8}) {
    REQUIRE(Run(job, gradient, count, inexact, out_rows) == alone, name);
  }
}

void CheckRandomCase(int number) {
  Sample sample;
  const int64_t rows = sample.encoding.rows = Pick({1, 6, 60, 60, 3000});
  for (int parts = Pick({1, 2, 3}); parts > 0; --parts) {
    const auto kind =
        Pick({Part::kIds, Part::kIds, Part::kBags, Part::kNumeric});
    const bool small = rows > 60 || kind == Part::kNumeric;
    sample.Add(kind, kind == Part::kIds ? Pick({1, 3}) : 1,
               Pick({2, 5, small ? 30 : 900}), random() % 2);
  }
  const int64_t units = Pick({1, 2, 3, 7, 16, 31, 64, 255, 256});
  for (const bool gradient : {false, true}) {
    Check(sample, units, gradient, "case " + std::to_string(number));
  }
}

// Through a product with 1, at each place in a vector.
void CheckEveryHalfIsReadExactly() {
  std::vector<uint16_t> all(1 << 16);
  for (size_t i = 0; i < all.size(); ++i) all[i] = i;
  const cpu::Entry<float> one = {0, 1};
  const int64_t bounds[] = {0, 1};
  std::vector<float> out(all.size());
  for (const cpu::Target target : Targets()) {
    cpu::SumRows<float>(target, {{&one, bounds, bounds + 1, 1},
                                 1 << 16,
                                 all.data(),
                                 Type::kHalf,
                                 out.data(),
                                 Type::kFloat});
    for (const uint16_t bits : all) {
      const float x = static_cast<float>(Half{bits});
      REQUIRE(out[bits] == x || (x != x && out[bits] != out[bits]), "a half");
    }
  }
}

// Nearly all ids are the same. The matrix's size chooses the loop.
void CheckSkewedIds(uint32_t depth, int steps_on_every_thread) {
  const int64_t rows = 1 << 17, units = 19;
  std::vector<int32_t> ids(rows);
  Cells in(rows * units), expected(depth * units);
  for (int64_t r = 0; r < rows; ++r) {
    ids[r] = r % 8 ? depth / 2 : r % 16 ? 0 : random() % depth;
    for (int64_t u = 0; u < units; ++u) {
      expected[ids[r] * units + u] += in[r * units + u] = Pick({-1, 0, 1});
    }
  }
  const Part part = {
      Part::kIds, {ids.data(), Type::kInt32, -1}, rows, {{0, depth}}};
  const cpu::Encoding encoding = {rows, depth, {part}};
  cpu::ProductJob job = {encoding, depth, units, Type::kHalf, nullptr, nullptr};
  for (const Type type : {Type::kHalf, Type::kDouble, Type::kFloat}) {
    job.type = type;
    REQUIRE(Run(job, true, 3, Pack(in, type), depth) == Pack(expected, type),
            "skewed");
  }
  for (double& x : in) x = std::sin(random() % 1000);
  std::vector<char> inexact = Pack(in, job.type), out(depth * units * 4);
  job.in = inexact.data();
  job.out = out.data();
  int scheduled = 0;
  cpu::Machine machine;
  machine.threads = {4, [&](auto) { ++scheduled; }};
  cpu::Differentiate(machine, job);
  REQUIRE(scheduled == 3 * steps_on_every_thread, "skewed ids are shared out");
  for (const int count : {1, 2, 8}) {
    REQUIRE(Run(job, true, count, inexact, depth) == out, "the same bits");
  }
}

// More rows than entries, which take one, two and three digits to sort.
void CheckListedRows(uint32_t depth, int64_t rows) {
  const int64_t units = depth > 1 << 22 ? 1 : 3;
  std::vector<int32_t> ids(rows);
  Cells in(rows * units), expected(depth * units);
  for (int64_t r = 0; r < rows; ++r) {
    ids[r] = r % 2 ? depth - 1 : random() % (depth + 9);
    for (int64_t u = 0; u < units; ++u) {
      in[r * units + u] = Pick({-1, 0, 1});
      if (ids[r] < int64_t{depth})
        expected[ids[r] * units + u] += in[r * units + u];
    }
  }
  const Part part = {
      Part::kIds, {ids.data(), Type::kInt32, -1}, rows, {{0, depth}}};
  const cpu::Encoding encoding = {rows, depth, {part}};
  const cpu::ProductJob job = {encoding,     depth,   units,
                               Type::kFloat, nullptr, nullptr};
  REQUIRE(RunByRows(job, 3, Pack(in, job.type)) == Pack(expected, job.type),
          "listed rows");
  for (double& x : in) x = std::sin(random() % 1000);
  const std::vector<char> inexact = Pack(in, job.type),
                          alone = RunByRows(job, 1, inexact);
  for (const int count : {2, 8}) {
    REQUIRE(RunByRows(job, count, inexact) == alone, "the same listed bits");
  }
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot::test;
  const int cases = 1200 / (argc > 1 ? std::stoi(argv[1]) : 1);
  for (int i = 0; i < cases; ++i) CheckRandomCase(i);
  CheckEveryHalfIsReadExactly();
  CheckSkewedIds(3, 1);      // Spreads.
  CheckSkewedIds(20000, 3);  // Counts, sorts and sums.
  CheckListedRows(4000, 3000);
  CheckListedRows(1 << 20, 300000);
  CheckListedRows((1 << 24) + 5, 70000);
  printf("product: %d cases match the reference\n", cases);
}
