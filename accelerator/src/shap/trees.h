// The trees of the SHAP operator as their reader returns them: every index is in range, so nothing checks it again.
#pragma once

#include "forest.h"

namespace accelerator::shap {

struct Node {
  uint32_t split;
  // What the split counts as in the Shapley game. Splits on different columns can be the same feature.
  uint32_t feature;
  // The share of the node's training weight that goes left.
  double left_share;
  // A leaf is `~position` of its first value.
  NodeId left, right;
};

// Each of its leaves has `width` values, which go to the outputs from `first_output` on.
struct Tree {
  NodeId root;
  uint32_t first_output, width;
};

// The result is `[rows, outputs, targets]`. Each feature's SHAP value is added to one target.
struct Forest {
  size_t n_columns = 0, n_outputs = 0, n_targets = 0;
  std::vector<Split> splits;  // their `feature` is a column
  std::vector<uint32_t> feature_targets;
  std::vector<Tree> trees;
  std::vector<Node> nodes;
  std::vector<double> leaf_values;
};

}  // namespace accelerator::shap
