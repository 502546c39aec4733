#include "instruction_sets.h"

#include <stdexcept>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace accelerator {

#ifdef __x86_64__
namespace {

// The register state that the operating system must save, as bits of XCR0.
constexpr unsigned kAvxState = 0x06;
constexpr unsigned kAvx512State = 0xE6;

// `features` are bits of EBX in leaf 7. __builtin_cpu_supports is always false with the runtime library of Zig.
bool can_run(unsigned features, unsigned state) {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || (ecx & bit_OSXSAVE) == 0 || (ecx & bit_FMA) == 0) return false;
  __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  if ((eax & state) != state) return false;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & features) == features;
}

}  // namespace
#endif

std::vector<InstructionSet> supported_instruction_sets() {
  std::vector<InstructionSet> supported;
#ifdef __x86_64__
  static const bool has_avx512 = can_run(bit_AVX512F | bit_AVX512DQ, kAvx512State);
  static const bool has_avx2 = can_run(bit_AVX2, kAvxState);
  if (has_avx512) supported.push_back({"avx512", avx512_kernels, shap::avx512_kernel, true});
  if (has_avx2) supported.push_back({"avx2", avx2_kernels, shap::avx2_kernel, true});
#endif
  supported.push_back({"portable", portable_kernels, shap::portable_kernel, false});
  return supported;
}

std::string supported_instruction_set_names() {
  std::string names;
  for (const InstructionSet& each : supported_instruction_sets())
    names += (names.empty() ? "" : ", ") + std::string(each.name);
  return names;
}

InstructionSet choose_instruction_set(const char* name) {
  const std::string_view wanted = name == nullptr ? "" : name;
  for (const InstructionSet& each : supported_instruction_sets()) {
    if (wanted.empty() || wanted == each.name) return each;
  }
  throw std::invalid_argument(std::string(kInstructionSetVariable) + " is '" + std::string(wanted) +
                              "'. On this CPU, unset it or use one of: " + supported_instruction_set_names() + ".");
}

}  // namespace accelerator
