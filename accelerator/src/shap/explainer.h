// The SHAP values of a forest, for one block of rows at a time. program.h explains the algorithm.
#pragma once

#include "shap/program.h"

namespace accelerator::shap {

// One input of the operator. The columns are numbered through all inputs.
struct Matrix {
  enum class Type : uint8_t { kUint8, kFloat, kDouble };
  const void* data;
  Type type;
  size_t width;
};

// A tree's values depend on a row only through the outcomes of its splits. So a tree with few distinct splits, such as
// a symmetric one, is walked at load for every pattern of outcomes, and then looked up.
template <class T>
struct TabulatedTree {
  std::vector<uint32_t> splits;   // going left at split `i` sets bit `i` of the pattern
  std::vector<uint32_t> columns;  // of the result
  std::vector<T> values;          // [columns, patterns]
};

template <class T>
class Explainer {
 public:
  Explainer(const Forest& forest, Kernel kernel);

  [[nodiscard]] size_t n_columns() const { return n_columns_; }
  [[nodiscard]] size_t width() const { return width_; }
  // For at most `kBlockRows` rows. `inputs` must have `n_columns()` columns, and `result` is `[all rows, width()]`.
  void explain(const std::vector<Matrix>& inputs, size_t first_row, size_t n_rows, T* result) const;

 private:
  void walk(const Program<T>* trees, size_t count, const Block& block) const;
  [[nodiscard]] TabulatedTree<T> tabulate(Program<T> tree) const;
  [[nodiscard]] std::vector<RowMask> outcomes(const std::vector<Matrix>& inputs, size_t first_row, size_t n_rows) const;

  Kernel kernel_;
  size_t n_columns_, width_;
  std::vector<Split> splits_;
  std::vector<Program<T>> walked_;
  std::vector<TabulatedTree<T>> tabulated_;
};

}  // namespace accelerator::shap
