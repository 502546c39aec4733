// Compiles only if src/onnxruntime/api.h agrees with onnxruntime's own header.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "onnxruntime/api.h"

namespace {

namespace ort = accelerator::ort;

// The type with int in place of each enum.
template <class T>
struct WithoutEnums {
  static_assert(!std::is_enum_v<T> || sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};

template <class T>
using Plain = typename WithoutEnums<T>::type;

template <class T>
struct WithoutEnums<T*> {
  using type = Plain<T>*;
};

template <class Result, class... Parameters, bool kNoexcept>
struct WithoutEnums<Result(Parameters...) noexcept(kNoexcept)> {
  using type = Plain<Result>(Plain<Parameters>...);
};

}  // namespace

#define CHECK_ENTRY(position, name, ...)                               \
  static_assert(offsetof(OrtApi, name) == (position) * sizeof(void*)); \
  static_assert(std::is_same_v<Plain<decltype(OrtApi::name)>, decltype(ort::Api::name)>);
ACCELERATOR_API_ENTRIES(CHECK_ENTRY)

#define CHECK_OFFSET(Ours, Theirs, name) static_assert(offsetof(ort::Ours, name) == offsetof(Theirs, name))
#define CHECK_MEMBER(Ours, Theirs, name) \
  CHECK_OFFSET(Ours, Theirs, name);      \
  static_assert(std::is_same_v<Plain<decltype(Theirs::name)>, decltype(ort::Ours::name)>)
CHECK_MEMBER(ApiBase, OrtApiBase, GetApi);
CHECK_MEMBER(CustomOp, OrtCustomOp, version);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetName);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetExecutionProviderType);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetInputType);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetInputTypeCount);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetOutputType);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetOutputTypeCount);
CHECK_MEMBER(CustomOp, OrtCustomOp, KernelDestroy);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetInputCharacteristic);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetOutputCharacteristic);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetInputMemoryType);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetVariadicInputMinArity);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetVariadicInputHomogeneity);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetVariadicOutputMinArity);
CHECK_MEMBER(CustomOp, OrtCustomOp, GetVariadicOutputHomogeneity);
CHECK_MEMBER(CustomOp, OrtCustomOp, CreateKernelV2);
CHECK_MEMBER(CustomOp, OrtCustomOp, KernelComputeV2);
CHECK_OFFSET(CustomOp, OrtCustomOp, ReleaseAliasMap);

static_assert(ort::kApiVersion <= ORT_API_VERSION);
static_assert(ort::kAnyType == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
static_assert(ort::kFloat == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
static_assert(ort::kUint8 == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
static_assert(ort::kInt8 == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8);
static_assert(ort::kUint16 == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16);
static_assert(ort::kInt16 == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16);
static_assert(ort::kUint32 == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32);
static_assert(ort::kUint64 == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64);
static_assert(ort::kInt64 == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
static_assert(ort::kString == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
static_assert(ort::kBool == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL);
static_assert(ort::kInt32 == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32);
static_assert(ort::kDouble == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE);
static_assert(ort::kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(ort::kRequired == INPUT_OUTPUT_REQUIRED);
static_assert(ort::kVariadic == INPUT_OUTPUT_VARIADIC);
static_assert(ort::kDefaultMemory == OrtMemTypeDefault);
