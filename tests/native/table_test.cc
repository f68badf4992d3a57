// The table's kernel, against plain maps and searches, and on damaged layouts.
#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <thread>

#include "cc/table/calendar.h"
#include "cc/table/encode_table.h"
#include "cc/table/vocabulary.h"
#include "tests/native/cases.h"

namespace tf_onehot::test {
namespace {

using cpu::StepHeader, cpu::TableColumn;

std::mt19937_64 random_bits;

int64_t Below(int64_t limit) { return random_bits() % limit; }

// Many keys share the half that a slot holds, so their bytes must be compared.
uint64_t Fingerprint(const char* text, size_t size) {
  const uint64_t hash = std::hash<std::string_view>()({text, size});
  return hash % 8 << 61 | hash % 3;
}

void ReadText(const void* column, int64_t first, int count,
              std::string_view* cells) {
  const auto* text = static_cast<const std::vector<char>*>(column) + first;
  for (int i = 0; i < count; ++i) cells[i] = {text[i].data(), text[i].size()};
}

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  return {bytes, bytes + values.size() * sizeof(T)};
}

// Words of every size up to 20 that differ in one byte, wherever that lies.
std::string Word(int64_t number) {
  std::string word(number % 21, '\0');
  if (!word.empty()) word[number / 21 % word.size()] = 1 + number / 420;
  return word;
}

// A table with a step of each kind, and a batch for it.
struct Table {
  void Add(StepHeader header, std::string list = "", std::string entries = "") {
    std::string bytes = BytesOf(std::vector{header});
    for (const std::string& array : {list, entries, std::string("'x'")}) {
      bytes += BytesOf(std::vector{array.size()}) + array;
      bytes.resize((bytes.size() + 7) / 8 * 8);
    }
    for (size_t i = 0; i < bytes.size(); i += 8)
      layout.push_back(cpu::LoadBytes<int64_t>(&bytes[i]));
  }

  void AddVocabulary(StepHeader header, const std::map<std::string, int>& ids,
                     bool is_text) {
    header.size = header.homes = ids.size();
    std::vector<uint64_t> slots(ids.size());
    std::string entries;
    for (const auto& [key, id] : ids) {
      const uint64_t hash =
          is_text ? Fingerprint(key.data(), key.size())
                  : cpu::HashOfNumber(cpu::LoadBytes<int64_t>(key.data()));
      size_t slot = cpu::HomeOf(hash, header.homes);
      while (slot < slots.size() && slots[slot]) ++slot;
      slots.resize(std::max(slots.size(), slot + 1));
      slots[slot] = hash << 32 | (entries.size() + 1);
      entries += BytesOf(std::vector<int>{id, int(key.size())}) + key;
    }
    Add(header, BytesOf(slots), entries);
  }

  explicit Table(int64_t rows) : rows(rows) {
    for (int i = Below(40); i > 0; --i) {
      if (const std::string word = Word(Below(500)); !word.empty())
        words.emplace(word, words.size());
    }
    for (int64_t month = 1; month <= 12; month += 1 + Below(2))
      months.emplace(BytesOf(std::vector{month}), months.size());
    for (int i = Below(9); i > 0; --i) edges.push_back(edges.size());
    const auto cell = [] {
      const std::string word = Word(Below(500));
      return std::vector<char>(word.begin(), word.end());
    };
    for (int64_t row = 0; row < rows; ++row) {
      text.push_back(cell());
      const int64_t limits[] = {INT64_MIN, INT64_MAX, INT64_MIN + 1};
      seconds.push_back(Below(9) ? Below(1e10) - int64_t(5e9)
                                 : limits[Below(3)]);
      values.push_back(Below(9) ? Below(24) / 2.f - 2 : NAN);
      for (int i = Below(50) ? Below(3) : 300; i > 0; --i)
        tags.push_back(cell());
      splits.push_back(tags.size());
    }
    const int64_t bins = edges.size() + 1;
    AddVocabulary({StepHeader::kCategory, 0, 0, 0, 0, 0, -1, 0, 0}, words,
                  true);
    AddVocabulary({StepHeader::kCategory, 1, 0, 0, 0, 2, 0, 1, 0}, months,
                  false);
    Add({StepHeader::kBins, 2, 0, bins, 0, 0, -1, 0, 0}, BytesOf(edges));
    Add({StepHeader::kHashed, 1, 0, 7, 0, 0, -1, 0, 0});
    AddVocabulary({StepHeader::kTags, 3, 1, 0, 0, 0, -1, 0, 0}, words, true);
    Add({StepHeader::kCross, 0, 0, 400, 0, 0, -1, 0, 0},
        BytesOf(std::vector<int64_t>{0, 2}));
    Add({StepHeader::kNumber, 0, 2, 0, 0, 0, -1, 0, 1});
  }

