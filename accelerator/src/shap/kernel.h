// The walk that program.h explains. A kernel's file includes this inside its namespace, after it has defined
//
//   shift_of(left, either, share)    s, from a bit for each lane: o o' and o'
//   lanes_at_most(doubles, limit)    a bit for each lane
//
// A batch has its rows in the lanes of a vector, and a single row its quadrature points. Both do the same operations in
// the same order, and no row reads another. So a row's result does not depend on the rest of its batch.
#pragma once

template <class T>
struct PointsOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC would drop the attributes
  typedef T type __attribute__((vector_size(kMaxPoints * sizeof(T)), may_alias));
};

// What a node's z' comes to at each point.
template <class T>
struct Factors {
  using Points = typename PointsOf<T>::type;
  Points certainty[2];  // NOLINT(modernize-avoid-c-arrays): t / m, and its negative
  Points sensitivity;   // z' / m^2
};

// What a walk reads and writes, but for the slots.
template <class T, class Sum, size_t kRows>
struct WalkState {
  const Factors<T>* factors;
  const RowMask* goes_left;
  // For each edge, the current rows that take it, and all edges above on the same feature.
  uint32_t* takes;
  Sum* sums;
  size_t row = 0;

  // Returns o o' and o' of the node's left edge, with a bit for each of the current rows.
  [[nodiscard, gnu::always_inline]] std::pair<uint32_t, uint32_t> take(const StepDown<T>& step) const {
    constexpr size_t kWordRows = 32;
    uint32_t word = 0;
    const auto* words = reinterpret_cast<const uint8_t*>(goes_left + step.split);
    std::memcpy(&word, words + row / kWordRows * sizeof word, sizeof word);
    const uint32_t so_far = takes[step.previous_edge],
                   left = so_far & (kRows == kWordRows ? word : word >> row % kWordRows);
    takes[2 * size_t{step.slot}] = left;
    takes[2 * size_t{step.slot} + 1] = so_far ^ left;
    return {left, so_far};
  }
};

#include "shap/many_rows.h"
#include "shap/one_row.h"

// Uninitialized memory that grows to the needs of the largest tree.
class Scratch {
 public:
  template <class Element>
  Element* take(size_t count) {
    const size_t n_lines = (count * sizeof(Element) + sizeof(Line) - 1) / sizeof(Line);
    if (n_lines > capacity_) lines_.reset(new Line[capacity_ = 2 * n_lines]);  // NOLINT(modernize-make-unique)
    return reinterpret_cast<Element*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    std::array<uint8_t, 64> bytes;
  };
  std::unique_ptr<Line[]> lines_;  // NOLINT(modernize-avoid-c-arrays)
  size_t capacity_ = 0;
};

struct Workspace {
  Scratch factors, takes, slots, sums;
};

template <class T>
void fill_factors(const Program<T>& tree, const Quadrature<T>& rule, Factors<T>* factors) {
  using Points = typename PointsOf<T>::type;
  Points t;
  for (size_t i = 0; i < kMaxPoints; ++i) t[i] = rule.points[i < rule.n_points ? i : 0];
  for (const T share : tree.previous_shares) {
    Points m = t;
    add_product(m, 1 - t, share);
    const Points inverse = 1 / m, certainty = t * inverse;
    *factors++ = {{certainty, -certainty}, share * inverse * inverse};
  }
}

// A program's own sums have the type of the result. The programs are added in double.
template <class T, class Walker>
void walk_tree(const Program<T>& tree, const Quadrature<T>& rule, const Block& block, Workspace& workspace) {
  const size_t n_targets = tree.n_targets();
  auto* factors = workspace.factors.take<Factors<T>>(tree.previous_shares.size());
  auto* takes = workspace.takes.take<uint32_t>(2 * size_t{tree.n_slots});
  auto* sums = workspace.sums.take<typename Walker::Sum>(n_targets);
  Walker walker{{factors, block.goes_left, takes, sums}, workspace.slots.take<typename Walker::Slot>(tree.n_slots)};
  fill_factors(tree, rule, factors);
  takes[kTopEdge] = (uint64_t{1} << Walker::kRows) - 1;
  walker.start(rule);
  for (size_t value = 0; value < tree.width; ++value) {
    for (walker.state.row = 0; walker.state.row < block.n_rows; walker.state.row += Walker::kRows) {
      std::memset(sums, 0, n_targets * sizeof *sums);
      const StepDown<T>* down = tree.downs.data();
      const StepAcross<T>* across = tree.acrosses.data();
      const StepUp<T>* up = tree.ups.data();
      const Gain<T>* gain = &tree.gains[value * tree.n_nodes()];
      for (const Run run : tree.runs) {
        for (const auto* end = tree.downs.data() + run.down_end; down != end;) walker.step(*down++);
        for (const auto* end = tree.acrosses.data() + run.across_end; across != end;) walker.step(*across++, *gain++);
        for (const auto* end = tree.ups.data() + run.up_end; up != end;) walker.step(*up++, *gain++);
      }
      for (size_t target = 0; target < n_targets; ++target)
        Walker::add(sums[target],
                    block.totals + tree.columns[value * n_targets + target] * block.stride + walker.state.row);
    }
  }
}

template <class T, template <class, size_t> class Walker, size_t... kFewer>
void walk_with(const Program<T>* trees, size_t count, const Block& block, std::index_sequence<kFewer...> /*unused*/) {
  constexpr std::array kByPoints{walk_tree<T, Walker<T, kFewer + 1>>...};
  Workspace workspace;  // NOLINT(misc-const-correctness)
  for (const Program<T>* tree = trees; tree != trees + count; ++tree)
    for (const Quadrature<T>& rule : *tree->quadratures) kByPoints[rule.n_points - 1](*tree, rule, block, workspace);
}

template <class T>
void walk(const Program<T>* trees, size_t count, const Block& block) {
  constexpr size_t kMaxSingleRows = 3;
  if (block.n_rows <= kMaxSingleRows)
    walk_with<T, OneRow>(trees, count, block, std::make_index_sequence<kMaxPoints>());
  else
    walk_with<T, ManyRows>(trees, count, block, std::make_index_sequence<kMaxPoints>());
}

inline RowMask rows_at_most(const double* values, size_t n_rows, double limit) {
  RowMask mask{};
  for (size_t word = 0; word * 64 < n_rows; ++word) {
    uint64_t bits = 0;
    for (size_t row = 0; row < std::min<size_t>(n_rows - word * 64, 64); row += kLanes<double>)
      bits |= uint64_t{lanes_at_most(load(values + word * 64 + row), limit)} << row;
    mask[word] = bits;
  }
  return mask;
}

inline void compare(const double* values, size_t n_rows, const Split* splits, size_t count, RowMask* goes_left) {
  const RowMask missing = ~rows_at_most(values, n_rows, std::numeric_limits<double>::infinity());
  for (size_t i = 0; i < count; ++i)
    goes_left[i] = rows_at_most(values, n_rows, splits[i].threshold) | (splits[i].missing_right ? RowMask{} : missing);
}

constexpr Kernel kKernel{compare, walk<float>, walk<double>};
