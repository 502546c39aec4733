#include "shap/explainer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace accelerator::shap {
namespace {

// The second keeps the tables linear in the model, and the first the time to fill them.
constexpr size_t kMaxTabulatedSplits = 10, kMaxPatternsPerLeaf = 16;

// The weights of long paths underflow, and x86 takes a hundred cycles for each subnormal number.
class FlushToZero {
#ifdef __x86_64__
 public:
  FlushToZero() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _mm_setcsr(saved_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

bool is_worth_tabulating(const Forest& forest, const Tree& tree) {
  std::set<uint32_t> splits;
  size_t n_leaves = 1;
  for (std::vector<NodeId> pending{tree.root}; !pending.empty() && splits.size() <= kMaxTabulatedSplits; ++n_leaves) {
    const Node& node = forest.nodes[pending.back()];
    pending.pop_back();
    splits.insert(node.split);
    for (const NodeId child : {node.left, node.right})
      if (child >= 0) pending.push_back(child);
  }
  return splits.size() <= kMaxTabulatedSplits && size_t{1} << splits.size() <= kMaxPatternsPerLeaf * n_leaves;
}

template <class T>
void look_up(const TabulatedTree<T>& tree, const Block& block) {
  using Patterns = uint16_t __attribute__((vector_size(16)));
  constexpr Patterns kBitOfLane{1, 2, 4, 8, 16, 32, 64, 128};
  std::array<uint16_t, kBlockRows> patterns;
  for (size_t row = 0; row < block.n_rows; row += 8) {
    Patterns eight{};
    for (auto split = tree.splits.rbegin(); split != tree.splits.rend(); ++split) {
      const uint16_t bits = reinterpret_cast<const uint8_t*>(&block.goes_left[*split])[row / 8];
      eight = eight + eight - reinterpret_cast<Patterns>((kBitOfLane & bits) == kBitOfLane);  // true is -1
    }
    std::memcpy(&patterns[row], &eight, sizeof eight);
  }
  const T* values = tree.values.data();
  for (const uint32_t column : tree.columns) {
    double* totals = block.totals + column * block.stride;
    for (size_t row = 0; row < block.n_rows; ++row) totals[row] += values[patterns[row]];
    values += size_t{1} << tree.splits.size();
  }
}

template <class Element>
void copy_column(const Matrix& matrix, size_t column, size_t first_row, size_t n_rows, double* values) {
  const Element* cell = static_cast<const Element*>(matrix.data) + first_row * matrix.width + column;
  for (size_t row = 0; row < n_rows; ++row) values[row] = cell[row * matrix.width];
}

}  // namespace

template <class T>
Explainer<T>::Explainer(const Forest& forest, Kernel kernel)
    : kernel_(kernel),
      n_columns_(forest.n_columns),
      width_(forest.n_outputs * forest.n_targets),
      splits_(forest.splits) {
  std::vector<Tree> to_walk, to_tabulate;
  for (const Tree& tree : forest.trees)
    if (tree.root >= 0) (is_worth_tabulating(forest, tree) ? to_tabulate : to_walk).push_back(tree);
  walked_ = compile<T>(forest, to_walk, true);
  for (Program<T>& tree : compile<T>(forest, to_tabulate, false)) tabulated_.push_back(tabulate(std::move(tree)));
}

template <class T>
void Explainer<T>::walk(const Program<T>* trees, size_t count, const Block& block) const {
  [[maybe_unused]] const FlushToZero flushing;
  if constexpr (std::is_same_v<T, float>)
    kernel_.walk_floats(trees, count, block);
  else
    kernel_.walk_doubles(trees, count, block);
}

// Each pattern is a row. The tree is renumbered to read its own splits, and to write its own columns.
template <class T>
TabulatedTree<T> Explainer<T>::tabulate(Program<T> tree) const {
  std::vector<uint32_t> splits;
  const auto renumber = [&](uint32_t& split) {
    const size_t own = std::find(splits.begin(), splits.end(), split) - splits.begin();
    if (own == splits.size()) splits.push_back(split);
    split = own;
  };
  for (StepDown<T>& step : tree.downs) renumber(step.split);
  for (StepAcross<T>& step : tree.acrosses) renumber(step.down.split);
  const std::vector<uint32_t> columns = tree.columns;
  std::iota(tree.columns.begin(), tree.columns.end(), 0);
  const size_t n_patterns = size_t{1} << splits.size(), stride = std::max(n_patterns, kRowAlignment);
  std::vector<double> totals(columns.size() * stride);
  for (size_t first = 0; first < n_patterns; first += kBlockRows) {
    std::vector<RowMask> goes_left(splits.size());
    for (size_t bit = 0; bit < splits.size(); ++bit)
      for (size_t row = 0; row < kBlockRows; ++row)
        goes_left[bit][row / 64] |= uint64_t{((first + row) >> bit) % 2} << (row % 64);
    walk(&tree, 1, {goes_left.data(), std::min(n_patterns, kBlockRows), &totals[first], stride});
  }
  std::vector<T> values;
  for (size_t i = 0; i < totals.size(); ++i)
    if (i % stride < n_patterns) values.push_back(static_cast<T>(totals[i]));
  return {std::move(splits), columns, std::move(values)};
}

// The splits are sorted by their column, so each column is copied once.
template <class T>
std::vector<RowMask> Explainer<T>::outcomes(const std::vector<Matrix>& inputs, size_t first_row, size_t n_rows) const {
  std::vector<RowMask> goes_left(splits_.size());
  std::array<double, kBlockRows> values{};
  const Matrix* matrix = inputs.data();
  for (size_t first = 0, end = 0, first_column = 0; first < splits_.size(); first = end) {
    const size_t column = splits_[first].feature;
    while (end < splits_.size() && splits_[end].feature == column) ++end;
    for (; column >= first_column + matrix->width; ++matrix) first_column += matrix->width;
    static constexpr std::array kCopyByType{copy_column<uint8_t>, copy_column<float>, copy_column<double>};
    kCopyByType[static_cast<size_t>(matrix->type)](*matrix, column - first_column, first_row, n_rows, values.data());
    kernel_.compare(values.data(), n_rows, &splits_[first], end - first, &goes_left[first]);
  }
  return goes_left;
}

template <class T>
void Explainer<T>::explain(const std::vector<Matrix>& inputs, size_t first_row, size_t n_rows, T* result) const {
  const std::vector<RowMask> goes_left = outcomes(inputs, first_row, n_rows);
  const size_t stride = (n_rows + kRowAlignment - 1) / kRowAlignment * kRowAlignment;
  std::vector<double> totals(width_ * stride);
  const Block block{goes_left.data(), n_rows, totals.data(), stride};
  walk(walked_.data(), walked_.size(), block);
  for (const TabulatedTree<T>& tree : tabulated_) look_up(tree, block);
  for (size_t row = 0; row < n_rows; ++row)
    for (size_t column = 0; column < width_; ++column)
      result[(first_row + row) * width_ + column] = static_cast<T>(totals[column * stride + row]);
}

template class Explainer<float>;
template class Explainer<double>;

}  // namespace accelerator::shap
