// Reads the attributes that the function's body hands to TreeEnsembleRegressor.
#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "format/readers.h"

namespace accelerator {
namespace {

constexpr int64_t kMaxEntries = std::numeric_limits<int32_t>::max() / 2;
constexpr NodeId kUnvisited = std::numeric_limits<NodeId>::min();

// The `nodes_*` lists, which hold inner nodes and leaves together, tree by tree.
struct NodeLists {
  std::vector<int64_t> first_of_tree;  // and one more entry, for the end of the last tree
  std::vector<int64_t> features, left, right, missing_left;
  std::vector<double> thresholds;

  [[nodiscard]] int64_t n_trees() const { return length_of(first_of_tree) - 1; }

  // The position in the lists of a tree's node.
  [[nodiscard]] int64_t position(int64_t tree, int64_t node, const char* name) const {
    return first_of_tree[tree] + in_range(node, 0, first_of_tree[tree + 1] - first_of_tree[tree], name);
  }

  // Node 0 is the root and so nobody's child. The C API cannot read `nodes_modes`, which says the same.
  [[nodiscard]] bool is_leaf(int64_t position) const { return left[position] == 0 && right[position] == 0; }
};

std::vector<int64_t> read_tree_starts(const Attributes& attributes) {
  const auto trees = attributes.integers("nodes_treeids");
  const auto nodes = with_length(attributes.integers("nodes_nodeids"), trees.size(), "nodes_nodeids");
  in_range(length_of(trees), 1, kMaxEntries, "the length of nodes_treeids");
  std::vector<int64_t> starts;
  for (int64_t i = 0; i < length_of(trees); ++i) {
    if (i == 0 || trees[i] != trees[i - 1]) starts.push_back(i);
    require(trees[i] == length_of(starts) - 1, "nodes_treeids does not count the trees from 0");
    require(nodes[i] == i - starts.back(), "nodes_nodeids does not count each tree's nodes from 0");
  }
  starts.push_back(length_of(trees));
  return starts;
}

NodeLists read_node_lists(const Attributes& attributes, Signature& signature) {
  NodeLists lists;
  lists.first_of_tree = read_tree_starts(attributes);
  const size_t count = lists.first_of_tree.back();
  const auto per_node = [&](const char* name) { return with_length(attributes.integers(name), count, name); };
  lists.features = per_node("nodes_featureids");
  lists.left = per_node("nodes_truenodeids");
  lists.right = per_node("nodes_falsenodeids");
  const char* missing_left = "nodes_missing_value_tracks_true";
  lists.missing_left = attributes.integers(missing_left).empty() ? std::vector<int64_t>(count) : per_node(missing_left);

  const auto floats = attributes.floats("nodes_values");
  if (auto doubles = attributes.tensor("nodes_values_as_tensor")) {
    require(doubles->is_double && floats.empty(), "nodes_values_as_tensor must be double, and replace nodes_values");
    lists.thresholds = with_length(std::move(doubles->values), count, "nodes_values_as_tensor");
    signature.has_double_input = true;
  } else {
    lists.thresholds = with_length<double>({floats.begin(), floats.end()}, count, "nodes_values");
  }
  return lists;
}

Split read_split(const NodeLists& lists, int64_t position, const Forest& forest) {
  const bool missing_right = in_range(lists.missing_left[position], 0, 2, "nodes_missing_value_tracks_true") == 0;
  return checked_split(lists.features[position], missing_right, lists.thresholds[position], forest, "nodes_featureids");
}

// Adds the trees to `forest`, and returns the id that each entry of the lists has there.
// The search keeps its own stack, because a tree can be deeper than the call stack.
std::vector<NodeId> read_trees(const NodeLists& lists, Forest& forest) {
  std::vector<NodeId> ids(lists.features.size(), kUnvisited);
  std::vector<int64_t> pending;
  uint32_t n_leaves = 0;
  for (int64_t tree = 0; tree < lists.n_trees(); ++tree) {
    const int64_t first = lists.first_of_tree[tree];
    const uint32_t first_leaf = n_leaves;
    for (pending = {first}; !pending.empty();) {
      const int64_t position = pending.back();
      pending.pop_back();
      require(ids[position] == kUnvisited, "a tree has a cycle or a shared node");
      if (lists.is_leaf(position)) {
        ids[position] = ~static_cast<NodeId>(n_leaves++);
        continue;
      }
      ids[position] = static_cast<NodeId>(forest.nodes.size());
      forest.nodes.push_back({read_split(lists, position, forest), 0, 0});
      pending.push_back(lists.position(tree, lists.right[position], "nodes_falsenodeids"));
      pending.push_back(lists.position(tree, lists.left[position], "nodes_truenodeids"));
    }
    for (int64_t position = first; position < lists.first_of_tree[tree + 1]; ++position) {
      require(ids[position] != kUnvisited, "a node cannot be reached from the root of its tree");
      if (ids[position] < 0) continue;
      forest.nodes[ids[position]].left = ids[first + lists.left[position]];
      forest.nodes[ids[position]].right = ids[first + lists.right[position]];
    }
    forest.trees.push_back({ids[first], first_leaf, n_leaves - first_leaf});
  }
  return ids;
}

// The operator in the body can only sum floats, so the file splits each double into limbs, with a target for each.
// The factor of each target, as [outputs, limbs]. A forest with float outputs has one limb.
Tensor read_limb_scales(const Attributes& attributes, bool has_double_output) {
  const int64_t n_targets = read_count(attributes, "n_targets", kMaxOutputs);
  if (!has_double_output) return {{n_targets, 1}, std::vector<double>(n_targets, 1)};
  Tensor scales = present(attributes.tensor("limb_scales"), "limb_scales");
  require(scales.shape.size() == 2 && length_of(scales.values) == n_targets, "limb_scales is not [outputs, limbs]");
  return scales;
}

void read_leaves(const Attributes& attributes, const NodeLists& lists, const std::vector<NodeId>& ids, Forest& forest) {
  const Tensor scales = read_limb_scales(attributes, forest.signature.has_double_output);
  forest.signature.n_outputs = scales.shape[0];
  const auto weights = attributes.floats("target_weights");
  in_range(length_of(weights), 1, kMaxEntries, "the length of target_weights");
  const auto per_weight = [&](const char* name) {
    return with_length(attributes.integers(name), weights.size(), name);
  };
  const auto trees = per_weight("target_treeids"), nodes = per_weight("target_nodeids"),
             targets = per_weight("target_ids");

  std::vector<std::tuple<uint32_t, uint32_t, double>> entries;  // leaf, target, value
  for (size_t i = 0; i < weights.size(); ++i) {
    const uint32_t tree = in_range(trees[i], 0, lists.n_trees(), "target_treeids");
    const NodeId id = ids[lists.position(tree, nodes[i], "target_nodeids")];
    const uint32_t target = in_range(targets[i], 0, length_of(scales.values), "target_ids");
    const double value = weights[i] * scales.values[target];
    require(id < 0, "a leaf value belongs to an inner node");
    require(std::isfinite(value), "a leaf value is infinite or NaN");
    entries.emplace_back(~id, target, value);
  }
  std::sort(entries.begin(), entries.end());

  for (const auto& [leaf, target, value] : entries) {
    const auto output = static_cast<uint32_t>(target / scales.shape[1]);
    if (leaf >= forest.first_term.size()) {
      forest.first_term.push_back(static_cast<uint32_t>(forest.terms.size()));
    } else if (forest.terms.back().output == output) {
      forest.terms.back().value += value;
      continue;
    }
    require(leaf + 1 == forest.first_term.size(), "a leaf has no value");
    forest.terms.push_back({output, value});
  }
  require(forest.first_term.size() == ids.size() - forest.nodes.size(), "a leaf has no value");
  forest.first_term.push_back(static_cast<uint32_t>(forest.terms.size()));
}

std::vector<double> read_base_scores(const Attributes& attributes, const Signature& signature) {
  const auto listed = attributes.floats("base_values");
  if (listed.empty()) return std::vector<double>(signature.n_outputs);
  require(!signature.has_double_output, "a forest with double outputs has base_values");
  return with_length<double>({listed.begin(), listed.end()}, signature.n_outputs, "base_values");
}

}  // namespace

Split checked_split(int64_t feature, bool missing_right, double threshold, const Forest& forest, const char* name) {
  const auto n_features = static_cast<int64_t>(forest.signature.n_features);
  const Split split{in_range(feature, 0, n_features + length_of(forest.sets), name), missing_right, threshold};
  require(!std::isnan(threshold), "a threshold is NaN");
  require(feature < n_features || threshold == 0.5, "a split on a category set has a threshold other than 0.5");
  return split;
}

Forest read_forest(const Attributes& attributes, Form form, bool has_category_sets, bool has_double_output,
                   size_t n_ctrs) {
  require_format_version(attributes);
  Forest forest;
  forest.signature.n_features = read_count(attributes, "n_features", kMaxColumns) + n_ctrs;
  forest.signature.has_double_output = has_double_output;
  if (has_category_sets) read_category_sets(attributes, forest);
  if (form == Form::kCompact) {
    read_compact_trees(attributes, forest);
    return forest;
  }
  const NodeLists lists = read_node_lists(attributes, forest.signature);
  read_leaves(attributes, lists, read_trees(lists, forest), forest);
  forest.base_scores = read_base_scores(attributes, forest.signature);
  return forest;
}

}  // namespace accelerator
