#include "onnxruntime/wrappers.h"

#include <algorithm>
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

// Null if there is no such attribute.
Owned<OrtValue> read_tensor(const Api& api, const OrtKernelInfo* info, const char* name) {
  OrtAllocator* allocator = nullptr;
  check(api, api.GetAllocatorWithDefaultOptions(&allocator));
  OrtValue* value = nullptr;
  const bool exists = succeeded(api, api.KernelInfoGetAttribute_tensor(info, name, allocator, &value));
  return {exists ? value : nullptr, api.ReleaseValue};
}

template <class To, class From>
std::vector<To> converted(const TensorView& view) {
  const auto* values = static_cast<const From*>(view.data);
  return std::vector<To>(values, values + view.size);
}

}  // namespace

void check(const Api& api, OrtStatus* status) {
  if (const Owned<OrtStatus> error{status, api.ReleaseStatus}) throw std::runtime_error(api.GetErrorMessage(status));
}

TensorView::TensorView(const Api& api, const OrtValue* value) : value(value) {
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
  // The tensor comes first, because onnxruntime reads any attribute as a list, which is then empty.
  const Owned<OrtValue> value = read_tensor(api_, info_, name);
  if (!value) return read_list(api_, info_, name, api_.KernelInfoGetAttributeArray_int64);
  const TensorView view(api_, value.get());
  if (view.element_type == kUint8) return converted<int64_t, uint8_t>(view);
  if (view.element_type == kInt8) return converted<int64_t, int8_t>(view);
  if (view.element_type == kUint16) return converted<int64_t, uint16_t>(view);
  if (view.element_type == kInt16) return converted<int64_t, int16_t>(view);
  if (view.element_type == kUint32) return converted<int64_t, uint32_t>(view);
  if (view.element_type == kInt32) return converted<int64_t, int32_t>(view);
  if (view.element_type == kUint64) return converted<int64_t, uint64_t>(view);
  if (view.element_type == kInt64) return converted<int64_t, int64_t>(view);
  return {};
}

std::vector<float> NodeAttributes::floats(const char* name) const {
  return read_list(api_, info_, name, api_.KernelInfoGetAttributeArray_float);
}

std::optional<Tensor> NodeAttributes::tensor(const char* name) const {
  const Owned<OrtValue> value = read_tensor(api_, info_, name);
  if (!value) return std::nullopt;
  const TensorView view(api_, value.get());
  if (view.element_type == kFloat) return Tensor{view.shape, converted<double, float>(view), false};
  if (view.element_type == kDouble) return Tensor{view.shape, converted<double, double>(view), true};
  throw FormatError(std::string(name) + " is neither float nor double");
}

std::string NodeAttributes::bytes(const char* name) const {
  if (const Owned<OrtValue> value = read_tensor(api_, info_, name)) {
    const TensorView view(api_, value.get());
    if (view.element_type != kUint8 || view.size == 0) return {};
    return {static_cast<const char*>(view.data), view.size};
  }
  const std::vector<char> terminated = read_list(api_, info_, name, api_.KernelInfoGetAttribute_string);
  return terminated.empty() ? std::string() : std::string(terminated.begin(), terminated.end() - 1);
}

Strings Context::strings(const TensorView& input) const {
  std::vector<size_t> offsets(input.size + 1);
  check(api_, api_.GetStringTensorDataLength(input.value, &offsets.back()));
  Strings copy{std::vector<char>(offsets.back() + 1), std::vector<std::string_view>(input.size)};
  check(api_, api_.GetStringTensorContent(input.value, copy.bytes.data(), offsets.back(), offsets.data(), input.size));
  for (size_t i = 0; i < input.size; ++i) copy.views[i] = {&copy.bytes[offsets[i]], offsets[i + 1] - offsets[i]};
  return copy;
}

size_t Context::output_count() const {
  size_t count = 0;
  check(api_, api_.KernelContext_GetOutputCount(context_, &count));
  return count;
}

size_t Context::input_count() const {
  size_t count = 0;
  check(api_, api_.KernelContext_GetInputCount(context_, &count));
  return count;
}

TensorView Context::input(size_t index) const {
  require(index < input_count(), "an input of an operator is missing");
  const OrtValue* value = nullptr;
  check(api_, api_.KernelContext_GetInput(context_, index, &value));
  require(value != nullptr, "an input of an operator is missing");
  return {api_, value};
}

OrtValue* Context::allocate(size_t index, const std::vector<int64_t>& shape) const {
  OrtValue* value = nullptr;
  check(api_, api_.KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
  require(value != nullptr, "the output of an operator is missing");
  return value;
}

void* Context::output(const std::vector<int64_t>& shape) const {
  void* data = nullptr;
  check(api_, api_.GetTensorMutableData(allocate(0, shape), &data));
  return data;
}

TensorView Context::output_tensor(size_t index, const std::vector<int64_t>& shape) const {
  return {api_, allocate(index, shape)};
}

void Context::fill(const TensorView& output, const std::vector<std::string>& strings) const {
  auto* value = const_cast<OrtValue*>(output.value);
  for (size_t i = 0; i < strings.size(); ++i) {
    char* buffer = nullptr;
    check(api_, api_.GetResizedStringTensorElementBuffer(value, i, strings[i].size(), &buffer));
    std::copy(strings[i].begin(), strings[i].end(), buffer);
  }
}

void Context::parallel_for(size_t count, const std::function<void(size_t)>& task) const {
  if (count == 1) task(0);
  if (count <= 1) return;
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
  check(api_, api_.KernelContext_ParallelFor(context_, call, count, 0, &guarded));
  if (error) std::rethrow_exception(error);
}

}  // namespace accelerator::ort
