#include "onnxruntime/wrappers.h"

#include <memory>
#include <mutex>

namespace accelerator::ort {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

bool succeeded(const Api& api, OrtStatus* status) { return !Owned<OrtStatus>(status, api.ReleaseStatus); }

template <class T>
std::vector<T> read_list(const Api& api, const OrtKernelInfo* info, const char* name,
                         OrtStatus* (*read)(const OrtKernelInfo*, const char*, T*, size_t*)) {
  size_t length = 0;
  if (!succeeded(api, read(info, name, nullptr, &length))) return {};
  std::vector<T> list(length);
  check(api, read(info, name, list.data(), &length));
  return list;
}

template <class T>
std::vector<double> as_doubles(const TensorView& view) {
  const auto* values = static_cast<const T*>(view.data);
  return std::vector<double>(values, values + view.size);
}

}  // namespace

void check(const Api& api, OrtStatus* status) {
  if (const Owned<OrtStatus> error{status, api.ReleaseStatus}) throw std::runtime_error(api.GetErrorMessage(status));
}

TensorView::TensorView(const Api& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &info));
  const Owned<OrtTensorTypeAndShapeInfo> owner(info, api.ReleaseTensorTypeAndShapeInfo);
  size_t rank = 0;
  check(api, api.GetDimensionsCount(info, &rank));
  shape.resize(rank);
  check(api, api.GetDimensions(info, shape.data(), rank));
  check(api, api.GetTensorShapeElementCount(info, &size));
  check(api, api.GetTensorElementType(info, &element_type));
  check(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));  // version 18 has no entry for reading
}

std::optional<int64_t> NodeAttributes::integer(const char* name) const {
  int64_t value = 0;
  return succeeded(api_, api_.KernelInfoGetAttribute_int64(info_, name, &value)) ? std::optional(value) : std::nullopt;
}

std::vector<int64_t> NodeAttributes::integers(const char* name) const {
  return read_list(api_, info_, name, api_.KernelInfoGetAttributeArray_int64);
}

std::vector<float> NodeAttributes::floats(const char* name) const {
  return read_list(api_, info_, name, api_.KernelInfoGetAttributeArray_float);
}

std::optional<Tensor> NodeAttributes::tensor(const char* name) const {
  OrtAllocator* allocator = nullptr;
  check(api_, api_.GetAllocatorWithDefaultOptions(&allocator));
  OrtValue* value = nullptr;
  if (!succeeded(api_, api_.KernelInfoGetAttribute_tensor(info_, name, allocator, &value))) return std::nullopt;
  const Owned<OrtValue> owner(value, api_.ReleaseValue);
  const TensorView view(api_, value);
  if (view.element_type == kFloat) return Tensor{view.shape, as_doubles<float>(view), false};
  if (view.element_type == kDouble) return Tensor{view.shape, as_doubles<double>(view), true};
  throw FormatError(std::string(name) + " is neither float nor double");
}

void parallel_for(const Api& api, const OrtKernelContext* context, size_t count,
                  const std::function<void(size_t)>& task) {
  std::mutex mutex;
  std::exception_ptr error;
  auto guarded = [&](size_t i) {
    try {
      task(i);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      error = std::current_exception();
    }
  };
  const auto call = [](void* data, size_t i) { (*static_cast<decltype(guarded)*>(data))(i); };
  check(api, api.KernelContext_ParallelFor(context, call, count, 0, &guarded));
  if (error) std::rethrow_exception(error);
}

}  // namespace accelerator::ort
