#include "predictor.h"

#include <functional>
#include <optional>

#include "bitsliced/compile.h"
#include "cost_model.h"
#include "traversal.h"
#include "tree_parallel.h"

namespace accelerator {
namespace {

// An algorithm whose time is proportional to the number of rows.
template <class Input, class Sum>
struct RowAlgorithm {
  template <class Algorithm>
  RowAlgorithm(Algorithm algorithm, double cycles)
      : run([algorithm = std::move(algorithm)](const Rows<Input, Sum>& rows) { algorithm.run(rows); }),
        cycles_per_row(cycles) {}

  std::function<void(const Rows<Input, Sum>&)> run;
  double cycles_per_row;
};

template <class Input, class Sum>
RowAlgorithm<Input, Sum> choose_row_algorithm(const Forest& forest, [[maybe_unused]] InstructionSet instruction_set) {
#ifdef __x86_64__
  if (auto compiled = instruction_set.has_avx2 ? TreeParallel<Input, Sum>::compile(forest) : std::nullopt) {
    const double cycles = tree_parallel_cycles(forest, compiled->n_steps(), compiled->n_columns());
    if (cycles < traversal_cycles(forest)) return {*std::move(compiled), cycles};
  }
#endif
  return {Traversal<Input, Sum>(forest), traversal_cycles(forest)};
}

template <class Input, class Sum>
RowAlgorithm<Input, Sum> choose_row_algorithm(const SymmetricForest& forest, InstructionSet /*instruction_set*/) {
  return {SymmetricTraversal<Input, Sum>(forest), traversal_cycles(forest)};
}

template <class Input, class Sum>
class TypedPredictor final : public Predictor {
 public:
  template <class Trees>
  TypedPredictor(const Trees& trees, InstructionSet instruction_set)
      : signature_(trees.signature),
        kernel_(kernel_for<Input, Sum>(instruction_set)),
        by_row_(choose_row_algorithm<Input, Sum>(trees, instruction_set)),
        exceeds_cache_(exceeds_cache(trees)) {
    if (!may_suit_bitslicing(trees, kernel_.rows_per_block)) return;
    Program<Input, Sum> program = compile<Input, Sum>(trees);
    min_bitsliced_rows_ = break_even_rows(program, by_row_.cycles_per_row, kernel_.rows_per_block);
    if (min_bitsliced_rows_ <= kernel_.rows_per_block) program_ = std::move(program);
  }

  [[nodiscard]] const Signature& signature() const override { return signature_; }

  [[nodiscard]] size_t rows_per_task() const override {
    return exceeds_cache_ && !program_ ? kRowsPerLargeTask : kRowsPerTask;
  }

  void predict(const Batch& batch, size_t first_row, size_t n_rows) const override {
    const Rows<Input, Sum> all{static_cast<const Input*>(batch.features), batch.codes, static_cast<Sum*>(batch.outputs),
                               0, batch.column_stride};
    size_t n_bitsliced = 0;
    if (program_) {
      const size_t in_last_block = n_rows % kernel_.rows_per_block;
      n_bitsliced = in_last_block < min_bitsliced_rows_ ? n_rows - in_last_block : n_rows;
      if (n_bitsliced > 0) kernel_.run(*program_, all.slice(signature_, first_row, n_bitsliced));
    }
    if (n_bitsliced < n_rows) run_by_row(all.slice(signature_, first_row + n_bitsliced, n_rows - n_bitsliced));
  }

 private:
  void run_by_row(const Rows<Input, Sum>& rows) const {
    if (rows.column_stride <= 1) return by_row_.run({rows.features, rows.codes, rows.outputs, rows.count});
    std::vector<Input> transposed(rows.count * signature_.n_features);
    for (size_t row = 0, i = 0; row < rows.count; ++row) {
      for (size_t j = 0; j < signature_.n_features; ++j) transposed[i++] = rows.features[j * rows.column_stride + row];
    }
    by_row_.run({transposed.data(), rows.codes, rows.outputs, rows.count});
  }

  Signature signature_;
  BitslicedKernel<Input, Sum> kernel_;
  RowAlgorithm<Input, Sum> by_row_;
  bool exceeds_cache_;
  std::optional<Program<Input, Sum>> program_;
  size_t min_bitsliced_rows_ = 0;
};

template <class Input, class Trees>
std::unique_ptr<const Predictor> with_input_type(const Trees& trees, InstructionSet instruction_set) {
  if (trees.signature.has_double_output) return std::make_unique<TypedPredictor<Input, double>>(trees, instruction_set);
  return std::make_unique<TypedPredictor<Input, float>>(trees, instruction_set);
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
