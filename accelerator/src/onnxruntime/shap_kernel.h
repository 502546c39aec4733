// The operator that computes SHAP values. docs/accelerator.md defines it.
#pragma once

#include "onnxruntime/wrappers.h"

namespace accelerator {

std::unique_ptr<ort::Kernel> load_tree_shap(const Attributes& attributes, int output_type);

}  // namespace accelerator
