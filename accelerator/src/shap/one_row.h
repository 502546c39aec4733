// The steps of the walk for one row, with a quadrature point in each lane.
#pragma once

template <class T, size_t kPoints>
struct OneRow {
  using Points = typename PointsOf<T>::type;
  using Sum = T;
  struct Slot {
    Points values;
    T shift;
  };
  static constexpr size_t kRows = 1;

  const NodeState<T>* states;
  Slot* slots;
  Sum* sums;
  size_t row = 0;

  void start(const Quadrature<T>& rule) const {
    slots[kLeafSlot] = slots[kTopSlot] = Slot{};
    std::memcpy(&slots[kTopSlot].values, rule.weights, sizeof(Points));
  }

  [[gnu::always_inline]] void step(const StepDown<T>& step) const {
    const Slot& parent = slots[step.parent_slot];
    const auto& takes = states[step.node].takes;
    Points share = step.share - Points{};
    add_product(share, states[step.parent].certainty, parent.shift * step.sign);
    slots[step.slot].values = parent.values * share;
    static constexpr std::array<T, 2> kNumbers{0, 1};
    const uint64_t bit = uint64_t{1} << row;
    const T either = kNumbers[((takes[0][0] | takes[1][0]) & bit) != 0];
    slots[step.slot].shift = kNumbers[(takes[0][0] & bit) != 0] - either * step.left_share;
  }

  [[gnu::always_inline]] void step(const StepAcross<T>& across, Gain<T> gain) const {
    step(across.down);
    const auto& state = states[across.down.node];
    Slot& own = slots[across.down.slot];
    T weight = 0;
    for (size_t i = 0; i < kPoints; ++i) add_product(weight, own.values[i], state.sensitivity[i]);
    add_product(gain.at_zero, weight, gain.between_leaves);
    add_product(sums[across.target], own.shift, gain.at_zero);
    Points expected = across.down.left_share * gain.between_leaves - Points{};
    add_product(expected, state.certainty, own.shift * gain.between_leaves);
    own.values = expected;
  }

  [[gnu::always_inline]] void step(const StepUp<T>& step, Gain<T> gain) const {
    const auto& state = states[step.node];
    Slot& own = slots[step.slot];
    Points expected = slots[step.right_slot].values, share = step.left_share - Points{};
    const Points difference = slots[step.left_slot].values + gain.between_leaves - expected;
    const Points weight = own.values * state.sensitivity;
    for (size_t i = 0; i < kPoints; ++i) add_product(gain.at_zero, weight[i], difference[i]);
    add_product(share, state.certainty, own.shift);
    add_product(expected, share, difference);
    own.values = expected;
    add_product(sums[step.target], own.shift, gain.at_zero);
  }

  static void add(Sum sum, double* total) { *total += sum; }
};
