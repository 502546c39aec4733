#include "simd/prelude.h"

#ifdef __x86_64__
ACCELERATOR_ENABLE("avx512f,avx512dq")
namespace accelerator {
namespace {

constexpr size_t kVectorBytes = 64, kPermuteBytes = 128;
#include "simd/vectors.h"

Vector<float> permute(const Vector<float>* table, Indices<float> index) {
  return _mm512_permutex2var_ps(table[0], reinterpret_cast<__m512i>(index), table[1]);
}

Vector<double> permute(const Vector<double>* table, Indices<double> index) {
  return _mm512_permutex2var_pd(table[0], reinterpret_cast<__m512i>(index), table[1]);
}

#include "bitsliced/kernel.h"

}  // namespace
}  // namespace accelerator
ACCELERATOR_DISABLE

accelerator::Kernels accelerator::avx512_kernels() { return kKernels; }
#endif
