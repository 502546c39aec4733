#include "instruction_sets.h"

#include <stdexcept>
#include <string_view>

namespace accelerator {

std::vector<InstructionSet> supported_instruction_sets() {
  std::vector<InstructionSet> supported;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
    supported.push_back({"avx512", avx512_kernels, true});
  if (__builtin_cpu_supports("avx2")) supported.push_back({"avx2", avx2_kernels, true});
#endif
  supported.push_back({"portable", portable_kernels, false});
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
