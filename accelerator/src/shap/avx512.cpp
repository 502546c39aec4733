#include "simd/prelude.h"

#ifdef __x86_64__
ACCELERATOR_ENABLE("avx512f,avx512dq,fma")
namespace accelerator::shap {
namespace {

constexpr size_t kVectorBytes = 64;
#include "shap/fma.h"
#include "simd/vectors.h"

Vector<float> shift_of(unsigned left, unsigned either, float share) {
  const __m512 one = _mm512_maskz_mov_ps(left, _mm512_set1_ps(1));
  return _mm512_mask_sub_ps(one, either, one, _mm512_set1_ps(share));
}

Vector<double> shift_of(unsigned left, unsigned either, double share) {
  const __m512d one = _mm512_maskz_mov_pd(left, _mm512_set1_pd(1));
  return _mm512_mask_sub_pd(one, either, one, _mm512_set1_pd(share));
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
