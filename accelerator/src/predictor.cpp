#include "predictor.h"

#include <algorithm>
#include <optional>

#include "bitsliced/compile.h"
#include "cost_model.h"
#include "traversal.h"

namespace accelerator {
namespace {

template <class Trees, class Input, class Sum>
class TypedPredictor final : public Predictor {
 public:
  TypedPredictor(const Trees& trees, InstructionSet instruction_set)
      : signature_(trees.signature), kernel_(kernel_for<Input, Sum>(instruction_set)), traversal_(trees) {
    if (!may_suit_bitslicing(trees, kernel_.rows_per_block)) return;
    Program<Input, Sum> program = compile<Input, Sum>(trees);
    min_bitsliced_rows_ = break_even_rows(trees, program, kernel_.rows_per_block);
    if (min_bitsliced_rows_ <= kernel_.rows_per_block) program_ = std::move(program);
  }

  [[nodiscard]] const Signature& signature() const override { return signature_; }

  void predict(const Batch& batch, size_t first_row, size_t n_rows) const override {
    const Rows<Input, Sum> all{static_cast<const Input*>(batch.features), batch.codes, static_cast<Sum*>(batch.outputs), 0};
    const size_t rest = n_rows % kernel_.rows_per_block;
    const size_t n_traversed = !program_ ? n_rows : rest < min_bitsliced_rows_ ? rest : 0;
    const size_t n_bitsliced = n_rows - n_traversed;
    if (program_ && n_bitsliced > 0) kernel_.run(*program_, all.slice(signature_, first_row, n_bitsliced));
    if (n_traversed > 0) traversal_.run(all.slice(signature_, first_row + n_bitsliced, n_traversed));
  }

 private:
  Signature signature_;
  BitslicedKernel<Input, Sum> kernel_;
  Traversal<Trees, Input, Sum> traversal_;
  std::optional<Program<Input, Sum>> program_;
  size_t min_bitsliced_rows_ = 0;
};

template <class Input, class Trees>
std::unique_ptr<const Predictor> with_input_type(const Trees& trees, InstructionSet instruction_set) {
  if (trees.signature.has_double_output) {
    return std::make_unique<TypedPredictor<Trees, Input, double>>(trees, instruction_set);
  }
  return std::make_unique<TypedPredictor<Trees, Input, float>>(trees, instruction_set);
}

template <class Trees>
std::unique_ptr<const Predictor> with_types(const Trees& trees, InstructionSet instruction_set) {
  return trees.signature.has_double_input ? with_input_type<double>(trees, instruction_set)
                                          : with_input_type<float>(trees, instruction_set);
}

}  // namespace

std::unique_ptr<const Predictor> make_predictor(const Forest& forest, InstructionSet instruction_set) {
  return with_types(forest, instruction_set);
}

std::unique_ptr<const Predictor> make_predictor(const SymmetricForest& forest, InstructionSet instruction_set) {
  return with_types(forest, instruction_set);
}

}  // namespace accelerator
