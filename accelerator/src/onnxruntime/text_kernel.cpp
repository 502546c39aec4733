#include "onnxruntime/text_kernel.h"

#include "text/program.h"

namespace accelerator {
namespace {

constexpr size_t kRowsPerTask = 1024;

class TextKernel final : public ort::Kernel {
 public:
  explicit TextKernel(const Attributes& attributes) : program_(attributes) {}

  void compute(const ort::Context& context) const override {
    std::vector<text::Matrix> inputs(context.input_count()), outputs;
    std::vector<ort::Strings> input_strings(inputs.size());
    size_t n_rows = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ort::TensorView input = context.input(i);
      require(input.shape.size() == 1 || input.shape.size() == 2, "an input is neither a vector nor a matrix");
      if (i > 0 && static_cast<size_t>(input.shape[0]) != n_rows)
        throw std::invalid_argument("the inputs differ in their number of rows.");
      n_rows = input.shape[0];
      inputs[i] = {input.element_type, input.data, input.shape.size() == 1 ? 1 : static_cast<size_t>(input.shape[1])};
      if (input.element_type == ort::kString) {
        input_strings[i] = context.strings(input);
        inputs[i].data = input_strings[i].views.data();
      }
    }

    require(context.output_count() == program_.output_widths().size(), "the outputs differ from output_widths");
    std::vector<std::pair<ort::TensorView, std::vector<std::string>>> output_strings;
    for (const int64_t width : program_.output_widths()) {
      std::vector shape{static_cast<int64_t>(n_rows), width};
      shape.resize(width == 0 ? 1 : 2);
      const ort::TensorView output = context.output_tensor(outputs.size(), shape);
      void* data = output.data;
      if (output.element_type == ort::kString) data = output_strings.emplace_back(output, output.size).second.data();
      outputs.push_back({output.element_type, data, std::max<size_t>(width, 1)});
    }

    context.parallel_for((n_rows + kRowsPerTask - 1) / kRowsPerTask, [&](size_t i) {
      program_.run(inputs, outputs, i * kRowsPerTask, std::min(kRowsPerTask, n_rows - i * kRowsPerTask));
    });
    for (const auto& [tensor, strings] : output_strings) context.fill(tensor, strings);
  }

 private:
  text::Program program_;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_text_features(const Attributes& attributes, int /*output_type*/) {
  return std::make_unique<TextKernel>(attributes);
}

}  // namespace accelerator
