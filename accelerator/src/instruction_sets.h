// One binary holds a kernel for each instruction set, and chooses among them when a session loads.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "bitsliced/program.h"
#include "shap/program.h"

namespace accelerator {

inline constexpr const char* kInstructionSetVariable = "SKL2ONNX_EXT_INSTRUCTION_SET";

template <class Input, class Sum>
struct BitslicedKernel {
  size_t rows_per_block;
  void (*run)(const Program<Input, Sum>&, const Rows<Input, Sum>&);
};

using Kernels = std::tuple<BitslicedKernel<float, float>, BitslicedKernel<float, double>,
                           BitslicedKernel<double, float>, BitslicedKernel<double, double>>;

// Each is kernel.h, compiled by the file of its name. The first two exist only on x86-64.
Kernels avx512_kernels();
Kernels avx2_kernels();
Kernels portable_kernels();

struct InstructionSet {
  const char* name;
  Kernels (*kernels)();
  shap::Kernel (*shap_kernel)();
  bool has_avx2;
};

// Those that this CPU can run, fastest first.
std::vector<InstructionSet> supported_instruction_sets();
std::string supported_instruction_set_names();

// The one that `name` asks for, or the fastest if that is null or empty.
InstructionSet choose_instruction_set(const char* name);

template <class Input, class Sum>
BitslicedKernel<Input, Sum> kernel_for(InstructionSet instruction_set) {
  return std::get<BitslicedKernel<Input, Sum>>(instruction_set.kernels());
}

}  // namespace accelerator
