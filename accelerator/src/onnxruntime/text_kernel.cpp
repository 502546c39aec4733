#include "onnxruntime/text_kernel.h"

#include "text/program.h"

namespace accelerator {
namespace {

constexpr size_t kRowsPerTask = 1024;

// Views of texts that lie side by side, as in an array of Arrow.
std::vector<text::Text> texts_in(const ort::TensorView& bytes, const ort::TensorView& offsets) {
  require(bytes.element_type == ort::kUint8 && offsets.element_type == ort::kInt64, "a buffer has the wrong type");
  const auto* starts = static_cast<const uint64_t*>(offsets.data);
  std::vector<text::Text> texts(offsets.size - 1);
  for (size_t i = 0; i < texts.size(); ++i) {
    const uint64_t start = starts[i], end = starts[i + 1];
    if (start > end || end > bytes.size) throw std::invalid_argument("the offsets of the texts are out of range.");
    texts[i] = {static_cast<const char*>(bytes.data) + start, static_cast<size_t>(end - start)};
  }
  return texts;
}

struct Inputs {
  size_t n_rows = 0;
  std::vector<text::Matrix> matrices;
  std::vector<ort::Strings> strings;
};

// The last inputs are the bytes and the offsets for each of the `buffered` ones.
Inputs read_inputs(const ort::Context& context, const std::vector<int64_t>& buffered) {
  require(context.input_count() > 2 * buffered.size(), "a buffer is missing");
  const size_t count = context.input_count() - 2 * buffered.size();
  Inputs inputs{0, {}, std::vector<ort::Strings>(count)};
  for (size_t i = 0; i < count; ++i) {
    const ort::TensorView input = context.input(i);
    require(input.shape.size() == 1 || input.shape.size() == 2, "an input is neither a vector nor a matrix");
    size_t n_rows = input.shape[0];
    text::Matrix matrix{input.element_type, input.data,
                        input.shape.size() == 1 ? 1 : static_cast<size_t>(input.shape[1])};
    if (input.element_type == ort::kString) {
      const size_t pair = std::find(buffered.begin(), buffered.end(), static_cast<int64_t>(i)) - buffered.begin();
      if (n_rows > 0 || pair == buffered.size()) {
        inputs.strings[i] = context.strings(input);
      } else if (const ort::TensorView offsets = context.input(count + 2 * pair + 1); offsets.size > 0) {
        inputs.strings[i].views = texts_in(context.input(count + 2 * pair), offsets);
        n_rows = offsets.size - 1;
        matrix.width = 1;
      }
      matrix.data = inputs.strings[i].views.data();
    }
    if (i > 0 && n_rows != inputs.n_rows) throw std::invalid_argument("the inputs differ in their number of rows.");
    inputs.n_rows = n_rows;
    inputs.matrices.push_back(matrix);
  }
  return inputs;
}

class TextKernel final : public ort::Kernel {
 public:
  explicit TextKernel(const Attributes& attributes)
      : program_(attributes), buffered_(attributes.integers("buffered_inputs")) {}

  void compute(const ort::Context& context) const override {
    const Inputs inputs = read_inputs(context, buffered_);
    const size_t n_rows = inputs.n_rows;
    std::vector<text::Matrix> outputs;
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
      program_.run(inputs.matrices, outputs, i * kRowsPerTask, std::min(kRowsPerTask, n_rows - i * kRowsPerTask));
    });
    for (const auto& [tensor, strings] : output_strings) context.fill(tensor, strings);
  }

 private:
  text::Program program_;
  std::vector<int64_t> buffered_;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_text_features(const Attributes& attributes, int /*output_type*/) {
  return std::make_unique<TextKernel>(attributes);
}

}  // namespace accelerator
