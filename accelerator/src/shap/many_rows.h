// The steps of the walk for a few vectors of rows, which share the work of reading each step.
#pragma once

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_EACH(index, count) ACCELERATOR_PRAGMA(GCC unroll 8) for (size_t index = 0; index < (count); ++index)

template <class T, size_t kPoints>
struct ManyRows {
  static constexpr size_t kVectors = kVectorBytes == 64 ? 2 : 4, kRows = kVectors * kLanes<T>;
  struct Sum {
    Vector<T> of[kVectors];  // NOLINT(modernize-avoid-c-arrays)
  };
  struct Slot {
    Sum values[kPoints], shift;  // NOLINT(modernize-avoid-c-arrays): W and after the step up E, and s
  };

  WalkState<T, Sum, kRows> state;
  Slot* slots;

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
    const Factors<T>& factors = state.factors[across.down.factors];
    Slot& own = slots[across.down.slot];
    Sum &sum = state.sums[across.target], weights{}, scaled;
    const Sum shift = shifts_of(across.down);
    const T at_share = across.down.left_share * gain.between_leaves;
    each_weight(across.down, [&](size_t i, size_t v, Vector<T> weight) __attribute__((always_inline)) {
      add_product(weights.of[v], weight, factors.sensitivity[i]);
    });
    FOR_EACH(v, kVectors) {
      add_product(sum.of[v], shift.of[v], plus_product(gain.at_zero, weights.of[v], gain.between_leaves));
      scaled.of[v] = shift.of[v] * gain.between_leaves;
    }
    FOR_EACH(i, kPoints) {
      const T certainty = factors.certainty[0][i];
      FOR_EACH(v, kVectors) own.values[i].of[v] = plus_product(at_share, scaled.of[v], certainty);
    }
  }

  [[gnu::always_inline]] void step(const StepUp<T> step, Gain<T> gain) const {
    const Factors<T>& factors = state.factors[step.factors];
    const Slot &left = slots[step.left_slot], &right = slots[step.right_slot];
    Slot& own = slots[step.slot];
    Sum integral, shift;
    FOR_EACH(v, kVectors) integral.of[v] = broadcast(gain.at_zero), shift.of[v] = own.shift.of[v];
    FOR_EACH(i, kPoints) {
      const T certainty = factors.certainty[0][i], sensitivity = factors.sensitivity[i];
      FOR_EACH(v, kVectors) {
        Vector<T> expected = right.values[i].of[v];
        const Vector<T> difference = left.values[i].of[v] + gain.between_leaves - expected;
        add_product(integral.of[v], own.values[i].of[v] * sensitivity, difference);
        add_product(expected, plus_product(step.left_share, shift.of[v], certainty), difference);
        own.values[i].of[v] = expected;
      }
    }
    FOR_EACH(v, kVectors) add_product(state.sums[step.target].of[v], shift.of[v], integral.of[v]);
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

  [[nodiscard, gnu::always_inline]] Sum shifts_of(const StepDown<T>& step) const {
    Sum shift;
    const auto [left, either] = state.take(step);
    constexpr unsigned kPatterns = 1U << kLanes<T>;
    FOR_EACH(v, kVectors)
    shift.of[v] = shift_of((left >> v * kLanes<T>) % kPatterns, (either >> v * kLanes<T>) % kPatterns, step.left_share);
    return shift;
  }

  // Calls `use(point, vector, W)`. The right child gets the parent's whole weight, less the left one's.
  template <class Use>
  [[gnu::always_inline]] void each_weight(const StepDown<T>& step, const Use& use) const {
    const uint32_t side = step.edge % 2;
    const Slot &parent = slots[step.edge / 2], &whole = slots[side == 0 ? kLeafSlot : step.edge / 2];
    const auto& certainties = state.factors[step.parent_factors].certainty[side];
    const T share = step.parent_share;
    const Sum shift = parent.shift;
    FOR_EACH(i, kPoints) {
      const T certainty = certainties[i];
      FOR_EACH(v, kVectors) {
        Vector<T> weight = whole.values[i].of[v];
        add_product(weight, parent.values[i].of[v], plus_product(share, shift.of[v], certainty));
        use(i, v, weight);
      }
    }
  }
};

#undef FOR_EACH
