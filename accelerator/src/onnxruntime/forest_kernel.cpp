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

// Large tasks are made equal, and a batch has at least a few of them, so that other threads have work.
size_t task_rows(size_t n_rows, size_t most) {
  constexpr size_t kMinTasks = 2;
  const size_t n_tasks = std::max(kMinTasks, (n_rows + most - 1) / most);
  return std::max(kRowsPerTask, (n_rows + n_tasks - 1) / n_tasks);
}

class ForestKernel final : public ort::Kernel {
 public:
  explicit ForestKernel(std::unique_ptr<const Predictor> predictor) : predictor_(std::move(predictor)) {}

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

    const size_t n_rows = features.shape[0], size = task_rows(n_rows, predictor_->rows_per_task());
    context.parallel_for((n_rows + size - 1) / size,
                         [&](size_t i) { predictor_->predict(batch, i * size, std::min(size, n_rows - i * size)); });
  }

 private:
  std::unique_ptr<const Predictor> predictor_;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_forest(const Attributes& attributes, ExtraFeatures extra, Form form,
                                         int output_type) {
  const InstructionSet instruction_set = choose_instruction_set(std::getenv(kInstructionSetVariable));
  const bool is_double = output_type == ort::kDouble, has_sets = extra == ExtraFeatures::kCategorySets;
  Ctrs ctrs = extra == ExtraFeatures::kCtrs ? read_ctrs(attributes) : Ctrs();
  const size_t n_ctrs = ctrs.ctrs.size();
  auto trees = form == Form::kSymmetric
                   ? make_predictor(read_symmetric_forest(attributes, is_double, n_ctrs), instruction_set)
                   : make_predictor(read_forest(attributes, form, has_sets, is_double, n_ctrs), instruction_set);
  return std::make_unique<ForestKernel>(n_ctrs > 0 ? with_ctrs(std::move(ctrs), std::move(trees)) : std::move(trees));
}

}  // namespace accelerator
