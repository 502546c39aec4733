// Usage: fuzz [CASES [FIRST_SEED]]
//
// Loads random files, most of them damaged. A valid file must load. Any file that loads must give the same bits by
// every algorithm, whatever the cost model would choose. Build it with the sanitizers, which check the rest.
#include <algorithm>
#include <cstring>

#include "bitsliced/compile.h"
#include "format/readers.h"
#include "predictor.h"
#include "random_file.h"
#include "run_cases.h"
#include "traversal.h"
#include "tree_parallel.h"

namespace accelerator {
namespace {

// A damaged file may declare wider tensors, which a caller would then have to allocate.
constexpr size_t kMaxWidth = 1000;

// Fills the last columns of `features` with the CTRs, as docs/accelerator.md defines them.
template <class Input>
void look_up_ctrs(const Ctrs& ctrs, const int32_t* codes, Input* features) {
  for (size_t i = 0; i < ctrs.ctrs.size(); ++i) {
    const auto [projection, offset] = ctrs.ctrs[i];
    uint64_t key = projection;
    for (const auto [element, weight] : ctrs.projections[projection]) {
      if (element < ctrs.categories.size()) {
        key += weight * ctrs.categories[element].hash_of_code[codes[ctrs.categories[element].code_column]];
      } else if (const Split& bit = ctrs.bits[element - ctrs.categories.size()];
                 features[bit.feature] > static_cast<Input>(bit.threshold)) {
        key += weight;
      }
    }
    const auto found = std::find(ctrs.keys.begin(), ctrs.keys.end(), key);
    const size_t row = found == ctrs.keys.end() ? 0 : ctrs.key_rows[found - ctrs.keys.begin()];
    features[ctrs.n_features + i] = ctrs.bins[offset + row];
  }
}

// The inputs of an operator with CTRs, and their values in `features`.
template <class Input>
std::pair<std::vector<Input>, std::vector<int32_t>> ctr_inputs(const Ctrs& ctrs, std::vector<Input>& features,
                                                               Random& random) {
  std::vector<int64_t> n_codes(ctrs.n_code_columns, INT32_MAX);
  for (const auto& [column, hashes] : ctrs.categories) n_codes[column] = std::min(n_codes[column], length_of(hashes));
  std::vector<Input> numbers;
  std::vector<int32_t> codes;
  for (size_t first = 0; first < features.size(); first += ctrs.n_features + ctrs.ctrs.size()) {
    numbers.insert(numbers.end(), &features[first], &features[first + ctrs.n_features]);
    for (const int64_t count : n_codes) codes.push_back(static_cast<int32_t>(random.below(count)));
    look_up_ctrs(ctrs, &codes[codes.size() - n_codes.size()], &features[first]);
  }
  return {numbers, codes};
}

template <class Input, class Sum, class Trees>
void compare_algorithms(const Trees& trees, const Ctrs& ctrs, Random& random, int64_t n_distinct) {
  const Signature& signature = trees.signature;
  const size_t count = 1 + random.below(random.among<int64_t>({20, 20, kRowsPerTask, 3 * kRowsPerTask}));
  std::vector<Input> features(count * signature.n_features);
  const bool has_nan = random.one_in(2);
  for (Input& x : features)
    x = has_nan && random.one_in(9) ? std::numeric_limits<Input>::quiet_NaN()
                                    : static_cast<Input>(random.value(n_distinct));
  std::vector<int32_t> codes(count * signature.n_code_columns);
  for (int32_t& code : codes) code = static_cast<int32_t>(random.below(35) - 2);

  const auto given = ctrs.ctrs.empty() ? std::pair(features, codes) : ctr_inputs(ctrs, features, random);

  std::vector<Sum> expected;
  const auto check = [&](const std::string& name, const auto& run) {
    std::vector<Sum> outputs(count * signature.n_outputs, -1);
    run(Rows<Input, Sum>{features.data(), codes.data(), outputs.data(), count});
    if (expected.empty()) expected = outputs;
    if (std::memcmp(outputs.data(), expected.data(), outputs.size() * sizeof(Sum)) != 0) {
      throw std::logic_error(name + " differs from the traversal");
    }
  };
  constexpr bool kIsSymmetric = std::is_same_v<Trees, SymmetricForest>;
  using Reference = std::conditional_t<kIsSymmetric, SymmetricTraversal<Input, Sum>, Traversal<Input, Sum>>;
  check("the traversal", [&](const auto& rows) { Reference(trees).run(rows); });
  const Program<Input, Sum> program = compile<Input, Sum>(trees);
  for (const InstructionSet each : supported_instruction_sets()) {
    check(each.name, [&](const auto& rows) { kernel_for<Input, Sum>(each).run(program, rows); });
    check("the predictor", [&](const auto& rows) {
      auto predictor = make_predictor(trees, each);
      if (!ctrs.ctrs.empty()) predictor = with_ctrs(ctrs, std::move(predictor));
      for (size_t first = 0, size = predictor->rows_per_task(); first < count; first += size) {
        predictor->predict({given.first.data(), given.second.data(), rows.outputs}, first,
                           std::min(size, count - first));
      }
    });
  }
#ifdef __x86_64__
  if constexpr (!kIsSymmetric) {
    const auto compiled = TreeParallel<Input, Sum>::compile(trees);
    if (compiled && choose_instruction_set(nullptr).has_avx2)
      check("tree-parallel", [&](const auto& rows) { compiled->run(rows); });
  }
#endif
}

template <class Trees>
void compare_with_types(const Trees& trees, const Ctrs& ctrs, Random& random, int64_t n_distinct) {
  const auto [n_features, n_code_columns, n_outputs, has_double_input, has_double_output] = trees.signature;
  if (std::max({n_features, n_code_columns, ctrs.n_code_columns, n_outputs}) > kMaxWidth) return;
  const auto for_float =
      has_double_output ? compare_algorithms<float, double, Trees> : compare_algorithms<float, float, Trees>;
  const auto for_double =
      has_double_output ? compare_algorithms<double, double, Trees> : compare_algorithms<double, float, Trees>;
  (has_double_input ? for_double : for_float)(trees, ctrs, random, n_distinct);
}

// Returns whether the file loaded.
bool run_case(uint64_t seed) {
  Random random(seed);
  RandomFile file(random);
  const int64_t n_faults = random.among({0, 1, 1, 1, 2, 5});
  return loads_with_faults(file, n_faults, [&] {
    const Ctrs ctrs = file.has_ctrs ? read_ctrs(file) : Ctrs();
    const size_t n_ctrs = ctrs.ctrs.size();
    if (file.form == Form::kSymmetric) {
      compare_with_types(read_symmetric_forest(file, file.has_double_output, n_ctrs), ctrs, random, file.n_distinct);
    } else {
      const Forest forest = read_forest(file, file.form, file.has_sets, file.has_double_output, n_ctrs);
      compare_with_types(forest, ctrs, random, file.n_distinct);
    }
  });
}

}  // namespace
}  // namespace accelerator

int main(int argc, char** argv) { return accelerator::run_cases(argc, argv, accelerator::run_case); }
