#include "onnxruntime/text_kernel.h"

#include <cstdlib>
#include <deque>

#include "instruction_sets.h"
#include "text/program.h"

namespace accelerator {
namespace {

constexpr size_t kRowsPerTask = 1024;

// Views of texts that lie side by side, as in an array of Arrow.
std::vector<text::Text> texts_in(const ort::TensorView& bytes, const ort::TensorView& offsets) {
  require(bytes.element_type == ort::kUint8 && offsets.element_type == ort::kInt64, "a buffer has the wrong type");
  const auto* starts = static_cast<const uint64_t*>(offsets.data);
  std::vector<text::Text> texts(std::max<size_t>(offsets.size, 1) - 1);
  for (size_t i = 0; i < texts.size(); ++i) {
    const uint64_t start = starts[i], end = starts[i + 1];
    if (start > end || end > bytes.size) throw std::invalid_argument("the offsets of the texts are out of range.");
    texts[i] = {static_cast<const char*>(bytes.data) + start, static_cast<size_t>(end - start)};
  }
  return texts;
}

// One input of the program, and the memory that its matrix points into.
struct Input {
  // `positions` and `buffers` are the numbers of further inputs of the node, or negative.
  Input(const ort::Context& context, size_t index, int64_t positions, int64_t buffers) {
    const ort::TensorView tensor = context.input(index);
    require(tensor.shape.size() == 1 || tensor.shape.size() == 2, "an input is neither a vector nor a matrix");
    n_rows = tensor.shape[0];
    matrix = {tensor.element_type, tensor.data, tensor.shape.size() == 1 ? 1 : static_cast<size_t>(tensor.shape[1])};
    if (tensor.element_type == ort::kString) {
      if (n_rows == 0 && buffers >= 0 && matrix.width == 1) {
        strings.views = texts_in(context.input(buffers), context.input(buffers + 1));
        n_rows = strings.views.size();
      } else {
        strings = context.strings(tensor);
      }
      matrix.data = strings.views.data();
    }
    if (positions >= 0) choose_rows(context.input(positions));
  }

  void choose_rows(const ort::TensorView& positions) {
    require(positions.element_type == ort::kInt64, "the positions have the wrong type");
    matrix.rows = static_cast<const uint64_t*>(positions.data);
    if (std::any_of(matrix.rows, matrix.rows + positions.size, [&](uint64_t row) { return row >= n_rows; })) {
      throw std::invalid_argument("a position is out of the range of the distinct texts.");
    }
    n_rows = positions.size;
  }

  size_t n_rows;
  text::Matrix matrix{};
  ort::Strings strings;
};

class TextKernel final : public ort::Kernel {
 public:
  explicit TextKernel(const Attributes& attributes)
      : program_(attributes, choose_instruction_set(std::getenv(kInstructionSetVariable)).has_avx2),
        positions_(attributes.integers("position_inputs")),
        buffers_(with_length(attributes.integers("buffer_inputs"), positions_.size(), "buffer_inputs")) {
    for (const int64_t each : buffers_) in_range(each, -1, kMaxColumns, "buffer_inputs");
  }

  void compute(const ort::Context& context) const override {
    const bool is_direct = !positions_.empty();
    std::deque<Input> owners;
    std::vector<text::Matrix> inputs, outputs;
    for (size_t i = 0, count = is_direct ? positions_.size() : context.input_count(); i < count; ++i) {
      const Input& input =
          owners.emplace_back(context, i, is_direct ? positions_[i] : -1, is_direct ? buffers_[i] : -1);
      if (input.n_rows != owners[0].n_rows) throw std::invalid_argument("the inputs differ in their number of rows.");
      inputs.push_back(input.matrix);
    }
    const size_t n_rows = owners.at(0).n_rows;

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
  std::vector<int64_t> positions_, buffers_;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_text_features(const Attributes& attributes, int /*output_type*/) {
  return std::make_unique<TextKernel>(attributes);
}

}  // namespace accelerator
