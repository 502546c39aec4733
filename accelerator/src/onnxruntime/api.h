// The part of onnxruntime's C API that the library uses, because onnxruntime's wheels have no headers.
//
// `OrtApi` is a table of function pointers that only ever grows at its end, so an entry is known by its position.
// tests/check_api.cpp compares every declaration here with the real header.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtAllocator;
struct OrtApi;
struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace accelerator::ort {

// That of onnxruntime 1.18, which later releases still serve.
inline constexpr uint32_t kApiVersion = 18;

// Values of the C API's enums, which are passed as int.
inline constexpr int kAnyType = 0, kFloat = 1, kUint8 = 2, kInt8 = 3, kUint16 = 4, kInt16 = 5, kInt32 = 6, kInt64 = 7;
inline constexpr int kString = 8, kBool = 9, kDouble = 11, kUint32 = 12, kUint64 = 13;
inline constexpr int kInvalidArgument = 2, kRequired = 0, kVariadic = 2, kDefaultMemory = 0;

// ENTRY(position, name, result, parameters...)
#define ACCELERATOR_API_ENTRIES(ENTRY)                                                                                \
  ENTRY(0, CreateStatus, OrtStatus*, int, const char*)                                                                \
  ENTRY(2, GetErrorMessage, const char*, const OrtStatus*)                                                            \
  ENTRY(26, CreateCustomOpDomain, OrtStatus*, const char*, OrtCustomOpDomain**)                                       \
  ENTRY(27, CustomOpDomain_Add, OrtStatus*, OrtCustomOpDomain*, const OrtCustomOp*)                                   \
  ENTRY(28, AddCustomOpDomain, OrtStatus*, OrtSessionOptions*, OrtCustomOpDomain*)                                    \
  ENTRY(51, GetTensorMutableData, OrtStatus*, OrtValue*, void**)                                                      \
  ENTRY(53, GetStringTensorDataLength, OrtStatus*, const OrtValue*, size_t*)                                          \
  ENTRY(54, GetStringTensorContent, OrtStatus*, const OrtValue*, void*, size_t, size_t*, size_t)                      \
  ENTRY(60, GetTensorElementType, OrtStatus*, const OrtTensorTypeAndShapeInfo*, int*)                                 \
  ENTRY(61, GetDimensionsCount, OrtStatus*, const OrtTensorTypeAndShapeInfo*, size_t*)                                \
  ENTRY(62, GetDimensions, OrtStatus*, const OrtTensorTypeAndShapeInfo*, int64_t*, size_t)                            \
  ENTRY(64, GetTensorShapeElementCount, OrtStatus*, const OrtTensorTypeAndShapeInfo*, size_t*)                        \
  ENTRY(65, GetTensorTypeAndShape, OrtStatus*, const OrtValue*, OrtTensorTypeAndShapeInfo**)                          \
  ENTRY(78, GetAllocatorWithDefaultOptions, OrtStatus*, OrtAllocator**)                                               \
  ENTRY(86, KernelInfoGetAttribute_int64, OrtStatus*, const OrtKernelInfo*, const char*, int64_t*)                    \
  ENTRY(87, KernelInfoGetAttribute_string, OrtStatus*, const OrtKernelInfo*, const char*, char*, size_t*)             \
  ENTRY(88, KernelContext_GetInputCount, OrtStatus*, const OrtKernelContext*, size_t*)                                \
  ENTRY(89, KernelContext_GetOutputCount, OrtStatus*, const OrtKernelContext*, size_t*)                               \
  ENTRY(90, KernelContext_GetInput, OrtStatus*, const OrtKernelContext*, size_t, const OrtValue**)                    \
  ENTRY(91, KernelContext_GetOutput, OrtStatus*, OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**)       \
  ENTRY(93, ReleaseStatus, void, OrtStatus*)                                                                          \
  ENTRY(96, ReleaseValue, void, OrtValue*)                                                                            \
  ENTRY(99, ReleaseTensorTypeAndShapeInfo, void, OrtTensorTypeAndShapeInfo*)                                          \
  ENTRY(162, KernelInfoGetAttributeArray_float, OrtStatus*, const OrtKernelInfo*, const char*, float*, size_t*)       \
  ENTRY(163, KernelInfoGetAttributeArray_int64, OrtStatus*, const OrtKernelInfo*, const char*, int64_t*, size_t*)     \
  ENTRY(236, KernelInfoGetAttribute_tensor, OrtStatus*, const OrtKernelInfo*, const char*, OrtAllocator*, OrtValue**) \
  ENTRY(252, GetResizedStringTensorElementBuffer, OrtStatus*, OrtValue*, size_t, size_t, char**)                      \
  ENTRY(274, KernelContext_ParallelFor, OrtStatus*, const OrtKernelContext*, void (*)(void*, size_t), size_t, size_t, \
        void*)

struct Api {
  explicit Api(const OrtApi* api) : table(reinterpret_cast<void (*const*)()>(api)) {}

  void (*const* table)();
#define ACCELERATOR_DECLARE(position, name, Result, ...) \
  Result (*name)(__VA_ARGS__) = reinterpret_cast<Result (*)(__VA_ARGS__)>(table[position]);
  ACCELERATOR_API_ENTRIES(ACCELERATOR_DECLARE)
#undef ACCELERATOR_DECLARE
};

// `OrtApiBase`
struct ApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

// `OrtCustomOp` as of `kApiVersion`. The members that the library leaves null have no type here.
struct CustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const OrtCustomOp*);
  const char* (*GetExecutionProviderType)(const OrtCustomOp*);
  int (*GetInputType)(const OrtCustomOp*, size_t);
  size_t (*GetInputTypeCount)(const OrtCustomOp*);
  int (*GetOutputType)(const OrtCustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const OrtCustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetOutputCharacteristic)(const OrtCustomOp*, size_t);
  int (*GetInputMemoryType)(const OrtCustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const OrtCustomOp*);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp*);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp*);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp*);
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  void *InferOutputShapeFn, *GetStartVersion, *GetEndVersion;
  void *GetMayInplace, *ReleaseMayInplace, *GetAliasMap, *ReleaseAliasMap;
};

}  // namespace accelerator::ort
