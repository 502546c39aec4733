#pragma once

#include "bitsliced/program.h"
#include "forest.h"

namespace accelerator {

// No tree may have more than 2^kMaxLeafBits leaves.
template <class Input, class Sum>
Program<Input, Sum> compile(const Forest& forest);

template <class Input, class Sum>
Program<Input, Sum> compile(const SymmetricForest& forest);

}  // namespace accelerator
