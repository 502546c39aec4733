#include "simd/prelude.h"

#ifdef __x86_64__
ACCELERATOR_ENABLE("avx512f,avx512dq,fma")
namespace accelerator::shap {
namespace {

constexpr size_t kVectorBytes = 64;
constexpr bool kHasFma = true;
#include "shap/fma.h"
#include "simd/vectors.h"

Vector<float> choose(unsigned bits, float x, unsigned other_bits, float y) {
  return _mm512_mask_mov_ps(_mm512_maskz_mov_ps(bits, _mm512_set1_ps(x)), other_bits, _mm512_set1_ps(y));
}

Vector<double> choose(unsigned bits, double x, unsigned other_bits, double y) {
  return _mm512_mask_mov_pd(_mm512_maskz_mov_pd(bits, _mm512_set1_pd(x)), other_bits, _mm512_set1_pd(y));
}

unsigned lanes_at_most(Vector<double> values, double limit) {
  return _mm512_cmp_pd_mask(values, _mm512_set1_pd(limit), _CMP_LE_OQ);
}

#include "shap/kernel.h"

}  // namespace
}  // namespace accelerator::shap
ACCELERATOR_DISABLE

accelerator::shap::Kernel accelerator::shap::avx512_kernel() { return kKernel; }
#endif
