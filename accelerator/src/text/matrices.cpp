#include "text/matrices.h"

#include "onnxruntime/api.h"

namespace accelerator::text {
namespace {

// Calls `copy(elements, value)` with the tensor's elements in their own type, and a value of the steps' type for them.
template <class String, class Copy>
void with_types(const Matrix& matrix, Type type, const Copy& copy) {
  const auto is = [&](int element_type, Type own) { return matrix.element_type == element_type && type == own; };
  if (is(ort::kString, Type::kText)) return copy(static_cast<String*>(matrix.data), Text());
  if (is(ort::kInt64, Type::kInteger)) return copy(static_cast<int64_t*>(matrix.data), int64_t());
  if (is(ort::kInt32, Type::kInteger)) return copy(static_cast<int32_t*>(matrix.data), int64_t());
  if (is(ort::kDouble, Type::kReal)) return copy(static_cast<double*>(matrix.data), double());
  if (is(ort::kFloat, Type::kReal)) return copy(static_cast<float*>(matrix.data), double());
  if (is(ort::kBool, Type::kReal)) return copy(static_cast<bool*>(matrix.data), double());
  throw FormatError("a tensor does not have the type of its step");
}

template <Type kType>
Step load_input(Parameters& parameters) {
  const size_t index = parameters.below(kMaxColumns, "an input"), column = parameters.below(kMaxColumns, "a column");
  return {kType, {}, [index, column](const Block& block) {
            require(index < block.inputs.size() && column < block.inputs[index].width, "a step reads a missing column");
            const Matrix& input = block.inputs[index];
            with_types<Text>(input, kType, [&](const auto* elements, auto value) {
              auto* values = static_cast<decltype(value)*>(block.result);
              const uint64_t* rows = input.rows;
              for (size_t i = 0, row = block.first_row, n_rows = block.n_rows, width = input.width; i < n_rows;
                   ++i, ++row) {
                values[i] = elements[(rows ? rows[row] : row) * width + column];
              }
            });
          }};
}

}  // namespace

StepTable input_steps() {
  return {
      {"input_integer", load_input<Type::kInteger>},
      {"input_real", load_input<Type::kReal>},
      {"input_text", load_input<Type::kText>},
  };
}

void write_column(const Matrix& output, size_t column, const Block& block, Type type, const void* values) {
  with_types<std::string>(output, type, [&](auto* elements, auto value) {
    using Element = std::remove_pointer_t<decltype(elements)>;
    elements += block.first_row * output.width + column;
    for (size_t i = 0, n_rows = block.n_rows, width = output.width; i < n_rows; ++i) {
      elements[i * width] = static_cast<Element>(static_cast<const decltype(value)*>(values)[i]);
    }
  });
}

}  // namespace accelerator::text
