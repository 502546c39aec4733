// The kernel for any CPU. The compiler maps its vectors to SSE2 on x86-64, and to Neon on Arm.
#include "simd/prelude.h"

namespace accelerator {
namespace {

constexpr size_t kVectorBytes = 16, kPermuteBytes = 0;
#include "bitsliced/kernel.h"

}  // namespace

Kernels portable_kernels() { return kKernels; }

}  // namespace accelerator
