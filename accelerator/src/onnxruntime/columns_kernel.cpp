#include "onnxruntime/columns_kernel.h"

#include <algorithm>

namespace accelerator {
namespace {

// So many rows of the output stay in the cache while each run fills its columns.
constexpr size_t kRowsPerBlock = 256;

// Consecutive columns of one input. Unless `rows` is -1, that input holds the position of each row in the first.
struct Run {
  uint32_t input;
  int64_t rows;
  size_t start, length;
};

template <class Output>
class ColumnsKernel final : public ort::Kernel {
 public:
  explicit ColumnsKernel(const Attributes& attributes) {
    require_format_version(attributes);
    const auto inputs = attributes.integers("run_inputs");
    const auto per_run = [&](const char* name) { return with_length(attributes.integers(name), inputs.size(), name); };
    const auto rows = per_run("run_rows"), starts = per_run("run_starts"), lengths = per_run("run_lengths");
    for (size_t i = 0; i < inputs.size(); ++i) {
      in_range(rows[i], -1, kMaxColumns, "run_rows");
      runs_.push_back({in_range(inputs[i], 0, kMaxColumns, "run_inputs"), rows[i],
                       in_range(starts[i], 0, kMaxColumns, "run_starts"),
                       in_range(lengths[i], 1, kMaxColumns, "run_lengths")});
      width_ += runs_.back().length;
    }
    in_range(static_cast<int64_t>(width_), 1, kMaxColumns, "the sum of run_lengths");
  }

  void compute(const ort::Context& context) const override {
    std::vector<ort::TensorView> inputs;
    inputs.reserve(context.input_count());
    for (size_t i = 0, count = context.input_count(); i < count; ++i) inputs.push_back(context.input(i));
    const size_t n_rows = checked_rows(runs_[0], inputs);
    for (size_t i = 1; i < runs_.size(); ++i) {
      if (checked_rows(runs_[i], inputs) != n_rows) throw std::invalid_argument("the inputs differ in their rows.");
    }
    auto* output = static_cast<Output*>(context.output({static_cast<int64_t>(n_rows), static_cast<int64_t>(width_)}));
    for (size_t first = 0; first < n_rows; first += kRowsPerBlock) {
      Output* columns = output + first * width_;
      for (const Run& run : runs_) {
        const auto* rows = run.rows < 0 ? nullptr : static_cast<const int64_t*>(inputs[run.rows].data);
        copier_for(inputs[run.input].element_type)(run, inputs[run.input], rows, first,
                                                   std::min(first + kRowsPerBlock, n_rows), columns, width_);
        columns += run.length;
      }
    }
  }

 private:
  static size_t checked_rows(const Run& run, const std::vector<ort::TensorView>& inputs) {
    require(run.input < inputs.size() && run.rows < length_of(inputs), "a run names an input that is absent");
    const std::vector<int64_t>& shape = inputs[run.input].shape;
    require(shape.size() == 2 && run.start + run.length <= static_cast<size_t>(shape[1]), "a run exceeds its input");
    if (run.rows < 0) return shape[0];
    const ort::TensorView& rows = inputs[run.rows];
    require(rows.element_type == ort::kInt64 && rows.shape.size() == 1, "positions are not a vector of int64");
    return rows.size;
  }

  template <class Input>
  static void copy(const Run& run, const ort::TensorView& input, const int64_t* rows, size_t first, size_t end,
                   Output* __restrict output, size_t width) {
    const Input* values = static_cast<const Input*>(input.data) + run.start;
    const size_t height = input.shape[0], stride = input.shape[1], length = run.length;
    if (rows == nullptr && length == 1) {
      for (size_t row = first; row < end; ++row, output += width) *output = static_cast<Output>(values[row * stride]);
      return;
    }
    for (size_t row = first; row < end; ++row, output += width) {
      const size_t source = rows == nullptr ? row : rows[row];
      if (source >= height) throw std::invalid_argument("the position of a row is out of range.");
      for (size_t i = 0; i < length; ++i) output[i] = static_cast<Output>(values[source * stride + i]);
    }
  }

  static auto copier_for(int element_type) {
    if (element_type == ort::kInt64) return copy<int64_t>;
    if (element_type == ort::kInt32) return copy<int32_t>;
    if (element_type == ort::kUint8 || element_type == ort::kBool) return copy<uint8_t>;
    if constexpr (std::is_floating_point_v<Output>) {
      if (element_type == ort::kDouble) return copy<double>;
      if (element_type == ort::kFloat) return copy<float>;
    }
    throw FormatError("an input of the columns has a type that they do not take");
  }

  std::vector<Run> runs_;
  size_t width_ = 0;
};

}  // namespace

std::unique_ptr<ort::Kernel> load_columns(const Attributes& attributes, int output_type) {
  if (output_type == ort::kInt32) return std::make_unique<ColumnsKernel<int32_t>>(attributes);
  if (output_type == ort::kDouble) return std::make_unique<ColumnsKernel<double>>(attributes);
  return std::make_unique<ColumnsKernel<float>>(attributes);
}

}  // namespace accelerator
