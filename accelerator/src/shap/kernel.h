// The walk that program.h explains. A kernel's file includes this inside its namespace, after it has defined
//
//   multiply_add(a, b, c)            a * b + c
//   choose(bits, x, other_bits, y)   in each lane the number whose bit is set, or 0 if neither is
//   lanes_at_most(doubles, limit)    a bit for each lane
//
// No lane reads another, and every row takes the same steps. So its result does not depend on the rest of the block.
#pragma once

template <class T>
Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

// What the steps read of one inner node, for the whole block.
template <class T, size_t kPoints>
struct NodeState {
  static constexpr size_t kPadded = kPoints <= kMaxPoints / 2 ? kMaxPoints / 2 : kMaxPoints;
  // The rows that take its left and its right edge, and all edges above on the same feature.
  RowMask takes[2];                                // NOLINT(modernize-avoid-c-arrays)
  T certainty[kPadded], sensitivity[kPadded];  // NOLINT(modernize-avoid-c-arrays): t / m and z' / m^2
};

// Grows to the needs of the largest tree.
template <class T>
class Scratch {
 public:
  template <class Element>
  Element* take(size_t count) {
    const size_t n_vectors = (count * sizeof(Element) + kVectorBytes - 1) / kVectorBytes;
    if (n_vectors > capacity_) vectors_ = VectorArray<T>(capacity_ = 2 * n_vectors);
    return reinterpret_cast<Element*>(vectors_.data());
  }

 private:
  VectorArray<T> vectors_{1};
  size_t capacity_ = 1;
};

template <class T>
struct Workspace {
  Scratch<T> states, vectors;
};

template <class T, size_t kPoints>
void prepare(const Program<T>& tree, const Quadrature<T>& rule, const Block& block, NodeState<T, kPoints>* states) {
  constexpr size_t kPadded = NodeState<T, kPoints>::kPadded;
  // NOLINTNEXTLINE(modernize-use-using): GCC would drop the attribute
  typedef T Points __attribute__((vector_size(kPadded * sizeof(T))));
  Points t;
  for (size_t i = 0; i < kPadded; ++i) t[i] = rule.points[i < kPoints ? i : 0];
  states[0].takes[0] = ~RowMask{};
  NodeState<T, kPoints>* state = states;
  for (const Condition<T>& condition : tree.conditions) {
    const RowMask so_far = states[condition.previous_edge / 2].takes[condition.previous_edge % 2];
    const RowMask left = block.goes_left[condition.split];
    const Points inverse = 1 / (t + (1 - t) * condition.previous_share);
    const Points certainty = t * inverse, sensitivity = condition.previous_share * inverse * inverse;
    ++state;
    state->takes[0] = so_far & left;
    state->takes[1] = so_far & ~left;
    std::memcpy(state->certainty, &certainty, sizeof certainty);
    std::memcpy(state->sensitivity, &sensitivity, sizeof sensitivity);
  }
}

// Those of one vector of rows.
template <class T>
unsigned bits_at(const RowMask& mask, size_t first_row) {
  std::conditional_t<(kLanes<T> > 8), uint16_t, uint8_t> bits = 0;
  std::memcpy(&bits, reinterpret_cast<const uint8_t*>(&mask) + first_row / 8, sizeof bits);
  return kLanes<T> < 8 ? (bits >> (first_row % 8)) % (1U << kLanes<T>) : bits;
}

// `s` for the edge on that side.
template <class T, class State>
Vector<T> shift_of(const State& state, uint32_t side, T share, size_t first_row) {
  return choose(bits_at<T>(state.takes[side], first_row), 1 - share, bits_at<T>(state.takes[side ^ 1], first_row), -share);
}

