// What the fuzzers share: their command line, and the rule that a valid file must load.
#pragma once

#include <iostream>
#include <stdexcept>
#include <string>

#include "instruction_sets.h"
#include "random_attributes.h"

namespace accelerator {

// Returns whether the file loaded. It may be refused only if it has faults.
template <class LoadAndCheck>
bool loads_with_faults(RandomAttributes& file, int64_t n_faults, const LoadAndCheck& load_and_check) {
  for (int64_t i = 0; i < n_faults; ++i) file.damage();
  try {
    load_and_check();
    return true;
  } catch (const std::runtime_error&) {
    if (n_faults == 0) throw;
    return false;
  }
}

// Prints how many cases returned false and true, each count followed by its text.
inline int run_cases(int argc, char** argv, bool (*run_case)(uint64_t seed),
                     const std::string& refused = "files were refused",
                     const std::string& loaded = "loaded, and every algorithm agreed on them, with " +
                                                 supported_instruction_set_names()) {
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
  std::cout << count - n_loaded << ' ' << refused << ". " << n_loaded << ' ' << loaded << ".\n";
  return 0;
}

}  // namespace accelerator
