// The kernel for any CPU. The compiler maps its vectors to SSE2 on x86-64, and to Neon on Arm.
#include "simd/prelude.h"

namespace accelerator::shap {
namespace {

constexpr size_t kVectorBytes = 16;
#include "shap/fma.h"
#include "simd/vectors.h"

unsigned lanes_at_most(Vector<double> values, double limit) {
  return static_cast<unsigned>(values[0] <= limit) | static_cast<unsigned>(values[1] <= limit) << 1;
}

#include "shap/bit_table.h"
#include "shap/kernel.h"

}  // namespace

Kernel portable_kernel() { return kKernel; }

}  // namespace accelerator::shap
