// Reads trees that are listed breadth first. The roots come first, and the children of split `k` are the nodes
// `n_trees + 2 * k` and the next, so the file only says which nodes are splits.
#include <cmath>
#include <limits>

#include "format/readers.h"

namespace accelerator {
namespace {

constexpr int64_t kMaxEntries = std::numeric_limits<int32_t>::max() / 2;

// In the file's order of the leaves.
struct Leaves {
  std::vector<uint32_t> first_term;
  std::vector<Term> terms;
};

// Each step is the distance from the previous value in the flattened [leaves, outputs], from position -1.
Leaves read_leaves(const Attributes& attributes, const Signature& signature, size_t n_leaves) {
  const Tensor values = present(attributes.tensor("leaf_values"), "leaf_values");
  require(values.is_double == signature.has_double_output, "leaf_values does not have the type of the output");
  const auto steps = with_length(attributes.integers("leaf_steps"), values.values.size(), "leaf_steps");
  in_range(length_of(steps), 1, kMaxEntries, "the length of leaf_steps");
  const auto n_outputs = static_cast<int64_t>(signature.n_outputs);
  Leaves leaves;
  int64_t position = -1;
  for (size_t i = 0; i < steps.size(); ++i) {
    position += in_range(steps[i], 1, 2 * n_outputs, "leaf_steps");
    if (position / n_outputs == length_of(leaves.first_term)) leaves.first_term.push_back(i);
    require(position / n_outputs + 1 == length_of(leaves.first_term), "a leaf has no value");
    require(std::isfinite(values.values[i]), "a leaf value is infinite or NaN");
    leaves.terms.push_back({static_cast<uint32_t>(position % n_outputs), values.values[i]});
  }
  require(leaves.first_term.size() == n_leaves, "leaf_steps does not match the number of leaves");
  leaves.first_term.push_back(steps.size());
  return leaves;
}

// The splits in the file's order, and the id of each node among the splits or the leaves.
std::vector<Split> read_splits(const Attributes& attributes, Forest& forest, std::vector<NodeId>& ids) {
  const auto features = attributes.integers("node_features");
  const Tensor thresholds = present(attributes.tensor("split_thresholds"), "split_thresholds");
  const auto missing_left =
      with_length(attributes.integers("split_missing_left"), thresholds.values.size(), "split_missing_left");
  forest.signature.has_double_input = thresholds.is_double;
  in_range(length_of(features), 1, kMaxEntries, "the length of node_features");
  std::vector<Split> splits;
  for (const int64_t feature : features) {
    const size_t k = splits.size();
    ids.push_back(feature == 0 ? ~static_cast<NodeId>(ids.size() - k) : static_cast<NodeId>(k));
    if (feature == 0) continue;
    require(k < missing_left.size(), "split_thresholds has fewer entries than there are splits");
    const bool missing_right = in_range(missing_left[k], 0, 2, "split_missing_left") == 0;
    splits.push_back(checked_split(in_range(feature, 1, kMaxEntries, "node_features") - 1, missing_right,
                                   thresholds.values[k], forest, "node_features"));
  }
  return splits;
}

}  // namespace

// A node has one parent, so a search from the roots meets none twice, and all if it meets as many as there are.
void read_compact_trees(const Attributes& attributes, Forest& forest) {
  forest.signature.n_outputs = read_count(attributes, "n_outputs", kMaxOutputs);
  forest.base_scores.resize(forest.signature.n_outputs);
  std::vector<NodeId> ids;
  const std::vector<Split> splits = read_splits(attributes, forest, ids);
  const size_t n_trees = read_count(attributes, "n_trees", length_of(ids));
  require(ids.size() == n_trees + 2 * splits.size(), "node_features does not have two children for each split");
  const Leaves leaves = read_leaves(attributes, forest.signature, ids.size() - splits.size());

  forest.nodes.reserve(splits.size());  // which keeps the pointers below valid
  std::vector<std::pair<size_t, NodeId*>> pending;
  for (size_t root = 0; root < n_trees; ++root) {
    Tree tree{0, static_cast<uint32_t>(forest.first_term.size()), 0};
    for (pending = {{root, &tree.root}}; !pending.empty();) {
      const auto [position, in_parent] = pending.back();
      pending.pop_back();
      if (const NodeId id = ids[position]; id >= 0) {
        *in_parent = static_cast<NodeId>(forest.nodes.size());
        Node& node = forest.nodes.emplace_back(Node{splits[id], 0, 0});
        const size_t left = n_trees + 2 * static_cast<size_t>(id);
        pending.insert(pending.end(), {{left + 1, &node.right}, {left, &node.left}});
      } else {
        *in_parent = ~static_cast<NodeId>(tree.first_leaf + tree.n_leaves++);
        forest.first_term.push_back(static_cast<uint32_t>(forest.terms.size()));
        forest.terms.insert(forest.terms.end(), leaves.terms.begin() + leaves.first_term[~id],
                            leaves.terms.begin() + leaves.first_term[~id + 1]);
      }
    }
    forest.trees.push_back(tree);
  }
  require(forest.nodes.size() == splits.size(), "a node cannot be reached from the root of its tree");
  forest.first_term.push_back(static_cast<uint32_t>(forest.terms.size()));
}

}  // namespace accelerator
