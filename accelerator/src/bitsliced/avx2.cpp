#include "bitsliced/prelude.h"

#ifdef __x86_64__
ACCELERATOR_ENABLE("avx2")
namespace accelerator {
namespace {

constexpr size_t kVectorBytes = 32, kPermuteBytes = 32;
#include "bitsliced/vectors.h"

Vector<float> permute(const Vector<float>* table, Indices<float> index) {
  return _mm256_permutevar8x32_ps(table[0], reinterpret_cast<__m256i>(index));
}

// AVX2 cannot permute doubles by a vector of indices, so this permutes their two halves.
Vector<double> permute(const Vector<double>* table, Indices<double> index) {
  const auto low = reinterpret_cast<Indices<float>>(_mm256_shuffle_epi32(reinterpret_cast<__m256i>(index), 0xa0));
  const Indices<float> halves = low + low + Indices<float>{0, 1, 0, 1, 0, 1, 0, 1};
  const auto as_floats = reinterpret_cast<Vector<float>>(table[0]);
  return reinterpret_cast<Vector<double>>(permute(&as_floats, halves));
}

#include "bitsliced/kernel.h"

}  // namespace
}  // namespace accelerator
ACCELERATOR_DISABLE

accelerator::Kernels accelerator::avx2_kernels() { return kKernels; }
#endif
