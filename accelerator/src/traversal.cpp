#include "traversal.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "predictor.h"

namespace accelerator {
namespace {

constexpr size_t kMaxPaths = 2 * kRowsPerTask;

constexpr size_t kRoundsPerPass = 3;
constexpr size_t kMaxExpandedRows = 8, kMaxExpandedSetsPerTree = 16;

struct Path {
  uint32_t node;
  uint16_t row;
  uint16_t result;  // its position in `ends`
};

}  // namespace

template <class Input, class Sum>
Traversal<Input, Sum>::Traversal(const Forest& forest) : signature_(forest.signature), adder_(forest) {
  nodes_.reserve(forest.nodes.size() + forest.n_leaves());
  for (const Tree& tree : forest.trees) append_tree(forest, tree);
  for (const auto& [code_column, codes] : forest.sets) {
    const CompactSet set{code_column, codes.empty() ? 0 : codes.back() + 1, is_member_.size()};
    is_member_.resize(set.first + set.n_codes + 1);
    for (const uint32_t code : codes) is_member_[set.first + code] = true;
    sets_.push_back(set);
  }
}

template <class Input, class Sum>
void Traversal<Input, Sum>::append_tree(const Forest& forest, const Tree& tree) {
  const auto root = static_cast<uint32_t>(nodes_.size());
  roots_.push_back(root);
  std::vector<NodeId> queue{tree.root};
  for (uint32_t i = 0; i < queue.size(); ++i) {
    if (queue[i] >= 0) {
      const auto& [split, left, right] = forest.nodes[queue[i]];
      nodes_.push_back(
          {static_cast<Input>(split.threshold), split.feature, root + static_cast<uint32_t>(queue.size())});
      missing_right_.push_back(split.missing_right);
      leaf_numbers_.push_back(0);
      queue.insert(queue.end(), {left, right});
      continue;
    }
    nodes_.push_back({std::numeric_limits<Input>::infinity(), 0, root + i});
    missing_right_.push_back(false);
    leaf_numbers_.push_back(~queue[i]);
  }
}

template <class Input, class Sum>
void Traversal<Input, Sum>::run(const Rows<Input, Sum>& rows) const {
  if (sets_.empty() || sets_.size() > kMaxExpandedSetsPerTree * roots_.size() || rows.count > kMaxExpandedRows) {
    add_trees(rows, signature_.n_features);
    return;
  }
  // Giving each set a 0/1 feature costs less than the mispredicted branches on the kind of each split.
  std::vector<Input> expanded(signature_.n_features + sets_.size());
  for (size_t i = 0; i < rows.count; ++i) {
    const Rows<Input, Sum> row = rows.slice(signature_, i, 1);
    Input* indicator = std::copy_n(row.features, signature_.n_features, expanded.data());
    for (const CompactSet& set : sets_) *indicator++ = is_in(set, row.codes);
    add_trees({expanded.data(), nullptr, row.outputs, 1}, expanded.size());
  }
}

template <class Input, class Sum>
bool Traversal<Input, Sum>::is_in(const CompactSet& set, const int32_t* codes) const {
  return is_member_[set.first + std::min(static_cast<uint32_t>(codes[set.code_column]), set.n_codes)];
}

// `n_features` is the width of `rows.features`. The sets beyond it are tested on `rows.codes`.
template <class Input, class Sum>
void Traversal<Input, Sum>::add_trees(const Rows<Input, Sum>& rows, size_t n_features) const {
  const bool needs_nan_test = has_nan(rows);
  const size_t block_rows = std::min(rows.count, kMaxPaths), n_trees = kMaxPaths / block_rows;
  std::fill_n(rows.outputs, rows.count * signature_.n_outputs, 0);
  for (size_t tree = 0; tree < roots_.size(); tree += n_trees) {
    for (size_t row = 0; row < rows.count; row += block_rows) {
      add_block(rows.slice(signature_, row, std::min(block_rows, rows.count - row)), n_features, needs_nan_test, tree,
                std::min(n_trees, roots_.size() - tree));
    }
  }
  for (size_t row = 0; row < rows.count; ++row) adder_.add_base_scores(rows.outputs + row * signature_.n_outputs);
}

template <class Input, class Sum>
void Traversal<Input, Sum>::add_block(const Rows<Input, Sum>& rows, size_t n_features, bool needs_nan_test,
                                      size_t first_tree, size_t n_trees) const {
  const CompactNode* nodes = nodes_.data();
  const uint8_t* missing_right = missing_right_.data();
  const auto first_row_exceeds = [=](size_t node, size_t /*row*/) {
    return rows.features[nodes[node].feature] > nodes[node].threshold;
  };
  const auto exceeds = [=](size_t node, size_t row) {
    return rows.features[row * n_features + nodes[node].feature] > nodes[node].threshold;
  };
  const auto exceeds_or_is_missing = [=](size_t node, size_t row) -> bool {
    return exceeds(node, row) |
           (std::isnan(rows.features[row * n_features + nodes[node].feature]) & missing_right[node]);
  };
  const auto any_split = [=](size_t node, size_t row) -> bool {
    if (nodes[node].feature < n_features) return exceeds_or_is_missing(node, row);
    return is_in(sets_[nodes[node].feature - n_features], rows.codes + row * signature_.n_code_columns);
  };

  std::array<uint32_t, kMaxPaths> ends;
  const auto find = [&](auto goes_right) { find_leaves(rows.count, first_tree, n_trees, ends.data(), goes_right); };
  if (n_features < signature_.n_features + sets_.size()) {
    find(any_split);
  } else if (needs_nan_test) {
    find(exceeds_or_is_missing);
  } else if (rows.count > 1) {
    find(exceeds);
  } else {
    find(first_row_exceeds);
  }
  for (size_t row = 0; row < rows.count; ++row) {
    const auto leaf_of = [&](size_t tree) { return leaf_numbers_[ends[row * n_trees + tree]]; };
    adder_.add(n_trees, leaf_of, rows.outputs + row * signature_.n_outputs);
  }
}

// Fills `ends` with the last node of each path, as [rows, trees].
template <class Input, class Sum>
template <class Test>
void Traversal<Input, Sum>::find_leaves(size_t n_rows, size_t first_tree, size_t n_trees, uint32_t* ends,
                                        Test goes_right) const {
  std::array<Path, kMaxPaths> paths;
  size_t n_paths = 0;
  for (size_t row = 0; row < n_rows; ++row) {
    for (size_t tree = 0; tree < n_trees; ++tree, ++n_paths) {
      paths[n_paths] = {roots_[first_tree + tree], static_cast<uint16_t>(row), static_cast<uint16_t>(n_paths)};
    }
  }
  const CompactNode* nodes = nodes_.data();
  while (n_paths > 0) {
    for (size_t round = 0; round < kRoundsPerPass; ++round) {
      for (size_t i = 0; i < n_paths; ++i) {
        const size_t node = paths[i].node;
        paths[i].node = nodes[node].left + goes_right(node, paths[i].row);
      }
    }
    std::array<bool, kMaxPaths> is_inner;
    for (size_t i = 0; i < n_paths; ++i) is_inner[i] = nodes[paths[i].node].left != paths[i].node;
    // Always writes, and only then decides whether the entry counts, because a branch would be unpredictable.
    for (size_t i = 0, count = std::exchange(n_paths, 0); i < count; ++i) {
      const Path path = paths[i];
      ends[path.result] = path.node;
      paths[n_paths] = path;
      n_paths += is_inner[i];
    }
  }
}

template <class Input, class Sum>
bool Traversal<Input, Sum>::has_nan(const Rows<Input, Sum>& rows) const {
  const Input* end = rows.features + rows.count * signature_.n_features;
  return std::count_if(rows.features, end, [](Input x) { return std::isnan(x); }) > 0;  // vectorizes, unlike any_of
}

template <class Input, class Sum>
SymmetricTraversal<Input, Sum>::SymmetricTraversal(const SymmetricForest& forest)
    : signature_(forest.signature),
      n_trees_(forest.n_trees),
      depth_(forest.depth),
      split_ids_(forest.split_ids),
      leaf_values_(forest.leaf_values.begin(), forest.leaf_values.end()) {
  for (const Split& split : forest.splits) {
    features_.push_back(split.feature);
    thresholds_.push_back(static_cast<Input>(split.threshold));
  }
}

template <class Input, class Sum>
void SymmetricTraversal<Input, Sum>::run(const Rows<Input, Sum>& rows) const {
  const size_t n_outputs = signature_.n_outputs;
  std::vector<uint32_t> goes_right(features_.size());
  std::vector<size_t> leaves(n_trees_);
  for (size_t row = 0; row < rows.count; ++row) {
    const Input* x = rows.features + row * signature_.n_features;
    for (size_t split = 0; split < goes_right.size(); ++split)
      goes_right[split] = x[features_[split]] > thresholds_[split];
    for (size_t tree = 0, n_trees = n_trees_, depth = depth_; tree < n_trees; ++tree) {
      size_t leaf = tree;
      for (size_t level = depth; level-- > 0;) leaf = 2 * leaf + goes_right[split_ids_[tree * depth + level]];
      leaves[tree] = leaf;
    }
    for (size_t output = 0; output < n_outputs; ++output) {
      Sum sum = 0;
      for (const size_t leaf : leaves) sum += leaf_values_[leaf * n_outputs + output];
      rows.outputs[row * n_outputs + output] = sum;
    }
  }
}

template class Traversal<float, float>;
template class Traversal<float, double>;
template class Traversal<double, float>;
template class Traversal<double, double>;
template class SymmetricTraversal<float, float>;
template class SymmetricTraversal<float, double>;
template class SymmetricTraversal<double, float>;
template class SymmetricTraversal<double, double>;

}  // namespace accelerator
