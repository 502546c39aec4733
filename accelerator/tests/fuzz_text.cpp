// Usage: fuzz_text [CASES [FIRST_SEED]]
//
// Loads random programs of text steps, most of them damaged, and runs them on random bytes. A valid program must load.
// Any that runs must give the same bits for the whole batch as row by row, and with and without AVX2. Build it with the
// sanitizers, which check the rest.
#include <cmath>

#include "instruction_sets.h"
#include "onnxruntime/api.h"
#include "random_file.h"
#include "run_cases.h"
#include "text/program.h"

namespace accelerator::text {
namespace {

// Also such as are not valid UTF-8.
std::string random_text(Random& random, int64_t most) {
  std::string text;
  for (int64_t count = random.below(most + 1); count > 0; --count) {
    text += random.among<Text>({"a", "b", "Z", "1", "90", ".", "e", "-", "+", ":", " ", "inf", Text("\0", 1),
                                "\xCE\xA3", "\xF0\x9F\x98\x80", "\x80", "\xE2"});
  }
  return text;
}

// The letters name the parameters of a step; see `add_parameter`. The other steps have none.
std::string_view parameters_of(const std::string& step) {
  static const std::map<std::string, std::string_view> letters{
      {"input_integer", "10"}, {"input_real", "20"},   {"input_text", "00"},   {"constant_integer", "i"},
      {"constant_real", "i"},  {"constant_text", "t"}, {"take_integer", "I"},  {"take_real", "I"},
      {"take_text", "T"},      {"find_integer", "I"},  {"find_text", "T"},     {"quotient", "1"},
      {"case", "mmI1aa"},      {"slice", "ii"},        {"strip_left", "a"},    {"strip_right", "a"},
      {"part", "sii"},         {"count_parts", "si"},  {"replace", "sit"},     {"next_field", "s"},
      {"full_match", "a"},     {"match", "ai"},        {"count_matches", "a"}, {"replace_matches", "at"}};
  const auto found = letters.find(step);
  return found == letters.end() ? "" : found->second;
}

class RandomProgram final : public Attributes {
 public:
  explicit RandomProgram(Random& random) : random_(random) {
    for (const char* name : {"input_integer", "input_real", "input_text"}) add_step(name);
    for (int64_t count = random.below(8); count > 0; --count) {
      add_step(std::next(all_steps().begin(), random.below(static_cast<int64_t>(all_steps().size())))->first);
    }
    for (size_t i = 0; i < types.size(); ++i) {
      lists_["results"].push_back(static_cast<int64_t>(i));
      lists_["output_widths"].push_back(random.below(2));
    }
  }

  void damage() {
    if (random_.one_in(5)) {
      std::string& bytes = strings_[random_.among({"steps", "texts"})];
      bytes.erase(random_.below(static_cast<int64_t>(bytes.size()) + 1), random_.below(12));
      return;
    }
    auto& list = lists_[random_.among({"parameters", "parameters", "parameters", "results", "output_widths"})];
    if (list.empty()) return;
    const auto place = list.begin() + random_.below(length_of(list));
    *place = random_integer();
    if (random_.one_in(4)) list.erase(place);
  }

  [[nodiscard]] std::optional<int64_t> integer(const char* /*name*/) const override { return 1; }
  [[nodiscard]] std::vector<int64_t> integers(const char* name) const override { return lists_.at(name); }
  [[nodiscard]] std::vector<float> floats(const char* /*name*/) const override { return {}; }
  [[nodiscard]] std::optional<Tensor> tensor(const char* /*name*/) const override { return {}; }
  [[nodiscard]] std::string bytes(const char* name) const override { return strings_.at(name); }

  int64_t random_integer() {
    return random_.one_in(5) ? random_.among<int64_t>({1 << 16, 1LL << 32, INT64_MAX, INT64_MIN})
                             : random_.below(9) - 3;
  }

  std::vector<Type> types;

 private:
  // The step itself tells its types, once it has read its own parameters.
  void add_step(const std::string& name) {
    const auto before = std::exchange(lists_["parameters"], {});
    const auto texts_before = std::exchange(strings_["texts"], {});
    for (const char letter : parameters_of(name)) add_parameter(letter);
    Parameters own(*this);
    const auto load = all_steps().at(name);
    const Step step = load(own);
    lists_["parameters"].insert(lists_["parameters"].begin(), before.begin(), before.end());
    strings_["texts"].insert(0, texts_before);
    for (const Type type : step.operands) {
      int64_t operand = random_.below(length_of(types));
      while (types[operand] != type) operand = random_.below(length_of(types));
      add(operand);
    }
    strings_["steps"] += (types.empty() ? "" : " ") + name;
    types.push_back(step.result);
  }

