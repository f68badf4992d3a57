#include "tests/native/cases.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <vector>

namespace tf_onehot::test {
namespace {

using Bytes = std::vector<char>;

constexpr int kIdTypes = int(Type::kComplex64),
              kValueTypes = int(Type::kComplex128) + 1;
constexpr int kSentinelBytes = 64;
constexpr char kPoison = 0x5a;

template <typename T>
void Append(Bytes& bytes, T value) {
  const char* first = reinterpret_cast<const char*>(&value);
  bytes.insert(bytes.end(), first, first + sizeof(value));
}

// Appends a number that `type` holds exactly. Shares no code with the loops.
void AppendAs(Bytes& bytes, Type type, double x) {
  int exponent;
  const double fraction = std::frexp(std::fabs(x), &exponent);
  const auto pack = [&](int bias, int bits) {
    const int rest =
        ((exponent + bias - 2) << bits) + int(fraction * (2 << bits));
    Append<uint16_t>(bytes, (x < 0) << 15 | (x == 0 ? 0 : rest));
  };
  const size_t end = bytes.size() + SizeOf(type);
  if (type == Type::kHalf) {
    pack(15, 10);
  } else if (type == Type::kBfloat16) {
    pack(127, 7);
  } else if (type == Type::kFloat || type == Type::kComplex64) {
    Append<float>(bytes, x);
  } else if (type == Type::kDouble || type == Type::kComplex128) {
    Append(bytes, x);
  } else {
    Append<int64_t>(bytes, type == Type::kBool ? x != 0 : x);
  }
  bytes.resize(end);
}

// Every whole number up to this one is an id of that type.
int64_t LargestId(Type type) {
  static const std::map<Type, int64_t> narrow = {
      {Type::kBool, 1},       {Type::kInt8, 127},     {Type::kUint8, 255},
      {Type::kInt16, 32767},  {Type::kUint16, 65535}, {Type::kHalf, 2048},
      {Type::kBfloat16, 256}, {Type::kFloat, 1 << 24}};
  return narrow.count(type) ? narrow.at(type) : INT32_MAX;
}

// One job: its random inputs, its memory, and the bytes that it should write.
class Trial {
 public:
  Trial(Runner& runner, int number, std::string shape)
      : runner_(runner),
        random_(number),
        name_("case " + std::to_string(number) + ", " + shape) {}

  ~Trial() {
    for (char* data : allocated_) runner_.Free(data);
  }

  int64_t Below(int64_t limit) { return random_() % limit; }

  template <typename T>
  const T* Upload(const std::vector<T>& values) {
    char* data =
        allocated_.emplace_back(runner_.Allocate(values.size() * sizeof(T)));
    runner_.Copy(data, values.data(), values.size() * sizeof(T));
    return reinterpret_cast<const T*>(data);
  }

  // Ids around [0, depth], some bad. `classes` gets each one's class, or -1.
  Ids DrawIds(int64_t count, int64_t depth, std::vector<int64_t>& classes) {
    const Type type =
        Below(3) == 0 || depth > 1 << 20 ? Type::kInt32 : Type(Below(kIdTypes));
    const int32_t ignored = Below(3) == 0 ? Below(depth) : -1;
    const bool is_signed = type == Type::kInt8 || type == Type::kInt16 ||
                           type == Type::kInt32 || type >= Type::kHalf;
    Bytes bytes;
    for (int64_t i = 0; i < count; ++i) {
      int64_t cls = Below(std::min(depth, LargestId(type)) + 1);
      double id = cls;
      if (Below(8) == 0 && (is_signed || SizeOf(type) == 8)) {
        id = type >= Type::kHalf && Below(2) ? 1.5
             : is_signed || Below(2)         ? -1.0 - Below(100)
                                             : 0x1p32 + cls;
        cls = -1;
      }
      AppendAs(bytes, type, id);
      classes.push_back(cls == ignored ? -1 : cls);
    }
    return {Upload(bytes), type, ignored};
  }

  // A poisoned output, often misaligned, expected to become all `off`.
  void* Output(int64_t elements, const Bytes& off) {
    size_ = off.size();
    lead_ = kSentinelBytes + (Below(2) ? Below(8) * size_ : 0);
    expected_.assign(lead_ + elements * size_ + kSentinelBytes, kPoison);
    output_ = const_cast<char*>(Upload(expected_));
    char* const first = &expected_[lead_];
    memcpy(first, off.data(), size_);
    for (int64_t done = 1; done < elements; done *= 2) {
      memcpy(first + done * size_, first,
             std::min(done, elements - done) * size_);
    }
    return output_ + lead_;
  }

  void Expect(int64_t element, const Bytes& value) {
    memcpy(&expected_[lead_ + element * size_], value.data(), size_);
  }

