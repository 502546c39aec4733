#include "forest.h"

#include <set>

namespace accelerator {

std::vector<uint32_t> Forest::outputs_of(const Tree& tree) const {
  std::set<uint32_t> outputs;
  for (uint32_t i = first_term[tree.first_leaf]; i < first_term[tree.first_leaf + tree.n_leaves]; ++i) {
    outputs.insert(terms[i].output);
  }
  return {outputs.begin(), outputs.end()};
}

std::vector<LeafRange> Forest::leaf_ranges(const Tree& tree) const {
  std::vector<LeafRange> ranges;
  if (tree.root >= 0) ranges.push_back({tree.root, 0, 0, 0, tree.n_leaves});
  for (size_t i = 0; i < ranges.size(); ++i) {
    const LeafRange range = ranges[i];
    const Node& node = nodes[range.node];
    // In pre-order, the inner nodes of the left subtree lie between a node and its right child.
    const uint32_t middle = ranges[i].middle = node.right < 0 ? range.end - 1 : range.first + (node.right - range.node);
    if (node.left >= 0) ranges.push_back({node.left, range.depth + 1, range.first, 0, middle});
    if (node.right >= 0) ranges.push_back({node.right, range.depth + 1, middle, 0, range.end});
  }
  return ranges;
}

}  // namespace accelerator
