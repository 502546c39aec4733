// onnxruntime's tensors, attributes and threads, with exceptions in place of status codes.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "format/attributes.h"
#include "onnxruntime/api.h"

namespace accelerator::ort {

// Throws if `status` is an error.
void check(const Api& api, OrtStatus* status);

// No exception may pass through the C API.
template <class Action>
OrtStatus* status_of(const Api& api, const Action& action) {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(kInvalidArgument, (std::string("skl2onnx-ext-accelerator: ") + error.what()).c_str());
  }
}

// Valid as long as the value.
struct TensorView {
  TensorView(const Api& api, const OrtValue* value);

  const OrtValue* value;
  int element_type = kAnyType;
  std::vector<int64_t> shape;
  size_t size = 0;
  void* data = nullptr;
};

class NodeAttributes final : public Attributes {
 public:
  NodeAttributes(const Api& api, const OrtKernelInfo* info) : api_(api), info_(info) {}
  [[nodiscard]] std::optional<int64_t> integer(const char* name) const override;
  [[nodiscard]] std::vector<int64_t> integers(const char* name) const override;
  [[nodiscard]] std::vector<float> floats(const char* name) const override;
  [[nodiscard]] std::optional<Tensor> tensor(const char* name) const override;
  [[nodiscard]] std::string bytes(const char* name) const override;

 private:
  const Api& api_;
  const OrtKernelInfo* info_;
};

// A copy of the strings of a tensor, since the C API gives no view of them.
struct Strings {
  std::vector<char> bytes;
  std::vector<std::string_view> views;
};

// One run of one node.
class Context {
 public:
  Context(const Api& api, OrtKernelContext* context) : api_(api), context_(context) {}

  [[nodiscard]] size_t input_count() const;
  [[nodiscard]] size_t output_count() const;
  [[nodiscard]] TensorView input(size_t index) const;
  [[nodiscard]] Strings strings(const TensorView& input) const;
  // Allocates the output, and returns its elements.
  [[nodiscard]] void* output(const std::vector<int64_t>& shape) const;
  // For an operator with several outputs, whose types the file declares.
  [[nodiscard]] TensorView output_tensor(size_t index, const std::vector<int64_t>& shape) const;
  void fill(const TensorView& output, const std::vector<std::string>& strings) const;
  // Calls `task(0)` to `task(count - 1)` on the session's threads, and throws if one of them did.
  void parallel_for(size_t count, const std::function<void(size_t)>& task) const;

 private:
  [[nodiscard]] OrtValue* allocate(size_t index, const std::vector<int64_t>& shape) const;

  const Api& api_;
  OrtKernelContext* context_;
};

// One node of one session. It does not change after loading, so any number of threads can run it at once.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void compute(const Context& context) const = 0;
};

}  // namespace accelerator::ort
