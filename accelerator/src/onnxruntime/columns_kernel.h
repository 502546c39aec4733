// The kernel that stacks columns of several tensors into the input of a forest.
#pragma once

#include "onnxruntime/wrappers.h"

namespace accelerator {

std::unique_ptr<ort::Kernel> load_columns(const Attributes& attributes, int output_type);

}  // namespace accelerator
