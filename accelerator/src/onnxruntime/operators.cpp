// The library's entry points. onnxruntime prefers a custom operator to a model-local function of the same domain and
// name, so registering these operators is all that it takes to replace the standard body of those functions.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "format/readers.h"
#include "instruction_sets.h"
#include "onnxruntime/wrappers.h"
#include "predictor.h"

namespace accelerator {
namespace {

constexpr const char* kDomain = "skl2onnx_ext";

enum class Kind : uint8_t { kNumerical, kCategorical, kSymmetric };

struct Operator {
  ort::CustomOp callbacks;  // comes first, so that onnxruntime's pointer to it also points to the whole
  const char* name;
  Kind kind;
  bool has_double_output;

  static const Operator& of(const OrtCustomOp* op) { return *reinterpret_cast<const Operator*>(op); }
};

std::unique_ptr<const Predictor> load(const Operator& op, const Attributes& attributes) {
  const InstructionSet instruction_set = choose_instruction_set(std::getenv(kInstructionSetVariable));
  if (op.kind == Kind::kSymmetric) {
    return make_predictor(read_symmetric_forest(attributes, op.has_double_output), instruction_set);
  }
  return make_predictor(read_forest(attributes, op.kind == Kind::kCategorical, op.has_double_output), instruction_set);
}

// One node of one session. It does not change after loading, so any number of threads can run it at once.
class Kernel {
 public:
  Kernel(const Operator& op, const ort::Api& api, const OrtKernelInfo* info)
      : api_(api), predictor_(load(op, ort::NodeAttributes(api, info))) {}

  OrtStatus* compute(OrtKernelContext* context) const {
    return ort::status_of(api_, [&] { predict(context); });
  }

 private:
  void predict(OrtKernelContext* context) const {
    const Signature& signature = predictor_->signature();
    const auto features =
        input(context, 0, signature.has_double_input ? ort::kDouble : ort::kFloat, signature.n_features);
    Batch batch{features.data, nullptr, nullptr};
    if (signature.n_code_columns > 0) {
      const auto codes = input(context, 1, ort::kInt32, signature.n_code_columns);
      require(codes.shape[0] == features.shape[0], "the features and the codes differ in their number of rows");
      batch.codes = static_cast<const int32_t*>(codes.data);
    }
    const std::array shape{features.shape[0], static_cast<int64_t>(signature.n_outputs)};
    OrtValue* output = nullptr;
    ort::check(api_, api_.KernelContext_GetOutput(context, 0, shape.data(), shape.size(), &output));
    ort::check(api_, api_.GetTensorMutableData(output, &batch.outputs));

    const size_t n_rows = shape[0], n_tasks = (n_rows + kRowsPerTask - 1) / kRowsPerTask;
    const auto task = [&](size_t i) {
      predictor_->predict(batch, i * kRowsPerTask, std::min(kRowsPerTask, n_rows - i * kRowsPerTask));
    };
    if (n_tasks == 1) task(0);
    if (n_tasks > 1) ort::parallel_for(api_, context, n_tasks, task);
  }

  ort::TensorView input(const OrtKernelContext* context, size_t index, int element_type, size_t width) const {
    const OrtValue* value = nullptr;
    ort::check(api_, api_.KernelContext_GetInput(context, index, &value));
    require(value != nullptr, "an input of the trees is missing");
    ort::TensorView view(api_, value);
    require(view.element_type == element_type, "an input of the trees does not have the type of their thresholds");
    if (view.shape.size() == 2 && view.shape[1] == static_cast<int64_t>(width)) return view;
    throw std::invalid_argument("the trees need a matrix of " + std::to_string(width) + " columns as their input.");
  }

  ort::Api api_;
  std::unique_ptr<const Predictor> predictor_;
};

Operator make_operator(const char* name, Kind kind, bool has_double_output) {
  ort::CustomOp op{};
  op.version = ort::kApiVersion;
  op.GetName = [](const OrtCustomOp* self) { return Operator::of(self).name; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = [](const OrtCustomOp* self) -> size_t {
    return Operator::of(self).kind == Kind::kCategorical ? 2 : 1;
  };
  op.GetInputType = [](const OrtCustomOp*, size_t index) { return index == 0 ? ort::kAnyType : ort::kInt32; };
  op.GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
  op.GetOutputType = [](const OrtCustomOp* self, size_t) {
    return Operator::of(self).has_double_output ? ort::kDouble : ort::kFloat;
  };
  op.GetInputCharacteristic = op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return ort::kRequired; };
  op.GetInputMemoryType = [](const OrtCustomOp*, size_t) { return ort::kDefaultMemory; };
  op.CreateKernelV2 = [](const OrtCustomOp* self, const OrtApi* table, const OrtKernelInfo* info, void** kernel) {
    const ort::Api api(table);
    return ort::status_of(api, [&] { *kernel = new Kernel(Operator::of(self), api, info); });
  };
  op.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return static_cast<const Kernel*>(kernel)->compute(context);
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  return {op, name, kind, has_double_output};
}

OrtCustomOpDomain* create_domain(const ort::Api& api) {
  static const std::array operators{
      make_operator("Forest", Kind::kNumerical, false),
      make_operator("ForestDouble", Kind::kNumerical, true),
      make_operator("CategoricalForest", Kind::kCategorical, false),
      make_operator("CategoricalForestDouble", Kind::kCategorical, true),
      make_operator("SymmetricForest", Kind::kSymmetric, false),
      make_operator("SymmetricForestDouble", Kind::kSymmetric, true),
  };
  OrtCustomOpDomain* domain = nullptr;
  ort::check(api, api.CreateCustomOpDomain(kDomain, &domain));
  for (const Operator& op : operators) {
    ort::check(api, api.CustomOpDomain_Add(domain, reinterpret_cast<const OrtCustomOp*>(&op)));
  }
  return domain;
}

}  // namespace
}  // namespace accelerator

#ifdef _WIN32
#define ACCELERATOR_EXPORT extern "C" __declspec(dllexport)
#else
#define ACCELERATOR_EXPORT extern "C" __attribute__((visibility("default")))
#endif

// onnxruntime calls this from `register_custom_ops_library`.
ACCELERATOR_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const accelerator::ort::ApiBase* base) {
  namespace ort = accelerator::ort;
  const OrtApi* table = base->GetApi(ort::kApiVersion);
  if (table == nullptr) {
    const auto create_status = *reinterpret_cast<const decltype(ort::Api::CreateStatus)*>(base->GetApi(1));
    return create_status(ort::kInvalidArgument, "skl2onnx-ext-accelerator needs onnxruntime 1.18 or later.");
  }
  const ort::Api api(table);
  return ort::status_of(api, [&] {
    // Shared by all sessions, and never released: at exit, onnxruntime may be unloaded first.
    static OrtCustomOpDomain* const domain = accelerator::create_domain(api);
    ort::check(api, api.AddCustomOpDomain(options, domain));
  });
}

// The instruction sets that this CPU can run, fastest first, separated by ", ".
ACCELERATOR_EXPORT const char* skl2onnx_ext_instruction_sets() {
  static const std::string names = accelerator::supported_instruction_set_names();
  return names.c_str();
}
