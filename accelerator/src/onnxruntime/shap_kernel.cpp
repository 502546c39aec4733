#include "onnxruntime/shap_kernel.h"

#include <algorithm>
#include <cstdlib>

#include "format/readers.h"
#include "instruction_sets.h"
#include "shap/explainer.h"

namespace accelerator {
namespace {

shap::Matrix::Type type_of(const ort::TensorView& input) {
  if (input.element_type == ort::kUint8) return shap::Matrix::Type::kUint8;
  if (input.element_type == ort::kFloat) return shap::Matrix::Type::kFloat;
  require(input.element_type == ort::kDouble, "an input of the SHAP values is not of uint8, float or double");
  return shap::Matrix::Type::kDouble;
}

template <class T>
class ShapKernel final : public ort::Kernel {
 public:
  ShapKernel(const shap::Forest& forest, shap::Kernel kernel) : explainer_(forest, kernel) {}

  void compute(const ort::Context& context) const override {
    std::vector<shap::Matrix> inputs;
    size_t n_rows = 0, n_columns = 0;
    for (size_t i = 0; i < context.input_count(); ++i) {
      const ort::TensorView input = context.input(i);
      require(input.shape.size() == 2 && (i == 0 || static_cast<size_t>(input.shape[0]) == n_rows),
              "the inputs of the SHAP values are not matrices with the same rows");
      inputs.push_back({input.data, type_of(input), static_cast<size_t>(input.shape[1])});
      n_rows = input.shape[0];
      n_columns += input.shape[1];
    }
    require(n_columns == explainer_.n_columns(), "the inputs of the SHAP values do not have n_columns columns");
    auto* result =
        static_cast<T*>(context.output({static_cast<int64_t>(n_rows), static_cast<int64_t>(explainer_.width())}));
    context.parallel_for((n_rows + shap::kBlockRows - 1) / shap::kBlockRows, [&](size_t block) {
      const size_t first = block * shap::kBlockRows;
      explainer_.explain(inputs, first, std::min(shap::kBlockRows, n_rows - first), result);
    });
  }

 private:
  shap::Explainer<T> explainer_;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_tree_shap(const Attributes& attributes, int output_type) {
  const shap::Kernel kernel = choose_instruction_set(std::getenv(kInstructionSetVariable)).shap_kernel();
  const shap::Forest forest = read_shap_forest(attributes);
  if (output_type == ort::kDouble) return std::make_unique<ShapKernel<double>>(forest, kernel);
  return std::make_unique<ShapKernel<float>>(forest, kernel);
}

}  // namespace accelerator