  // Returns whether the layout was taken. Each array is exactly its size.
  bool Encode(bool strict, int thread_count) {
    const std::vector<int64_t> exact = layout;
    const TableColumn floats = {TableColumn::kFloat, values.data(), {rows}};
    const std::vector<TableColumn> numbers = {floats};
    const std::vector<TableColumn> columns = {
        {TableColumn::kText, text.data(), {rows}},
        {TableColumn::kInt64, seconds.data(), {rows}},
        floats,
        {TableColumn::kText, tags.data(), {int64_t(tags.size())}},
        {TableColumn::kInt64, splits.data(), {rows + 1}}};
    cpu::TablePlan plan;
    if (cpu::ReadLayout(exact.data(), exact.size(), columns, numbers, &plan) !=
        "")
      return false;
    ids = std::vector<int64_t>(plan.rows * plan.ids);
    tag_ids = std::vector<int64_t>(plan.tags);
    scaled = std::vector<double>(plan.rows * plan.numbers);
    const cpu::NumberScale scale = {1, 0.5, 0.25, 100, 3};
    std::vector<std::thread> helpers;
    const auto fault = cpu::EncodeTable(
        {thread_count, [&](auto task) { helpers.emplace_back(task); }},
        {&plan, &scale, strict, ReadText, Fingerprint, ids.data(),
         tag_ids.data(), scaled.data(), true});
    for (std::thread& helper : helpers) helper.join();
    fault_row = fault ? fault->row : -1;
    return true;
  }

  int64_t IdOf(const std::vector<char>& cell) const {
    const auto found = words.find({cell.begin(), cell.end()});
    return cell.empty() ? -2 : found == words.end() ? -1 : found->second;
  }

  const int64_t rows;
  std::map<std::string, int> words, months;
  std::vector<double> edges, scaled;
  std::vector<std::vector<char>> text, tags;
  std::vector<int64_t> layout, seconds, splits = {0}, ids, tag_ids;
  std::vector<float> values;
  int64_t fault_row = -1;
};

int64_t MonthId(const Table& table, int64_t seconds) {
  tm parts;
  const time_t time = seconds;
  const int64_t month = gmtime_r(&time, &parts) ? parts.tm_mon + 1 : -1;
  const auto found = table.months.find(BytesOf(std::vector{month}));
  // The first is dropped, and takes the unseen.
  return found == table.months.end() || !found->second ? -2 : found->second - 1;
}

void CheckResults(int64_t rows) {
  Table table(rows);
  const std::string name = std::to_string(rows) + " rows";
  REQUIRE(table.Encode(false, 3) && table.fault_row == -1, name);
  int64_t first_unseen = -1;
  for (int64_t row = rows - 1; row >= 0; --row) {
    const float x = table.values[row];
    const int64_t word = table.IdOf(table.text[row]), key = table.seconds[row];
    const int64_t bin = std::count_if(table.edges.begin(), table.edges.end(),
                                      [x](double edge) { return x >= edge; });
    const std::string digits = std::to_string(key);
    const int64_t bucket = Fingerprint(digits.data(), digits.size()) % 7;
    const int64_t crossed = word * int64_t(table.edges.size() + 1) + bin;
    const int64_t expected[] = {word, MonthId(table, key),
                                std::isnan(x) ? -2 : bin,
                                key == INT64_MIN ? -2 : bucket,
                                word < 0 || std::isnan(x) ? -2 : crossed};
    REQUIRE(std::equal(expected, expected + 5, &table.ids[row * 5]), name);
    const double number = std::isnan(x) ? 0 : std::min((x - 1) / 2 + .25, 3.);
    REQUIRE(table.scaled[2 * row] == number, name);
    REQUIRE(table.scaled[2 * row + 1] == std::isnan(x), name);
    if (word == -1) first_unseen = row;
  }
  for (size_t i = 0; i < table.tags.size(); ++i)
    REQUIRE(table.tag_ids[i] == table.IdOf(table.tags[i]), name);
  table.Encode(true, 3);
  REQUIRE(first_unseen < 0 || table.fault_row == first_unseen, name);
}

// Only the sanitizers judge what is read and written. Returns how many of the
// layouts were taken.
int64_t Fuzz(int count) {
  Table table(Below(6));
  const std::vector<int64_t> sound = table.layout;
  int64_t taken = 0;
  for (int i = 0; i < count; ++i) {
    std::vector<int64_t>& layout = table.layout = sound;
    for (int changes = 1 + Below(3); changes > 0; --changes) {
      int64_t& x = layout[Below(layout.size())];
      const int64_t others[] = {Below(9) - 2,
                                INT64_MIN,
                                INT64_MAX,
                                INT32_MAX,
                                x ^ int64_t(uint64_t{1} << Below(64)),
                                sound[Below(sound.size())]};
      x = others[Below(6)];
    }
    if (!Below(8)) layout.resize(Below(layout.size()));
    taken += table.Encode(Below(2), 1);
  }
  return taken;
}

}  // namespace
}  // namespace tf_onehot::test

int main(int argc, char** argv) {
  using namespace tf_onehot::test;
  const int stride = argc > 1 ? atoi(argv[1]) : 1;
  for (const int64_t rows : {0, 1, 127, 128, 129, 4096, 4097, 9000})
    CheckResults(rows);
  int64_t taken = 0, tried = 0;
  for (int i = 0; i < 2000; i += stride, tried += 1000) {
    CheckResults(Below(300));
    taken += Fuzz(1000);
  }
  REQUIRE(taken > tried / 10 && taken < tried * 9 / 10, "the fuzzer's reach");
  printf("Tables match the reference, and %ld of %ld damaged layouts ran\n",
         long(taken), long(tried));
}
