#include "tree_parallel.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <tuple>

#ifdef __x86_64__
#include <immintrin.h>

namespace accelerator {

template <class Input, class Sum>
auto TreeParallel<Input, Sum>::compile(const Forest& forest) -> std::optional<TreeParallel> {
  const auto is_small = [](const Tree& tree) { return tree.n_leaves <= kByteValues; };
  if (!forest.sets.empty() || !std::all_of(forest.trees.begin(), forest.trees.end(), is_small)) return std::nullopt;
  std::vector<BinColumn> columns = bin_columns(forest);
  if (columns.size() > kByteValues) return std::nullopt;
  TreeParallel compiled(forest);
  compiled.columns_ = std::move(columns);
  for (size_t first = 0; first < forest.trees.size(); first += kTreesPerGroup) compiled.add_group(forest, first);
  return compiled;
}

// In the order of feature, direction of NaN, and thresholds.
template <class Input, class Sum>
auto TreeParallel<Input, Sum>::bin_columns(const Forest& forest) -> std::vector<BinColumn> {
  std::set<std::tuple<uint32_t, bool, double>> distinct;
  for (const Node& node : forest.nodes)
    distinct.emplace(node.split.feature, node.split.missing_right, node.split.threshold);
  std::vector<BinColumn> columns;
  for (const auto& [feature, missing_right, threshold] : distinct) {
    if (columns.empty() || columns.back().feature != feature || columns.back().missing_right != missing_right ||
        columns.back().thresholds.size() == kByteValues - 1) {
      columns.push_back({feature, missing_right, {}});
    }
    columns.back().thresholds.push_back(static_cast<Input>(threshold));
  }
  return columns;
}

template <class Input, class Sum>
void TreeParallel<Input, Sum>::add_group(const Forest& forest, size_t first_tree) {
  const size_t first_step = steps_.size();
  for (size_t lane = 0; lane < kTreesPerGroup && first_tree + lane < forest.trees.size(); ++lane) {
    const Tree& tree = forest.trees[first_tree + lane];
    first_leaves_.push_back(tree.first_leaf);
    steps_.resize(std::max(steps_.size(), first_step + tree.n_leaves - 1));  // an unused lane skips no leaves
    size_t next_step = first_step;
    for (const LeafRange& range : forest.leaf_ranges(tree)) {
      const Split& split = forest.nodes[range.node].split;
      const auto column = std::partition_point(columns_.begin(), columns_.end(), [&](const BinColumn& each) {
        return std::tie(each.feature, each.missing_right, each.thresholds.back()) <
               std::tie(split.feature, split.missing_right, split.threshold);
      });
      const std::vector<Input>& thresholds = column->thresholds;
      Step& step = steps_[next_step++];
      step.column[lane] = column - columns_.begin();
      step.rank[lane] = std::lower_bound(thresholds.begin(), thresholds.end(), split.threshold) - thresholds.begin();
      step.first_leaf[lane] = range.first;
      step.left_leaves[lane] = range.middle - range.first;
    }
  }
  group_ends_.push_back(steps_.size());
}

namespace {

using Bytes = uint8_t __attribute__((vector_size(32)));

ACCELERATOR_AVX2 Bytes load(const std::array<uint8_t, sizeof(Bytes)>& values) {
  Bytes bytes;
  std::memcpy(&bytes, values.data(), sizeof bytes);
  return bytes;
}

// `table[index]` in every lane. A shuffle reaches 16 entries, so a longer table takes several.
ACCELERATOR_AVX2 Bytes look_up(const uint8_t* table, size_t length, Bytes index) {
  const auto within_part = reinterpret_cast<__m256i>(index & 15);
  const auto shuffle = [&](size_t first) ACCELERATOR_AVX2 {
    const __m256i part = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table + first)));
    return reinterpret_cast<Bytes>(_mm256_shuffle_epi8(part, within_part));
  };
  Bytes values = shuffle(0), part = index >> 4;
  for (size_t first = 16; first < length; first += 16) values = (part -= 1) == 0 ? shuffle(first) : values;
  return values;
}

}  // namespace

template <class Input, class Sum>
ACCELERATOR_AVX2 void TreeParallel<Input, Sum>::run_row(const Input* features, Sum* outputs) const {
  std::array<uint8_t, kByteValues> bins{};
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Input x = features[columns_[i].feature];
    uint32_t exceeded = 0;
    for (const Input threshold : columns_[i].thresholds) exceeded += x > threshold;
    bins[i] = std::isnan(x) && columns_[i].missing_right ? kByteValues - 1 : exceeded;
  }
  const Step* step = steps_.data();
  for (size_t group = 0, n_columns = columns_.size(); group < group_ends_.size(); ++group) {
    Bytes state{};
    for (const Step* end = steps_.data() + group_ends_[group]; step < end; ++step) {
      const Bytes skipped =
          look_up(bins.data(), n_columns, load(step->column)) > load(step->rank) ? load(step->left_leaves) : 0;
      state += state == load(step->first_leaf) ? skipped : 0;
    }
    std::array<uint8_t, kTreesPerGroup> leaves;
    std::memcpy(leaves.data(), &state, sizeof state);
    const uint32_t* first_leaves = &first_leaves_[group * kTreesPerGroup];
    const size_t n_trees = std::min(kTreesPerGroup, first_leaves_.size() - group * kTreesPerGroup);
    adder_.add(n_trees, [&](size_t tree) { return first_leaves[tree] + leaves[tree]; }, outputs);
  }
}

template <class Input, class Sum>
void TreeParallel<Input, Sum>::run(const Rows<Input, Sum>& rows) const {
  std::fill_n(rows.outputs, rows.count * signature_.n_outputs, 0);
  for (size_t row = 0; row < rows.count; ++row) {
    run_row(rows.features + row * signature_.n_features, rows.outputs + row * signature_.n_outputs);
    adder_.add_base_scores(rows.outputs + row * signature_.n_outputs);
  }
}

template class TreeParallel<float, float>;
template class TreeParallel<float, double>;
template class TreeParallel<double, float>;
template class TreeParallel<double, double>;

}  // namespace accelerator
#endif
