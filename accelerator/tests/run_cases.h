// The command line of a fuzzer whose cases return whether their file loaded.
#pragma once

#include <iostream>

#include "instruction_sets.h"

namespace accelerator {

inline int run_cases(int argc, char** argv, bool (*run_case)(uint64_t seed)) {
  const uint64_t count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1000;
  const uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  uint64_t n_loaded = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      n_loaded += run_case(seed);
    } catch (const std::exception& error) {
      std::cerr << "Seed " << seed << ": " << error.what() << '\n';
      return 1;
    }
  }
  std::cout << count - n_loaded << " files were refused. " << n_loaded
            << " loaded, and every algorithm agreed on them, with " << supported_instruction_set_names() << ".\n";
  return 0;
}

}  // namespace accelerator