  template <typename Job>
  void Check(const Job& job) {
    runner_.Run(job);
    Bytes actual(expected_.size());
    runner_.Copy(actual.data(), output_, actual.size());
    REQUIRE(memcmp(actual.data(), expected_.data(), actual.size()) == 0, name_);
  }

 private:
  Runner& runner_;
  std::mt19937_64 random_;
  const std::string name_;
  std::vector<char*> allocated_;
  Bytes expected_;
  char* output_ = nullptr;
  int64_t size_ = 0, lead_ = 0;
};

Bytes Number(Type type, double x) {
  Bytes bytes;
  AppendAs(bytes, type, x);
  return bytes;
}

std::string Describe(const char* op, std::initializer_list<int64_t> sizes) {
  std::string text = op;
  for (const int64_t size : sizes) text += " " + std::to_string(size);
  return text;
}

void CheckOneHot(Runner& runner, int number, int64_t prefix, int64_t depth,
                 int64_t suffix, int size) {
  Trial trial(runner, number,
              Describe("one_hot", {prefix, depth, suffix, size}));
  // Off is zero, -0.0 (not a byte fill), one byte repeated, or any bytes.
  Bytes on(size), off(size);
  const int kind = trial.Below(4);
  for (int i = 0; i < size; ++i) {
    on[i] = 1 + trial.Below(64);
    off[i] = kind == 3 ? 128 + trial.Below(128) : kind == 2 ? 0xee : 0;
  }
  if (kind == 1) off.back() = char(0x80);
  std::vector<int64_t> classes;
  const OneHotJob job = {trial.DrawIds(prefix * suffix, depth, classes),
                         prefix,
                         depth,
                         suffix,
                         size,
                         trial.Upload(on),
                         trial.Upload(off),
                         trial.Output(prefix * depth * suffix, off)};
  for (int64_t i = 0; i < prefix * suffix; ++i) {
    if (classes[i] < 0 || classes[i] >= depth) continue;
    trial.Expect((i / suffix * depth + classes[i]) * suffix + i % suffix, on);
  }
  trial.Check(job);
}

void CheckColumns(Runner& runner, int number, int64_t rows,
                  const std::vector<int64_t>& depths, Type type) {
  const int64_t columns = depths.size();
  std::vector<int64_t> starts(columns + 1), classes;
  std::partial_sum(depths.begin(), depths.end(), starts.begin() + 1);
  const int64_t width = starts.back();
  Trial trial(runner, number, Describe("columns", {rows, columns, width}));
  const ColumnsJob job = {
      trial.DrawIds(rows * columns, CeilDiv(width, columns), classes),
      rows,
      columns,
      trial.Upload(starts),
      width,
      type,
      trial.Output(rows * width, Number(type, 0))};
  const Bytes one = Number(type, 1);
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (classes[i] < 0 || classes[i] >= depths[i % columns]) continue;
    trial.Expect(i / columns * width + starts[i % columns] + classes[i], one);
  }
  trial.Check(job);
}

enum Bags { kMarks, kCounts, kWeights };

void CheckMultiHot(Runner& runner, int number, int64_t rows, int64_t bag,
                   int64_t depth, Bags mode, bool ragged, Type type) {
  Trial trial(runner, number,
              Describe("multi_hot", {rows, bag, depth, mode, ragged}));
  std::vector<int64_t> splits = {0}, classes;
  for (int64_t r = 0; r < rows; ++r) {
    splits.push_back(splits.back() + (ragged ? trial.Below(2 * bag + 1) : bag));
  }
  const Ids ids = trial.DrawIds(splits.back(), depth, classes);
  const Type weight_type = Type(int(Type::kHalf) + trial.Below(4));
  Bytes weights;
  std::map<int64_t, double> sums;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t i = splits[r]; i < splits[r + 1]; ++i) {
      const double weight = mode == kWeights ? trial.Below(3) : 1;
      AppendAs(weights, weight_type, weight);
      if (classes[i] >= 0 && classes[i] < depth)
        sums[r * depth + classes[i]] += weight;
    }
  }
  // Rounding is tested from Python, against NumPy.
  if (bag > 100 && (type == Type::kHalf || type == Type::kBfloat16)) {
    type = Type::kUint16;
  }
  const MultiHotJob job = {ids,
                           splits.back(),
                           rows,
                           depth,
                           ragged ? trial.Upload(splits) : nullptr,
                           mode != kMarks,
                           mode == kWeights ? trial.Upload(weights) : nullptr,
                           weight_type,
                           type,
                           trial.Output(rows * depth, Number(type, 0))};
  const double most = mode == kMarks         ? 1
                      : type == Type::kInt8  ? 127
                      : type == Type::kUint8 ? 255
                                             : INFINITY;
  for (const auto& [element, sum] : sums) {
    trial.Expect(element, Number(type, std::min(sum, most)));
  }
  trial.Check(job);
}

}  // namespace

