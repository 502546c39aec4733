// Usage: fuzz_shap [CASES [FIRST_SEED]]
//
// Loads random files of the SHAP operator, most of them damaged. A valid file must load, and give the Shapley values of
// their definition. Any file that loads must give a row the same bits alone as in a batch.
#include <cmath>

#include "format/readers.h"
#include "instruction_sets.h"
#include "random_attributes.h"
#include "run_cases.h"
#include "shap/explainer.h"

namespace accelerator {
namespace {

constexpr int64_t kDistinct = 9;
// A damaged file may declare wider tensors, which a caller would then have to allocate.
constexpr size_t kMaxWidth = 1000;
constexpr size_t kMaxFeaturesToEnumerate = 5;

class RandomShapFile final : public RandomAttributes {
 public:
  explicit RandomShapFile(Random& random) : RandomAttributes(random) {
    const auto n_features = random.among<int64_t>({1, 3, 5, 30}), n_splits = random.among<int64_t>({2, 9, 200});
    scalars_ = {{"format_version", kFormatVersion}, {"n_columns", 4}, {"n_outputs", 3}, {"n_targets", 4}};
    for (int64_t i = 0; i < n_features; ++i) append({{"feature_targets", random.below(4)}});
    for (int64_t i = 0; i < n_splits; ++i) {
      append({{"split_columns", i * 4 / n_splits}, {"split_missing_left", random.below(2)}});
      add("split_thresholds", random.value(kDistinct));
    }
    std::vector<int64_t> widths;  // of the tree of each node
    for (int64_t i = random.below(5); i >= 0; --i) {
      widths.push_back(random.among({1, 2}));
      append({{"tree_outputs", random.below(2)}, {"tree_widths", widths.back()}});
    }
    tensors_["inner_left_shares"] = {{0}, {}};
    const size_t max_nodes = random.among({4, 30, 600});
    const int64_t leaves_in_ten = random.among({1, 4, 9});
    for (size_t i = 0; i < widths.size(); ++i) {
      const bool is_leaf = widths.size() > max_nodes || (i + 1 < widths.size() && random.below(10) < leaves_in_ten);
      append({{"node_splits", is_leaf ? 0 : 1 + random.below(n_splits)}});
      for (int64_t k = 0; is_leaf && k < widths[i]; ++k) add("leaf_values", static_cast<double>(random.below(99)) / 7);
      if (is_leaf) continue;
      append({{"inner_features", random.below(n_features)}});
      add("inner_left_shares", static_cast<double>(random.below(11)) / 10);
      widths.resize(widths.size() + 2, int64_t{widths[i]});
    }
  }

 private:
  void add(const char* name, double value) {
    tensors_[name].values.push_back(value);
    tensors_[name].shape = {length_of(tensors_[name].values)};
  }
};

// The expected value below a node, if the features with a bit in `known` are those of the row.
// NOLINTNEXTLINE(misc-no-recursion)
double expected(const shap::Forest& forest, NodeId id, size_t value, const double* row, unsigned known) {
  if (id < 0) return forest.leaf_values[~id + value];
  const shap::Node& node = forest.nodes[id];
  const Split& split = forest.splits[node.split];
  const bool goes_left = std::isnan(row[split.feature]) ? !split.missing_right : row[split.feature] <= split.threshold;
  if ((known >> node.feature) % 2 == 1) return expected(forest, goes_left ? node.left : node.right, value, row, known);
  return node.left_share * expected(forest, node.left, value, row, known) +
         (1 - node.left_share) * expected(forest, node.right, value, row, known);
}

std::vector<double> by_definition(const shap::Forest& forest, const double* row) {
  const size_t n = forest.feature_targets.size();
  const auto weight = [&](size_t others) {
    return std::tgamma(others + 1) * std::tgamma(n - others) / std::tgamma(n + 1);
  };
  std::vector<double> result(forest.n_outputs * forest.n_targets);
  for (const shap::Tree& tree : forest.trees) {
    for (unsigned known = 0; known < 1U << n; ++known) {
      const size_t count = __builtin_popcount(known);
      for (size_t value = 0; value < tree.width; ++value) {
        const double mean = expected(forest, tree.root, value, row, known);
        for (size_t i = 0; i < n; ++i)
          result[(tree.first_output + value) * forest.n_targets + forest.feature_targets[i]] +=
              mean * ((known >> i) % 2 == 1 ? weight(count - 1) : -weight(count));
      }
    }
  }
  return result;
}

template <class T>
void check(const shap::Forest& forest, Random& random, bool is_valid) {
  const size_t n_rows = 1 + random.below(shap::kBlockRows), width = forest.n_outputs * forest.n_targets;
  std::vector<double> rows(n_rows * forest.n_columns);
  for (double& x : rows) x = random.one_in(9) ? std::nan("") : random.value(kDistinct);
  const std::vector<shap::Matrix> inputs{{rows.data(), shap::Matrix::Type::kDouble, forest.n_columns}};
  const size_t row = random.below(static_cast<int64_t>(n_rows));
  const bool is_defined = is_valid && forest.feature_targets.size() <= kMaxFeaturesToEnumerate;
  const auto wanted = is_defined ? by_definition(forest, &rows[row * forest.n_columns]) : std::vector<double>();
  for (const InstructionSet& instruction_set : supported_instruction_sets()) {
    const shap::Explainer<T> explainer(forest, instruction_set.shap_kernel());
    std::vector<T> together(n_rows * width), alone(together);
    explainer.explain(inputs, 0, n_rows, together.data());
    explainer.explain(inputs, row, 1, alone.data());
    for (size_t i = row * width; i < (row + 1) * width; ++i) {
      if (together[i] != alone[i] && !(std::isnan(together[i]) && std::isnan(alone[i])))
        throw std::logic_error(std::string(instruction_set.name) + " gives a row other bits alone");
      if (is_defined && !(std::abs(alone[i] - wanted[i % width]) <= 1000 * std::numeric_limits<T>::epsilon()))
        throw std::logic_error(std::string(instruction_set.name) + " differs from the definition");
    }
  }
}

// Returns whether the file loaded.
bool run_case(uint64_t seed) {
  Random random(seed);
  RandomShapFile file(random);
  const int64_t n_faults = random.among({0, 0, 1, 1, 2, 5});
  return loads_with_faults(file, n_faults, [&] {
    const shap::Forest forest = read_shap_forest(file);
    if (std::max(forest.n_columns, forest.n_outputs * forest.n_targets) <= kMaxWidth)
      (random.one_in(2) ? check<float> : check<double>)(forest, random, n_faults == 0);
  });
}

}  // namespace
}  // namespace accelerator

int main(int argc, char** argv) { return accelerator::run_cases(argc, argv, accelerator::run_case); }
