// The kernels of the operators that hold trees.
#pragma once

#include "onnxruntime/wrappers.h"

namespace accelerator {

std::unique_ptr<ort::Kernel> load_forest(const Attributes& attributes, int output_type);
std::unique_ptr<ort::Kernel> load_categorical_forest(const Attributes& attributes, int output_type);
std::unique_ptr<ort::Kernel> load_symmetric_forest(const Attributes& attributes, int output_type);

}  // namespace accelerator