// Adds the SHAP values of one vector of rows to `sums`, which has a vector for each of the tree's targets.
template <class T, size_t kPoints>
void walk_rows(const Program<T>& tree, const T* difference, const NodeState<T, kPoints>* states, size_t first_row,
               Vector<T>* slots, Vector<T>* sums) {
  const StepDown<T>* down = tree.downs.data();
  const StepUp<T>* up = tree.ups.data();
  for (const Run run : tree.runs) {
    for (const auto* end = tree.downs.data() + run.down_end; down != end; ++down) {
      const auto& state = states[down->edge / 2];
      const Vector<T> shift = shift_of(state, down->edge % 2, down->share, first_row), share = broadcast(down->share);
      const Vector<T>* from = slots + down->from_slot * kPoints;
      Vector<T>* to = slots + down->to_slot * kPoints;
#pragma GCC unroll 8
      for (size_t i = 0; i < kPoints; ++i) to[i] = from[i] * multiply_add(shift, broadcast(state.certainty[i]), share);
    }
    for (const auto* end = tree.ups.data() + run.up_end; up != end; ++up, ++difference) {
      const auto& state = states[up->node];
      const Vector<T> shift = shift_of(state, 0, up->left_share, first_row), share = broadcast(up->left_share);
      const Vector<T> between_leaves = broadcast(*difference);
      const Vector<T>*left = slots + up->left_slot * kPoints, *right = slots + up->right_slot * kPoints;
      Vector<T>*own = slots + up->slot * kPoints, *sum = sums + up->target;
      Vector<T> integral{};
#pragma GCC unroll 8
      for (size_t i = 0; i < kPoints; ++i) {
        const Vector<T> on_right = right[i], gain = left[i] + between_leaves - on_right;
        integral = multiply_add(own[i] * state.sensitivity[i], gain, integral);
        own[i] = multiply_add(multiply_add(shift, broadcast(state.certainty[i]), share), gain, on_right);
      }
      *sum = multiply_add(shift, integral, *sum);
    }
  }
}

// A tree's own sums have the type of the result. The trees are added in double.
template <class T, size_t kPoints>
void walk_tree(const Program<T>& tree, const Quadrature<T>& rule, const Block& block, Workspace<T>& workspace) {
  // NOLINTNEXTLINE(modernize-use-using): GCC would drop the attributes
  typedef double Totals __attribute__((vector_size(kLanes<T> * sizeof(double)), aligned(sizeof(double)), may_alias));
  const size_t n_targets = tree.n_targets();
  auto* states = workspace.states.template take<NodeState<T, kPoints>>(tree.conditions.size() + 1);
  Vector<T>* slots = workspace.vectors.template take<Vector<T>>(tree.n_slots * kPoints + n_targets);
  Vector<T>* sums = slots + tree.n_slots * kPoints;
  prepare(tree, rule, block, states);
  for (size_t i = 0; i < kPoints; ++i) slots[kLeafSlot * kPoints + i] = Vector<T>{};
  for (size_t target = 0; target < n_targets; ++target) sums[target] = Vector<T>{};
  for (size_t value = 0; value < tree.width; ++value) {
    const uint32_t* columns = &tree.columns[value * n_targets];
    for (size_t row = 0; row < block.n_rows; row += kLanes<T>) {
      for (size_t i = 0; i < kPoints; ++i) slots[kRootSlot * kPoints + i] = broadcast(rule.weights[i]);
      walk_rows(tree, &tree.differences[value * tree.ups.size()], states, row, slots, sums);
      for (size_t target = 0; target < n_targets; ++target) {
        *reinterpret_cast<Totals*>(block.totals + columns[target] * block.stride + row) +=
            __builtin_convertvector(sums[target], Totals);
        sums[target] = Vector<T>{};
      }
    }
  }
}

template <class T, size_t... kFewerPoints>
void walk_with(const Program<T>* trees, size_t count, const Block& block, std::index_sequence<kFewerPoints...>) {
  constexpr std::array kByPoints{walk_tree<T, kFewerPoints + 1>...};
  Workspace<T> workspace;
  for (const Program<T>* tree = trees; tree != trees + count; ++tree)
    for (const Quadrature<T>& rule : *tree->quadratures) kByPoints[rule.n_points - 1](*tree, rule, block, workspace);
}

template <class T>
void walk(const Program<T>* trees, size_t count, const Block& block) {
  walk_with(trees, count, block, std::make_index_sequence<kMaxPoints>());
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
