// The steps of the walk for one row, with a quadrature point in each lane. A step down computes all that it can.
#pragma once

template <class T, size_t kPoints>
struct OneRow {
  using Points = typename PointsOf<T>::type;
  using Sum = T;
  struct Slot {
    Points weights[2];  // NOLINT(modernize-avoid-c-arrays): W of the children
    Points share;       // p of the left one
    Points values;      // W z' / m^2, and after the step up E
    T shift;
  };
  static constexpr size_t kRows = 1;

  WalkState<T, Sum, kRows> state;
  Slot* slots;

  void start(const Quadrature<T>& rule) const {
    slots[kLeafSlot].values = Points{};
    std::memcpy(&slots[kTopSlot].weights[0], rule.weights, sizeof(Points));
  }

  [[gnu::always_inline]] void step(const StepDown<T>& step) const {
    const Factors<T>& factors = state.factors[step.factors];
    const Points weight = slots[step.edge / 2].weights[step.edge % 2];
    Points share = step.left_share - Points{}, right = weight;
    const T shift = shift_at(step);
    add_product(share, factors.certainty[0], shift);
    add_product(right, weight, -share);
    slots[step.slot] = {{weight * share, right}, share, weight * factors.sensitivity, shift};
  }

  [[gnu::always_inline]] void step(const StepAcross<T>& across, Gain<T> gain) const {
    const StepDown<T>& step = across.down;
    const Factors<T>& factors = state.factors[step.factors];
    const Points& weights = slots[step.edge / 2].weights[step.edge % 2];
    const T shift = shift_at(step);
    T weight = 0;
    for (size_t i = 0; i < kPoints; ++i) add_product(weight, weights[i], factors.sensitivity[i]);
    add_product(gain.at_zero, weight, gain.between_leaves);
    add_product(state.sums[across.target], shift, gain.at_zero);
    Points expected = step.left_share * gain.between_leaves - Points{};
    add_product(expected, factors.certainty[0], shift * gain.between_leaves);
    slots[step.slot].values = expected;
  }

  [[gnu::always_inline]] void step(const StepUp<T>& step, Gain<T> gain) const {
    Slot& own = slots[step.slot];
    Points expected = slots[step.right_slot].values;
    const Points difference = slots[step.left_slot].values + gain.between_leaves - expected;
    for (size_t i = 0; i < kPoints; ++i) add_product(gain.at_zero, own.values[i], difference[i]);
    add_product(state.sums[step.target], own.shift, gain.at_zero);
    add_product(expected, own.share, difference);
    own.values = expected;
  }

  static void add(Sum sum, double* total) { *total += sum; }

 private:
  [[nodiscard, gnu::always_inline]] T shift_at(const StepDown<T>& step) const {
    static constexpr std::array<T, 2> kNumbers{0, 1};
    const auto [left, either] = state.take(step);
    return kNumbers[left] - kNumbers[either] * step.left_share;
  }
};
