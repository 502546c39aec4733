#include "simd/prelude.h"

#ifdef __x86_64__
ACCELERATOR_ENABLE("avx2,fma")
namespace accelerator::shap {
namespace {

constexpr size_t kVectorBytes = 32;
#include "shap/fma.h"
#include "simd/vectors.h"

unsigned lanes_at_most(Vector<double> values, double limit) {
  return _mm256_movemask_pd(_mm256_cmp_pd(values, _mm256_set1_pd(limit), _CMP_LE_OQ));
}

#include "shap/bit_table.h"
#include "shap/kernel.h"

}  // namespace
}  // namespace accelerator::shap
ACCELERATOR_DISABLE

accelerator::shap::Kernel accelerator::shap::avx2_kernel() { return kKernel; }
#endif
