#include "simd/prelude.h"

#ifdef __x86_64__
ACCELERATOR_ENABLE("avx2")
namespace accelerator {
namespace {

constexpr size_t kVectorBytes = 32, kPermuteBytes = 32;
#include "simd/vectors.h"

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

#define ACCELERATOR_HAS_BYTE_PLANES

// Adds `table[leaf]` to four vectors of sums, where byte `j` of each lane of `leaves` is that lane's leaf in `sums[j]`.
// A shuffle gives 0 for a negative index, so a leaf collects the runs up to its own, and their XOR is its own run.
template <size_t kRuns>
[[gnu::always_inline]] inline void add_from_planes(const uint8_t* planes, Indices<float> leaves, Vector<float>* sums) {
  const __m256i by_slice =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  __m256i index = _mm256_shuffle_epi8(reinterpret_cast<__m256i>(leaves), by_slice);
  __m256i bytes[4]{};  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
  for (size_t run = 0; run < kRuns; ++run, index = _mm256_sub_epi8(index, _mm256_set1_epi8(16))) {
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      const __m128i table = _mm_loadu_si128(reinterpret_cast<const __m128i*>(planes) + 4 * run + i);
      bytes[i] ^= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), index);
    }
  }
  const __m256i low01 = _mm256_unpacklo_epi8(bytes[0], bytes[1]), low23 = _mm256_unpacklo_epi8(bytes[2], bytes[3]);
  const __m256i high01 = _mm256_unpackhi_epi8(bytes[0], bytes[1]), high23 = _mm256_unpackhi_epi8(bytes[2], bytes[3]);
  sums[0] += reinterpret_cast<Vector<float>>(_mm256_unpacklo_epi16(low01, low23));
  sums[1] += reinterpret_cast<Vector<float>>(_mm256_unpackhi_epi16(low01, low23));
  sums[2] += reinterpret_cast<Vector<float>>(_mm256_unpacklo_epi16(high01, high23));
  sums[3] += reinterpret_cast<Vector<float>>(_mm256_unpackhi_epi16(high01, high23));
}

#include "bitsliced/kernel.h"

}  // namespace
}  // namespace accelerator
ACCELERATOR_DISABLE

accelerator::Kernels accelerator::avx2_kernels() { return kKernels; }
#endif
