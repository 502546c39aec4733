// Usage: predict MODEL.onnx [ACCELERATOR_LIBRARY] < rows.jsonl
// Reads a record from each line of JSON, and prints its results, with the explanations if the file has any.
#include <skl2onnx_ext.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw std::runtime_error("usage: predict MODEL.onnx [ACCELERATOR_LIBRARY] < rows.jsonl");
  skl2onnx_ext::Options options;
  if (argc == 3) options.accelerator = argv[2];
  const skl2onnx_ext::Predictor predictor(argv[1], options);

  std::vector<skl2onnx_ext::Record> records;
  for (std::string line; std::getline(std::cin >> std::ws, line);) records.push_back(skl2onnx_ext::Record::parse(line));
  for (const skl2onnx_ext::Result& result : predictor.predict(records, predictor.can_explain()))
    std::cout << result << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
