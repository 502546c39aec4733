// Exact path-dependent TreeSHAP in one walk of each tree.
//
// A feature's Shapley value is the integral, over 0 <= t <= 1, of what knowing it adds to the tree's expected value if
// every other feature is known with probability t. That expected value is the result of a soft tree, in which a node
// sends the weight
//
//     p = c + s t / m        with  s = o' (o - c)  and  m = z' + (1 - z') t
//
// to a child. Here c is the child's share of the training weight, and o is 1 if the row goes there, else 0. Of the
// edges above that split on the same feature, z' is the product of the shares, and o' is 1 if the row takes them all.
// So by the chain rule each node adds to the value of its feature
//
//     s * integral of  W z' / m^2 * (E[left] - E[right])
//
// where s is that of the left child, W is the weight that reaches the node, and E is the expected value below a child.
// W is computed on the way down and E on the way up. The integrand is a polynomial, so Gauss-Radau quadrature is
// exact with half as many points as a path has features, rounded down, and the point t = 0, which is the same for every
// row.
//
// E is stored less the value of the subtree's rightmost leaf. That makes it zero for every leaf, so no step branches.
#pragma once

#include <memory>

#include "shap/trees.h"

namespace accelerator::shap {

// A bit for each row of a block.
inline constexpr size_t kBlockRows = 128;
using RowMask = uint64_t __attribute__((vector_size(kBlockRows / 8)));

// A tree that needs more quadrature points is walked several times.
inline constexpr size_t kMaxPoints = 4;

// A node has a slot from its step down until its parent's step up. All leaves share one, and the roots have one above
// them. Edge `2 * i` leads left from the node in slot `i`, and the next one right.
inline constexpr uint16_t kLeafSlot = 0, kTopSlot = 1, kTopEdge = 2 * kTopSlot;

// The `factors` of a node are a position in `Program::previous_shares`.
template <class T>
struct StepDown {
  uint32_t split, factors, parent_factors;
  uint16_t slot, edge, previous_edge;  // the edge that leads to it, and the nearest one on the same feature
  T left_share;
  T parent_share;  // the parent's `left_share`, negated if the edge leads right
};

// A node between two leaves, which takes both steps at once.
template <class T>
struct StepAcross {
  StepDown<T> down;
  uint16_t target;
};

template <class T>
struct StepUp {
  uint32_t factors;
  uint16_t slot, left_slot, right_slot, target;
  T left_share;
};

// The steps of each kind up to these numbers, in this order.
struct Run {
  uint32_t down_end, across_end, up_end;
};

// What a step across or up takes from the leaves.
template <class T>
struct Gain {
  T between_leaves;  // the rightmost one below the left child, less that below the right child
  T at_zero;         // this walk's part of the integral's term at t = 0
};

// The other points in (0, 1), and their weights.
template <class T>
struct Quadrature {
  size_t n_points;
  T points[kMaxPoints], weights[kMaxPoints];  // NOLINT(modernize-avoid-c-arrays)
};

// One tree, or a few small ones that are walked together, so that more steps can overlap.
template <class T>
struct Program {
  // The values of z', of which the first is 1.
  std::vector<T> previous_shares;
  std::vector<StepDown<T>> downs;
  std::vector<StepAcross<T>> acrosses;
  std::vector<StepUp<T>> ups;
  std::vector<Run> runs;
  // `[width, inner nodes]`, in the order of the steps.
  std::vector<Gain<T>> gains;
  // `[width, its own targets]`: their columns in the result.
  std::vector<uint32_t> columns;
  std::shared_ptr<const std::vector<Quadrature<T>>> quadratures;
  uint32_t width = 0, n_slots = 0;

  [[nodiscard]] size_t n_targets() const { return columns.size() / width; }
  [[nodiscard]] size_t n_nodes() const { return acrosses.size() + ups.size(); }
};

// Each of the trees must have a split. With `joins_trees` false, each gets a program of its own.
template <class T>
std::vector<Program<T>> compile(const Forest& forest, const std::vector<Tree>& trees, bool joins_trees);

// Up to `kBlockRows` rows.
struct Block {
  // For each split, the rows that go left.
  const RowMask* goes_left;
  size_t n_rows;
  // `[columns of the result, stride]`, where the stride is a multiple of `kRowAlignment`.
  double* totals;
  size_t stride;
};
inline constexpr size_t kRowAlignment = 32;

// Each is kernel.h, compiled by the file of its name. The first two exist only on x86-64.
struct Kernel {
  // Sets the masks of `count` splits on one column. `values` is padded to a multiple of `kRowAlignment`.
  void (*compare)(const double* values, size_t n_rows, const Split* splits, size_t count, RowMask* goes_left);
  // Add the SHAP values of `count` programs to the block's totals.
  void (*walk_floats)(const Program<float>* trees, size_t count, const Block& block);
  void (*walk_doubles)(const Program<double>* trees, size_t count, const Block& block);
};
Kernel avx512_kernel();
Kernel avx2_kernel();
Kernel portable_kernel();

}  // namespace accelerator::shap
