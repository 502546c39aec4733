#include "onnxruntime/forest_kernel.h"

#include <algorithm>
#include <cstdlib>

#include "format/readers.h"
#include "instruction_sets.h"
#include "predictor.h"

namespace accelerator {
namespace {

ort::TensorView matrix(const ort::Context& context, size_t index, int element_type, size_t width) {
  ort::TensorView view = context.input(index);
  require(view.element_type == element_type, "an input of the trees does not have the type of their thresholds");
  if (view.shape.size() == 2 && view.shape[1] == static_cast<int64_t>(width)) return view;
  throw std::invalid_argument("the trees need a matrix of " + std::to_string(width) + " columns as their input.");
}

class ForestKernel final : public ort::Kernel {
 public:
  template <class Trees>
  explicit ForestKernel(const Trees& trees)
      : predictor_(make_predictor(trees, choose_instruction_set(std::getenv(kInstructionSetVariable)))) {}

  void compute(const ort::Context& context) const override {
    const Signature& signature = predictor_->signature();
    const auto features =
        matrix(context, 0, signature.has_double_input ? ort::kDouble : ort::kFloat, signature.n_features);
    Batch batch{features.data, nullptr, nullptr};
    if (signature.n_code_columns > 0) {
      const auto codes = matrix(context, 1, ort::kInt32, signature.n_code_columns);
      require(codes.shape[0] == features.shape[0], "the features and the codes differ in their number of rows");
      batch.codes = static_cast<const int32_t*>(codes.data);
    }
    batch.outputs = context.output({features.shape[0], static_cast<int64_t>(signature.n_outputs)});

    const size_t n_rows = features.shape[0];
    context.parallel_for((n_rows + kRowsPerTask - 1) / kRowsPerTask, [&](size_t i) {
      predictor_->predict(batch, i * kRowsPerTask, std::min(kRowsPerTask, n_rows - i * kRowsPerTask));
    });
  }

 private:
  std::unique_ptr<const Predictor> predictor_;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_forest(const Attributes& attributes, int output_type) {
  return std::make_unique<ForestKernel>(read_forest(attributes, false, output_type == ort::kDouble));
}

std::unique_ptr<ort::Kernel> load_categorical_forest(const Attributes& attributes, int output_type) {
  return std::make_unique<ForestKernel>(read_forest(attributes, true, output_type == ort::kDouble));
}

std::unique_ptr<ort::Kernel> load_symmetric_forest(const Attributes& attributes, int output_type) {
  return std::make_unique<ForestKernel>(read_symmetric_forest(attributes, output_type == ort::kDouble));
}

}  // namespace accelerator