void CheckCases(Runner& runner, const char* name, int stride) {
  int number = 0, checked = 0;
  std::map<std::string, int> kinds;
  // By hash: every nth case would fall in step with the loops below.
  const auto is_due = [&](const std::string& kind) {
    const bool due = std::mt19937(++number)() % stride == 0;
    kinds[kind] += due;
    checked += due;
    return due;
  };

  // Lengths around each vector width, tile and switch between loops. Each shape
  // runs with one block, a few, and enough for shuffles and for two threads.
  for (const int size : {1, 2, 4, 8, 16}) {
    for (const int64_t depth :
         {1,  2,  3,  4,   5,   7,   8,   9,   15,  16,  17,   31,
          32, 33, 48, 127, 128, 129, 255, 256, 767, 768, 2047, 8193}) {
      for (const int64_t suffix : {1, 2, 3, 7, 8, 15, 16, 17, 32, 33, 191, 192,
                                   512, 513, 8192, 8193}) {
        const int64_t block = depth * suffix * size;
        if (block > 2 << 20) continue;
        const int64_t many = std::min<int64_t>(4100, (3 << 19) / block);
        for (const int64_t prefix : {int64_t{1}, int64_t{3}, many | 1}) {
          if (prefix > 1 && block > 1 << 18) continue;
          if (is_due(Describe("one_hot", {prefix > 1, suffix > 1})))
            CheckOneHot(runner, number, prefix, depth, suffix, size);
        }
      }
    }
    for (int64_t prefix = 1; prefix < 70; ++prefix) {
      if (is_due("short"))
        CheckOneHot(runner, number, prefix + 1020, 4, 1, size);
      if (is_due("short")) CheckOneHot(runner, number, prefix, 3, 1, size);
    }
  }

  std::vector<int64_t> mostly_empty(20000);
  mostly_empty[7] = mostly_empty[19000] = 3;
  // Its first two columns share a cache line, and have ids 64 apart.
  std::vector<int64_t> far_apart(66);
  far_apart[0] = far_apart[64] = 16;
  far_apart[65] = 64;
  const std::vector<std::vector<int64_t>> tables = {
      {1},
      {2, 3},
      {0, 4, 0, 0, 1, 0},
      {2, 3, 5, 7, 12, 4, 24, 7},
      {254, 2},
      {256, 2, 2, 2, 2},
      {12, 20, 16, 3, 105, 4043},
      {9000, 1, 9001},
      std::vector<int64_t>(300, 1),
      std::vector<int64_t>(64, 2),
      far_apart,
      mostly_empty};
  for (int type = 0; type < kValueTypes; ++type) {
    for (const auto& depths : tables) {
      const int64_t width = std::accumulate(depths.begin(), depths.end(), 0);
      const int64_t many =
          std::min<int64_t>(4100, 200000 / (width + depths.size()));
      for (const int64_t rows : {int64_t{1}, many | 1}) {
        if (is_due(Describe("columns", {rows > 1})))
          CheckColumns(runner, number, rows, depths, Type(type));
      }
    }
  }

  for (const int64_t depth : {1, 3, 64, 513, 2049, 8192, 8193, 100003}) {
    for (const int64_t bag : {0, 1, 5, 100, 1025, 5000}) {
      for (const int64_t rows :
           {int64_t{1}, 3 + 100000 / (depth + 4 * bag + 20)}) {
        for (const Bags mode : {kMarks, kCounts, kWeights}) {
          for (const bool ragged : {false, true}) {
            const Type type =
                number % 5 ? Type(number / 5 % kValueTypes) : Type::kFloat;
            if (is_due(Describe("multi_hot", {mode, ragged}))) {
              CheckMultiHot(runner, number, rows, bag, depth, mode, ragged,
                            type);
            }
          }
        }
      }
    }
  }
  for (const auto& [kind, count] : kinds) {
    REQUIRE(count > 0, "the sample has no " + kind);
  }
  printf("%s: %d cases match the reference\n", name, checked);
}

void CheckHugeCases(Runner& runner, const char* name) {
  CheckOneHot(runner, 1, 2150003, 1001, 1, 1);
  CheckOneHot(runner, 2, 17000003, 127, 1, 1);
  CheckOneHot(runner, 3, 1, 500, 4300800, 1);
  CheckOneHot(runner, 4, 1, (1 << 30) + 5000000, 2, 1);
  CheckColumns(runner, 5, 2150003, {500, 1, 500}, Type::kUint8);
  CheckMultiHot(runner, 6, 43003, 5, 50021, kMarks, false, Type::kUint8);
  CheckMultiHot(runner, 7, 430003, 2, 5003, kCounts, true, Type::kUint8);
  printf("%s: 7 cases past 2^31 elements match the reference\n", name);
}

}  // namespace tf_onehot::test
