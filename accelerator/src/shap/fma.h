// Every product that is added goes through these, so that the compiler cannot round one walk otherwise than another.
#pragma once

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = kVectorBytes > 16;
#endif

inline void add_product(float& sum, float a, float b) { sum = kHasFma ? __builtin_fmaf(a, b, sum) : a * b + sum; }
inline void add_product(double& sum, double a, double b) { sum = kHasFma ? __builtin_fma(a, b, sum) : a * b + sum; }

// For vectors. `b` may also be a number.
template <class V, class A, class B>
[[gnu::always_inline]] inline void add_product(V& sum, const A& a, const B& b) {
  const V factor = b - V{};
  if constexpr (!kHasFma) {
    sum = a * factor + sum;
#ifdef __x86_64__
  } else if constexpr (kVectorBytes > 16 && sizeof sum[0] == sizeof(float)) {
    if constexpr (sizeof sum == 16) sum = _mm_fmadd_ps(a, factor, sum);
    if constexpr (sizeof sum == 32) sum = _mm256_fmadd_ps(a, factor, sum);
    if constexpr (sizeof sum == 64) sum = _mm512_fmadd_ps(a, factor, sum);
  } else if constexpr (kVectorBytes > 16) {
    if constexpr (sizeof sum == 32) sum = _mm256_fmadd_pd(a, factor, sum);
    if constexpr (sizeof sum == 64) sum = _mm512_fmadd_pd(a, factor, sum);
#endif
  } else {
    for (size_t i = 0; i < sizeof sum / sizeof sum[0]; ++i) {
      auto lane = sum[i];
      add_product(lane, a[i], factor[i]);
      sum[i] = lane;
    }
  }
}
