// Finds each leaf by following the path from the root. It takes any forest, on any CPU.
#pragma once

#include <vector>

#include "forest.h"
#include "leaf_adder.h"

namespace accelerator {

// Following one path at a time would wait for each node to load, and mispredict half of the branches. So about a
// thousand paths, one for each pair of a tree and a row, advance in rounds of one node each. A round has no branch that
// depends on the data, so its loads overlap. A leaf leads to itself, and every few rounds the finished paths drop out.
// All rows pass one group of trees before the next, so that a deep tree is loaded into the cache only once.
template <class Input, class Sum>
class Traversal {
 public:
  explicit Traversal(const Forest& forest);
  void run(const Rows<Input, Sum>& rows) const;

 private:
  // Inner nodes and leaves alike, each tree in breadth-first order. The right child follows the left one.
  struct CompactNode {
    Input threshold;
    uint32_t feature;
    uint32_t left;
  };
  // Code `c` is in the set if `is_member_[first + min(c, n_codes)]`.
  struct CompactSet {
    uint32_t code_column, n_codes;
    size_t first;
  };

  void append_tree(const Forest& forest, const Tree& tree);
  void add_trees(const Rows<Input, Sum>& rows, size_t n_features) const;
  void add_block(const Rows<Input, Sum>& rows, size_t n_features, bool needs_nan_test, size_t first_tree,
                 size_t n_trees) const;
  [[nodiscard]] bool is_in(const CompactSet& set, const int32_t* codes) const;
  template <class Test>
  void find_leaves(size_t n_rows, size_t first_tree, size_t n_trees, uint32_t* ends, Test goes_right) const;
  [[nodiscard]] bool has_nan(const Rows<Input, Sum>& rows) const;

  Signature signature_;
  std::vector<uint32_t> roots_;
  std::vector<CompactNode> nodes_;
  // What a round seldom needs of each node is kept apart, so that more nodes fit in the cache.
  std::vector<uint8_t> missing_right_;
  std::vector<uint32_t> leaf_numbers_;
  std::vector<CompactSet> sets_;
  std::vector<bool> is_member_;
  LeafAdder<Sum> adder_;
};

// Evaluates each distinct split once for a row. The outcomes of a tree's splits are then the bits of its leaf.
template <class Input, class Sum>
class SymmetricTraversal {
 public:
  explicit SymmetricTraversal(const SymmetricForest& forest);
  void run(const Rows<Input, Sum>& rows) const;

 private:
  Signature signature_;
  size_t n_trees_, depth_;
  std::vector<uint32_t> features_, split_ids_;
  std::vector<Input> thresholds_;
  std::vector<Sum> leaf_values_;
};

}  // namespace accelerator
