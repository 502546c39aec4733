// The trees as the readers in format/ return them: every index is in range, so nothing checks it again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace accelerator {

// What an operator takes and returns.
struct Signature {
  size_t n_features = 0;
  size_t n_code_columns = 0;
  size_t n_outputs = 0;
  bool has_double_input = false;
  bool has_double_output = false;
};

// Consecutive rows of an operator's tensors.
template <class Input, class Sum>
struct Rows {
  const Input* features;
  const int32_t* codes;
  Sum* outputs;
  size_t count;
  // The distance between the columns of `features` if that is column-major, which only the bit-sliced kernel takes.
  size_t column_stride = 0;

  [[nodiscard]] Rows slice(const Signature& signature, size_t first, size_t length) const {
    return {features + first * (column_stride > 0 ? 1 : signature.n_features), codes + first * signature.n_code_columns,
            outputs + first * signature.n_outputs, length, column_stride};
  }
};

// A row goes right if its feature exceeds the threshold. A feature from `n_features` up stands for the category set
// `feature - n_features`, and a row goes right if its code is in that set.
struct Split {
  uint32_t feature;
  bool missing_right;
  double threshold;
};

struct CategorySet {
  uint32_t code_column = 0;
  std::vector<uint32_t> codes;  // in ascending order
};

// The index of an inner node, or `~index` of a leaf.
using NodeId = int32_t;

struct Node {
  Split split;
  NodeId left, right;
};

// What a leaf adds to one output.
struct Term {
  uint32_t output;
  double value;
};

// A tree's inner nodes are consecutive and in pre-order. Its leaves are consecutive and in order from left to right.
struct Tree {
  NodeId root;
  uint32_t first_leaf, n_leaves;
};

// The leaves below an inner node, numbered within the tree: `[first, middle)` on the left, `[middle, end)` on the
// right.
struct LeafRange {
  NodeId node;
  uint32_t depth, first, middle, end;
};

struct Forest {
  Signature signature;
  std::vector<Tree> trees;
  std::vector<Node> nodes;
  // Leaf `i` has the terms from `first_term[i]` up to `first_term[i + 1]`: at least one, and none for an output twice.
  std::vector<uint32_t> first_term;
  std::vector<Term> terms;
  std::vector<double> base_scores;
  std::vector<CategorySet> sets;

  [[nodiscard]] size_t n_leaves() const { return first_term.size() - 1; }
  // The outputs to which some leaf of the tree adds, in ascending order.
  [[nodiscard]] std::vector<uint32_t> outputs_of(const Tree& tree) const;
  // For each inner node of the tree, in breadth-first order.
  [[nodiscard]] std::vector<LeafRange> leaf_ranges(const Tree& tree) const;
};

// All nodes at one depth of a tree share a split. Going right at split `d` sets bit `d` of the leaf's number.
struct SymmetricForest {
  Signature signature;
  size_t n_trees = 0, depth = 0;
  std::vector<Split> splits;        // NaN always goes left
  std::vector<uint32_t> split_ids;  // [trees, depth]
  std::vector<double> leaf_values;  // [trees, 2^depth, outputs]
};

}  // namespace accelerator