  // An integer, a text, a separator, lists of integers and of texts, a map of letters, an automaton, or that digit.
  void add_parameter(char letter) {
    const int64_t length = random_.below(5);
    const auto integer = [&] { add(random_integer()); };
    const auto text = [&] { add_text((letter == 's' ? "-" : "") + random_text(random_, 2)); };
    if (letter == 'i') integer();
    if (letter == 't' || letter == 's') text();
    if (letter == 'I') add_list(length, integer);
    if (letter == 'm') add_list(length, [&] { add(random_.among({0x61, 0x5A, 0x3A3})); });
    if (letter == 'm' || letter == 'T') add_list(length, text);
    if (letter == 'a') add_automaton(length);
    if (letter >= '0' && letter <= '9') add(letter - '0');
  }

  void add_automaton(int64_t n_cuts) {
    const int64_t n_states = 3 + random_.below(4), n_classes = 1 + random_.below(3);
    int64_t cut = 0;
    add_list(n_cuts, [&] { add(cut += random_.below(90)); });
    add_list(n_cuts + 1, [&] { add(random_.below(n_classes)); });
    add_list(n_states, [&] { add(random_.below(4)); });
    add_list(n_states * n_classes, [&] { add(random_.below(n_states)); });
    add(random_.below(n_states));
  }

  template <class Add>
  void add_list(int64_t length, const Add& add_entry) {
    add(length);
    for (int64_t i = 0; i < length; ++i) add_entry();
  }

  void add_text(const std::string& text) {
    add(static_cast<int64_t>(text.size()));
    strings_["texts"] += text;
  }

  void add(int64_t value) { lists_["parameters"].push_back(value); }

  Random& random_;
  std::map<std::string, std::vector<int64_t>> lists_;
  std::map<std::string, std::string> strings_;
};

// Each output as text. Which NaN an operation gives depends on the order of its operands, and so on the compiler.
std::vector<std::string> outputs_of(const Program& program, const std::vector<Type>& types,
                                    const std::vector<Matrix>& inputs, size_t n_rows, size_t rows_per_run) {
  std::vector<std::string> texts(types.size() * n_rows);
  std::vector<int64_t> integers(texts.size());
  std::vector<double> reals(texts.size());
  std::vector<Matrix> outputs;
  for (size_t i = 0; i < types.size(); ++i) {
    const std::array<Matrix, 3> by_type{{{ort::kInt64, &integers[i * n_rows], 1},
                                         {ort::kDouble, &reals[i * n_rows], 1},
                                         {ort::kString, &texts[i * n_rows], 1}}};
    outputs.push_back(by_type.at(static_cast<size_t>(types[i])));
  }
  for (size_t first = 0; first < n_rows; first += rows_per_run) program.run(inputs, outputs, first, rows_per_run);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (!std::isnan(reals[i])) texts[i].append(reinterpret_cast<const char*>(&reals[i]), sizeof(double));
    texts[i] += std::to_string(integers[i]);
  }
  return texts;
}

// Returns whether the program ran.
bool run_case(uint64_t seed) {
  Random random(seed);
  RandomProgram file(random);
  const int64_t n_faults = random.among({0, 0, 1, 1, 2, 5});
  for (int64_t i = 0; i < n_faults; ++i) file.damage();

  const size_t n_rows = 1 + random.below(random.one_in(9) ? 300 : 4);
  std::vector<std::vector<char>> bytes;  // each is allocated alone, so that the sanitizer sees a read beyond its end
  std::vector<Text> texts;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  for (size_t i = 0; i < n_rows; ++i) {
    const std::string text = random_text(random, random.one_in(20) ? 200 : 6);
    texts.emplace_back(bytes.emplace_back(text.begin(), text.end()).data(), text.size());
    integers.push_back(file.random_integer());
    reals.push_back(random.value(40));
  }
  const std::vector<Matrix> inputs{
      {ort::kString, texts.data(), 1}, {ort::kInt64, integers.data(), 1}, {ort::kDouble, reals.data(), 1}};

  std::vector<std::string> whole, by_row;
  try {
    const Program fastest(file, choose_instruction_set(nullptr).has_avx2), portable(file, false);
    const auto& widths = fastest.output_widths();
    if (widths.size() != file.types.size() || *std::max_element(widths.begin(), widths.end()) > 1) return false;
    whole = outputs_of(fastest, file.types, inputs, n_rows, n_rows);
    by_row = outputs_of(portable, file.types, inputs, n_rows, 1);
  } catch (const FormatError&) {
    if (n_faults == 0) throw;
    return false;
  } catch (const std::logic_error&) {  // a row has no number, or an index beyond its table
    return false;
  }
  if (whole != by_row) throw std::runtime_error("a batch differs from its rows");
  return true;
}

}  // namespace
}  // namespace accelerator::text

int main(int argc, char** argv) {
  return accelerator::run_cases(argc, argv, accelerator::text::run_case, "programs were refused or failed for a row",
                                "ran, alike in any batch");
}
