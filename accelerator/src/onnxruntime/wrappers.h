// onnxruntime's tensors, attributes and threads, with exceptions in place of status codes.
#pragma once

#include <exception>
#include <functional>
#include <string>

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

 private:
  const Api& api_;
  const OrtKernelInfo* info_;
};

// Calls `task(0)` to `task(count - 1)` on the session's threads, and throws if one of them did.
void parallel_for(const Api& api, const OrtKernelContext* context, size_t count,
                  const std::function<void(size_t)>& task);

}  // namespace accelerator::ort
