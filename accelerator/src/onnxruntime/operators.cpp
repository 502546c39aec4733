// The library's entry points. onnxruntime prefers a custom operator to a model-local function of the same domain and
// name, so registering these operators is all that it takes to replace the standard body of those functions.
#include <deque>

#include "instruction_sets.h"
#include "onnxruntime/columns_kernel.h"
#include "onnxruntime/forest_kernel.h"
#include "onnxruntime/shap_kernel.h"
#include "onnxruntime/text_kernel.h"
#include "onnxruntime/wrappers.h"

namespace accelerator {
namespace {

constexpr const char* kDomain = "skl2onnx_ext";
// A file has one body for each name. So an operator whose calls differ in their bodies is registered as Name0 to
// Name31.
enum class Names : uint8_t { kOne, kNumbered };
constexpr int kNumberedNames = 32;
// As the last input, or the output: one or more tensors, each of any type.
constexpr int kAnyTensors = -1;

struct Operator {
  const char* name;
  Names names;
  std::vector<int> input_types;
  int output_type;
  std::unique_ptr<ort::Kernel> (*load)(const Attributes& attributes, int output_type);
};

template <ExtraFeatures kExtra, Form kForm>
Operator forest(const char* name, int output_type) {
  std::vector<int> input_types{ort::kAnyType};
  if (kExtra != ExtraFeatures::kNone) input_types.push_back(ort::kInt32);
  const auto load = [](const Attributes& attributes, int type) { return load_forest(attributes, kExtra, kForm, type); };
  return {name, Names::kOne, input_types, output_type, load};
}

const std::vector<Operator>& operators() {
  using namespace ort;
  static const std::vector<Operator> table{
      {"Columns", Names::kOne, {kAnyTensors}, kFloat, load_columns},
      {"ColumnsDouble", Names::kOne, {kAnyTensors}, kDouble, load_columns},
      {"ColumnsInt32", Names::kOne, {kAnyTensors}, kInt32, load_columns},
      forest<ExtraFeatures::kNone, Form::kOperator>("Forest", kFloat),
      forest<ExtraFeatures::kNone, Form::kOperator>("ForestDouble", kDouble),
      forest<ExtraFeatures::kNone, Form::kCompact>("CompactForest", kFloat),
      forest<ExtraFeatures::kNone, Form::kCompact>("CompactForestDouble", kDouble),
      forest<ExtraFeatures::kNone, Form::kSymmetric>("SymmetricForest", kFloat),
      forest<ExtraFeatures::kNone, Form::kSymmetric>("SymmetricForestDouble", kDouble),
      forest<ExtraFeatures::kCategorySets, Form::kOperator>("CategoricalForest", kFloat),
      forest<ExtraFeatures::kCategorySets, Form::kOperator>("CategoricalForestDouble", kDouble),
      forest<ExtraFeatures::kCategorySets, Form::kCompact>("CategoricalCompactForest", kFloat),
      forest<ExtraFeatures::kCategorySets, Form::kCompact>("CategoricalCompactForestDouble", kDouble),
      forest<ExtraFeatures::kCtrs, Form::kOperator>("CtrForest", kFloat),
      forest<ExtraFeatures::kCtrs, Form::kOperator>("CtrForestDouble", kDouble),
      forest<ExtraFeatures::kCtrs, Form::kCompact>("CtrCompactForest", kFloat),
      forest<ExtraFeatures::kCtrs, Form::kCompact>("CtrCompactForestDouble", kDouble),
      forest<ExtraFeatures::kCtrs, Form::kSymmetric>("CtrSymmetricForest", kFloat),
      forest<ExtraFeatures::kCtrs, Form::kSymmetric>("CtrSymmetricForestDouble", kDouble),
      {"TreeShap", Names::kOne, {kAnyTensors}, kFloat, load_tree_shap},
      {"TreeShapDouble", Names::kOne, {kAnyTensors}, kDouble, load_tree_shap},
      {"TextFeatures", Names::kNumbered, {kAnyTensors}, kAnyTensors, load_text_features},
  };
  return table;
}

// An operator under one of its names.
struct Registration {
  ort::CustomOp callbacks;  // comes first, so that onnxruntime's pointer to it also points to the whole
  const Operator* op;
  std::string name;

  static const Registration& of(const OrtCustomOp* self) { return *reinterpret_cast<const Registration*>(self); }
};

const Operator& operator_of(const OrtCustomOp* self) { return *Registration::of(self).op; }
int element_type(int type) { return type == kAnyTensors ? ort::kAnyType : type; }
int arity(int type) { return type == kAnyTensors ? ort::kVariadic : ort::kRequired; }

struct Node {
  ort::Api api;
  std::unique_ptr<const ort::Kernel> kernel;
};

ort::CustomOp make_callbacks() {
  ort::CustomOp op{};
  op.version = ort::kApiVersion;
  op.GetName = [](const OrtCustomOp* self) { return Registration::of(self).name.c_str(); };
  op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = [](const OrtCustomOp* self) { return operator_of(self).input_types.size(); };
  op.GetInputType = [](const OrtCustomOp* self, size_t i) { return element_type(operator_of(self).input_types[i]); };
  op.GetInputCharacteristic = [](const OrtCustomOp* self, size_t i) { return arity(operator_of(self).input_types[i]); };
  op.GetInputMemoryType = [](const OrtCustomOp*, size_t) { return ort::kDefaultMemory; };
  op.GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
  op.GetOutputType = [](const OrtCustomOp* self, size_t) { return element_type(operator_of(self).output_type); };
  op.GetOutputCharacteristic = [](const OrtCustomOp* self, size_t) { return arity(operator_of(self).output_type); };
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
  op.GetVariadicInputHomogeneity = op.GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
  op.CreateKernelV2 = [](const OrtCustomOp* self, const OrtApi* table, const OrtKernelInfo* info, void** node) {
    const ort::Api api(table);
    const Operator& row = operator_of(self);
    return ort::status_of(api,
                          [&] { *node = new Node{api, row.load(ort::NodeAttributes(api, info), row.output_type)}; });
  };
  op.KernelComputeV2 = [](void* self, OrtKernelContext* context) {
    const Node& node = *static_cast<const Node*>(self);
    return ort::status_of(node.api, [&] { node.kernel->compute(ort::Context(node.api, context)); });
  };
  op.KernelDestroy = [](void* self) { delete static_cast<Node*>(self); };
  return op;
}

OrtCustomOpDomain* create_domain(const ort::Api& api) {
  static std::deque<Registration> registrations;
  OrtCustomOpDomain* domain = nullptr;
  ort::check(api, api.CreateCustomOpDomain(kDomain, &domain));
  for (const Operator& op : operators()) {
    const bool is_numbered = op.names == Names::kNumbered;
    for (int i = 0; i < (is_numbered ? kNumberedNames : 1); ++i) {
      registrations.push_back({make_callbacks(), &op, op.name + (is_numbered ? std::to_string(i) : "")});
      ort::check(api, api.CustomOpDomain_Add(domain, reinterpret_cast<const OrtCustomOp*>(&registrations.back())));
    }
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

// Raised by each release that adds or extends an operator, so that `load` can pass over an older library.
ACCELERATOR_EXPORT int skl2onnx_ext_revision() { return 3; }
