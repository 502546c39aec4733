#include <algorithm>
#include <cmath>

#include "format/readers.h"

namespace accelerator {

SymmetricForest read_symmetric_forest(const Attributes& attributes, bool has_double_output, size_t n_ctrs) {
  require_format_version(attributes);
  Tensor leaves = present(attributes.tensor("leaf_values"), "leaf_values");
  require(leaves.shape.size() == 3 && !leaves.values.empty(), "leaf_values is not [trees, leaves, outputs]");
  require(has_double_output || !leaves.is_double, "leaf_values is double, and the output is float");
  require(std::all_of(leaves.values.begin(), leaves.values.end(), [](double value) { return std::isfinite(value); }),
          "a leaf value is infinite or NaN");
  const Tensor thresholds = present(attributes.tensor("split_thresholds"), "split_thresholds");
  const auto features = with_length(attributes.integers("split_features"), thresholds.values.size(), "split_features");

  SymmetricForest forest;
  const uint32_t n_features = read_count(attributes, "n_features", kMaxColumns) + n_ctrs;
  const uint32_t n_outputs = in_range(leaves.shape[2], 1, kMaxOutputs + 1, "the shape of leaf_values");
  forest.signature = {n_features, 0, n_outputs, thresholds.is_double, has_double_output};
  forest.n_trees = leaves.shape[0];
  forest.depth = read_count(attributes, "depth", kMaxSymmetricDepth);
  require(leaves.shape[1] == int64_t{1} << forest.depth, "the number of leaves does not match the depth");
  forest.leaf_values = std::move(leaves.values);
  for (size_t i = 0; i < features.size(); ++i) {
    require(!std::isnan(thresholds.values[i]), "a threshold is NaN");
    forest.splits.push_back({in_range(features[i], 0, n_features, "split_features"), false, thresholds.values[i]});
  }
  const auto ids = with_length(attributes.integers("tree_splits"), forest.depth * forest.n_trees, "tree_splits");
  for (size_t tree = 0; tree < forest.n_trees; ++tree) {
    for (size_t level = 0; level < forest.depth; ++level) {  // the file lists them as [depth, trees]
      forest.split_ids.push_back(in_range(ids[level * forest.n_trees + tree], 0, length_of(features), "tree_splits"));
    }
  }
  return forest;
}

}  // namespace accelerator
