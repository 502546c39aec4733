// The kernels of the operators that hold trees.
#pragma once

#include "format/readers.h"
#include "onnxruntime/wrappers.h"

namespace accelerator {

std::unique_ptr<ort::Kernel> load_forest(const Attributes& attributes, ExtraFeatures extra, Form form, int output_type);

}  // namespace accelerator
