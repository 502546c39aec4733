// Every product that is added goes through these, so that the compiler cannot round one walk otherwise than another.
#pragma once

inline void add_product(float& sum, float a, float b) { sum = kHasFma ? __builtin_fmaf(a, b, sum) : a * b + sum; }
inline void add_product(double& sum, double a, double b) { sum = kHasFma ? __builtin_fma(a, b, sum) : a * b + sum; }

// For vectors. `b` may also be a number.
template <class V, class A, class B>
[[gnu::always_inline]] inline void add_product(V& sum, const A& a, const B& b) {
  const V factor = b - V{};
  if constexpr (kHasFma) {
    V result;
#pragma GCC unroll 16
    for (size_t i = 0; i < sizeof sum / sizeof sum[0]; ++i) {
      auto lane = sum[i];
      add_product(lane, a[i], factor[i]);
      result[i] = lane;
    }
    sum = result;
  } else {
    sum = a * factor + sum;
  }
}
