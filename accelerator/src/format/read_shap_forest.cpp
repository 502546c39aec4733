// Reads the trees of the SHAP operator. As in a compact forest they are listed breadth first: the roots come first, and
// the children of inner node `k` are the nodes `n_trees + 2 * k` and the next.
#include <cmath>
#include <limits>

#include "format/readers.h"

namespace accelerator {
namespace {

constexpr int64_t kMaxEntries = std::numeric_limits<int32_t>::max() / 2;

std::vector<double> read_numbers(const Attributes& attributes, const char* name) {
  return present(attributes.tensor(name), name).values;
}

void read_splits(const Attributes& attributes, shap::Forest& forest) {
  const auto thresholds = read_numbers(attributes, "split_thresholds");
  const auto columns = with_length(attributes.integers("split_columns"), thresholds.size(), "split_columns");
  const auto missing_left =
      with_length(attributes.integers("split_missing_left"), columns.size(), "split_missing_left");
  for (size_t i = 0; i < columns.size(); ++i) {
    require(!std::isnan(thresholds[i]), "a threshold is NaN");
    const int64_t lowest = i == 0 ? 0 : columns[i - 1];
    forest.splits.push_back({in_range(columns[i], lowest, static_cast<int64_t>(forest.n_columns), "split_columns"),
                             in_range(missing_left[i], 0, 2, "split_missing_left") == 0, thresholds[i]});
  }
}

void read_trees(const Attributes& attributes, shap::Forest& forest) {
  const auto outputs = attributes.integers("tree_outputs");
  const auto widths = with_length(attributes.integers("tree_widths"), outputs.size(), "tree_widths");
  const auto n_outputs = static_cast<int64_t>(forest.n_outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const uint32_t first = in_range(outputs[i], 0, n_outputs, "tree_outputs");
    forest.trees.push_back({0, first, in_range(widths[i], 1, n_outputs - first + 1, "tree_widths")});
  }
}

void read_nodes(const Attributes& attributes, shap::Forest& forest) {
  const auto shares = read_numbers(attributes, "inner_left_shares");
  const auto features = with_length(attributes.integers("inner_features"), shares.size(), "inner_features");
  const size_t n_trees = forest.trees.size();
  const auto splits = with_length(attributes.integers("node_splits"), n_trees + 2 * shares.size(), "node_splits");
  in_range(length_of(splits), 1, kMaxEntries, "the length of node_splits");
  forest.nodes.reserve(shares.size());  // which keeps the references below valid
  std::vector<uint32_t> widths;         // of the tree of each inner node
  size_t n_values = 0;
  for (size_t i = 0; i < splits.size(); ++i) {
    const size_t k = forest.nodes.size(), parent = (i - n_trees) / 2;
    const bool is_root = i < n_trees;
    require(is_root || parent < k, "a node cannot be reached from the root of its tree");
    const auto side = (i - n_trees) % 2 == 0 ? &shap::Node::left : &shap::Node::right;
    NodeId& id = is_root ? forest.trees[i].root : forest.nodes[parent].*side;
    const uint32_t width = is_root ? forest.trees[i].width : widths[parent];
    if (in_range(splits[i], 0, length_of(forest.splits) + 1, "node_splits") == 0) {
      id = ~static_cast<NodeId>(n_values);
      n_values += width;
      require(n_values <= forest.leaf_values.size(), "a leaf has no value");
      continue;
    }
    require(k < shares.size(), "inner_left_shares has fewer entries than there are inner nodes");
    require(shares[k] >= 0 && shares[k] <= 1, "inner_left_shares holds no share");
    id = static_cast<NodeId>(k);
    const uint32_t feature = in_range(features[k], 0, length_of(forest.feature_targets), "inner_features");
    forest.nodes.push_back({static_cast<uint32_t>(splits[i] - 1), feature, shares[k], 0, 0});
    widths.push_back(width);
  }
  require(n_values == forest.leaf_values.size(), "leaf_values does not match the number of leaves");
}

}  // namespace

shap::Forest read_shap_forest(const Attributes& attributes) {
  require_format_version(attributes);
  shap::Forest forest;
  forest.n_columns = read_count(attributes, "n_columns", kMaxColumns);
  const uint32_t n_outputs = read_count(attributes, "n_outputs", kMaxOutputs);
  const uint32_t n_targets = read_count(attributes, "n_targets", kMaxOutputs / n_outputs);
  forest.n_outputs = n_outputs;
  forest.n_targets = n_targets;
  for (const int64_t target : attributes.integers("feature_targets"))
    forest.feature_targets.push_back(in_range(target, 0, n_targets, "feature_targets"));
  forest.leaf_values = read_numbers(attributes, "leaf_values");
  in_range(length_of(forest.leaf_values), 1, kMaxEntries, "the length of leaf_values");
  for (const double value : forest.leaf_values) require(std::isfinite(value), "a leaf value is infinite or NaN");
  read_splits(attributes, forest);
  read_trees(attributes, forest);
  read_nodes(attributes, forest);
  return forest;
}

}  // namespace accelerator
