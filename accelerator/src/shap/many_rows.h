// The steps of the walk for a few vectors of rows, which share the work of reading each step.
#pragma once

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_EACH(index, count) ACCELERATOR_PRAGMA(GCC unroll 8) for (size_t index = 0; index < (count); ++index)

template <class T, size_t kPoints>
struct ManyRows {
  static constexpr size_t kVectors = 2, kRows = kVectors * kLanes<T>;
  struct Sum {
    Vector<T> of[kVectors];  // NOLINT(modernize-avoid-c-arrays)
  };
  struct Slot {
    Sum values[kPoints], shift;  // NOLINT(modernize-avoid-c-arrays)
  };

  const NodeState<T>* states;
  Slot* slots;
  Sum* sums;
  size_t row = 0;

  void start(const Quadrature<T>& rule) const {
    slots[kLeafSlot] = slots[kTopSlot] = Slot{};
    FOR_EACH(i, kPoints) FOR_EACH(v, kVectors) slots[kTopSlot].values[i].of[v] = broadcast(rule.weights[i]);
  }

  [[gnu::always_inline]] void step(const StepDown<T>& step) const {
    Slot& own = slots[step.slot];
    const Sum shift = shifts_of(step);
    each_weight(step, [&](size_t i, size_t v, Vector<T> weight)
                          __attribute__((always_inline)) { own.values[i].of[v] = weight; });
    FOR_EACH(v, kVectors) own.shift.of[v] = shift.of[v];
  }

  [[gnu::always_inline]] void step(const StepAcross<T>& across, Gain<T> gain) const {
    const auto& state = states[across.down.node];
    Slot& own = slots[across.down.slot];
    Sum &sum = sums[across.target], weights{}, scaled;
    const Sum shift = shifts_of(across.down);
    const T at_share = across.down.left_share * gain.between_leaves;
    each_weight(across.down, [&](size_t i, size_t v, Vector<T> weight) __attribute__((always_inline)) {
      add_product(weights.of[v], weight, state.sensitivity[i]);
    });
    FOR_EACH(v, kVectors) {
      add_product(sum.of[v], shift.of[v], plus_product(gain.at_zero, weights.of[v], gain.between_leaves));
      scaled.of[v] = shift.of[v] * gain.between_leaves;
    }
    FOR_EACH(i, kPoints) {
      const T certainty = state.certainty[i];
      FOR_EACH(v, kVectors) own.values[i].of[v] = plus_product(at_share, scaled.of[v], certainty);
    }
  }

  [[gnu::always_inline]] void step(const StepUp<T> step, Gain<T> gain) const {
    const auto& state = states[step.node];
    const Slot &left = slots[step.left_slot], &right = slots[step.right_slot];
    Slot& own = slots[step.slot];
    Sum integral, shift;
    FOR_EACH(v, kVectors) integral.of[v] = broadcast(gain.at_zero), shift.of[v] = own.shift.of[v];
    FOR_EACH(i, kPoints) {
      const T certainty = state.certainty[i], sensitivity = state.sensitivity[i];
      FOR_EACH(v, kVectors) {
        Vector<T> expected = right.values[i].of[v];
        const Vector<T> difference = left.values[i].of[v] + gain.between_leaves - expected;
        add_product(integral.of[v], own.values[i].of[v] * sensitivity, difference);
        add_product(expected, plus_product(step.left_share, shift.of[v], certainty), difference);
        own.values[i].of[v] = expected;
      }
    }
    FOR_EACH(v, kVectors) add_product(sums[step.target].of[v], shift.of[v], integral.of[v]);
  }

  static void add(const Sum& sum, double* totals) {
    // NOLINTNEXTLINE(modernize-use-using): GCC would drop the attributes
    typedef double Totals __attribute__((vector_size(kLanes<T> * sizeof(double)), aligned(sizeof(double)), may_alias));
    FOR_EACH(v, kVectors) reinterpret_cast<Totals*>(totals)[v] += __builtin_convertvector(sum.of[v], Totals);
  }

 private:
  static Vector<T> broadcast(T value) { return value - Vector<T>{}; }

  [[gnu::always_inline]] static Vector<T> plus_product(T term, Vector<T> a, T b) {
    Vector<T> sum = broadcast(term);
    add_product(sum, a, b);
    return sum;
  }

  // Those of the current rows come first.
  [[nodiscard]] uint32_t bits_of(const RowMask& mask) const {
    std::conditional_t<(kRows > 16), uint32_t, std::conditional_t<(kRows > 8), uint16_t, uint8_t>> bits = 0;
    std::memcpy(&bits, reinterpret_cast<const uint8_t*>(&mask) + row / 8, sizeof bits);
    return kRows < 8 ? bits >> row % 8 : bits;
  }

  [[nodiscard, gnu::always_inline]] Sum shifts_of(const StepDown<T>& step) const {
    const auto& takes = states[step.node].takes;
    Sum shift;
    const uint32_t left = bits_of(takes[0]), either = left | bits_of(takes[1]);
    constexpr unsigned kPatterns = 1U << kLanes<T>;
    FOR_EACH(v, kVectors)
    shift.of[v] = shift_of((left >> v * kLanes<T>) % kPatterns, (either >> v * kLanes<T>) % kPatterns, step.left_share);
    return shift;
  }

  // Calls `use(point, vector, W)`.
  template <class Use>
  [[gnu::always_inline]] void each_weight(const StepDown<T>& step, const Use& use) const {
    const Slot& parent = slots[step.parent_slot];
    const auto& state = states[step.parent];
    const T share = step.share;
    Sum shift;
    FOR_EACH(v, kVectors) shift.of[v] = parent.shift.of[v] * step.sign;
    FOR_EACH(i, kPoints) {
      const T certainty = state.certainty[i];
      FOR_EACH(v, kVectors) use(i, v, parent.values[i].of[v] * plus_product(share, shift.of[v], certainty));
    }
  }
};

#undef FOR_EACH
