// Usage: predict MODEL.onnx [ACCELERATOR_LIBRARY] < rows.tsv
// Reads tab-separated rows in the order of the model's columns. Prints each row's outputs, tab-separated.
#include <onnxruntime_cxx_api.h>

#include <iostream>
#include <limits>
#include <string>
#include <vector>

namespace {

using Row = std::vector<std::string>;

std::vector<Row> read_rows(std::istream& in) {
  std::vector<Row> rows;
  for (std::string line; std::getline(in, line);) {
    Row& row = rows.emplace_back(1);
    for (const char c : line) {
      if (c == '\t')
        row.emplace_back();
      else if (c != '\r')
        row.back() += c;
    }
  }
  return rows;
}

// An empty cell is a missing value: NaN for a number, and the empty string for text.
double number(const std::string& cell) {
  return cell.empty() ? std::numeric_limits<double>::quiet_NaN() : std::stod(cell);
}

Ort::Value tensor_of(const Row& cells, std::vector<int64_t> shape, ONNXTensorElementDataType type) {
  const Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value tensor = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type);
  for (size_t i = 0; i < cells.size(); ++i) {
    switch (type) {
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
        tensor.GetTensorMutableData<float>()[i] = static_cast<float>(number(cells[i]));
        break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: tensor.GetTensorMutableData<double>()[i] = number(cells[i]); break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: tensor.GetTensorMutableData<int64_t>()[i] = std::stoll(cells[i]); break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: tensor.GetTensorMutableData<bool>()[i] = std::stoi(cells[i]); break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: tensor.FillStringTensorElement(cells[i].c_str(), i); break;
      default: throw std::runtime_error("an input has a type that this example does not fill");
    }
  }
  return tensor;
}

// Ask each output for its type: a label is int64 or text, never float.
void print(const Ort::Value& tensor, size_t i) {
  switch (tensor.GetTensorTypeAndShapeInfo().GetElementType()) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: std::cout << tensor.GetTensorData<float>()[i]; break;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: std::cout << tensor.GetTensorData<double>()[i]; break;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: std::cout << tensor.GetTensorData<int64_t>()[i]; break;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: std::cout << tensor.GetStringTensorElement(i); break;
    default: throw std::runtime_error("an output has a type that this example does not print");
  }
}

std::vector<const char*> pointers(const Row& names) {
  std::vector<const char*> result;
  for (const auto& name : names) result.push_back(name.c_str());
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw std::runtime_error("usage: predict MODEL.onnx [ACCELERATOR_LIBRARY] < rows.tsv");
  const Ort::Env env;
  Ort::SessionOptions options;
  if (argc == 3) options.RegisterCustomOpsLibrary(argv[2]);
  Ort::Session session(env, argv[1], options);
  const std::vector<Row> rows = read_rows(std::cin);
  const Row input_names = session.GetInputNames(), output_names = session.GetOutputNames();

  std::vector<Ort::Value> inputs;
  for (size_t input = 0, first = 0; input < input_names.size(); ++input) {
    const Ort::TypeInfo declared = session.GetInputTypeInfo(input);
    std::vector<int64_t> shape = declared.GetTensorTypeAndShapeInfo().GetShape();  // [n, columns] or [n]
    shape.at(0) = static_cast<int64_t>(rows.size());
    const int64_t width = shape.size() == 1 ? 1 : shape[1];
    Row cells;
    for (const Row& row : rows)
      for (int64_t column = 0; column < width; ++column) cells.push_back(row.at(first + column));
    const auto type = declared.GetTensorTypeAndShapeInfo().GetElementType();
    inputs.push_back(tensor_of(cells, shape, type));
    first += width;
  }

  const auto outputs = session.Run(Ort::RunOptions{}, pointers(input_names).data(), inputs.data(), inputs.size(),
                                   pointers(output_names).data(), output_names.size());
  std::cout.precision(17);
  for (size_t row = 0; row < rows.size(); ++row) {
    const char* separator = "";
    for (const Ort::Value& output : outputs) {
      if (!output.IsTensor()) throw std::runtime_error("an output is not a tensor: export with zipmap=False");
      const size_t width = output.GetTensorTypeAndShapeInfo().GetElementCount() / rows.size();
      for (size_t column = 0; column < width; ++column, separator = "\t") {
        std::cout << separator;
        print(output, row * width + column);
      }
    }
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
