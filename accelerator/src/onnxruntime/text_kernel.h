// The kernel of the operator that computes features from text.
#pragma once

#include "onnxruntime/wrappers.h"

namespace accelerator {

std::unique_ptr<ort::Kernel> load_text_features(const Attributes& attributes, int output_type);

}  // namespace accelerator
