// Takes one row through 32 trees at once, with a tree in each byte of an AVX2 register. For a few rows.
//
// Each feature of the row first becomes a byte: the number of its thresholds that it exceeds. A tree's state is a byte
// too: the first leaf of the subtree that the row is in. Step `i` visits split `i` of every tree, parents first,
// whether or not the row reaches it. If the state is the split's first leaf, the row does reach it, and if the row goes
// right, the state skips the leaves of the left child. After the last step, the state is the leaf.
#pragma once
#ifdef __x86_64__

#include <array>
#include <optional>
#include <vector>

#include "forest.h"
#include "leaf_adder.h"

#define ACCELERATOR_AVX2 __attribute__((target("avx2")))

namespace accelerator {

template <class Input, class Sum>
class TreeParallel {
 public:
  // Null if the forest has category sets, or if its leaves or its bins do not fit in bytes.
  static std::optional<TreeParallel> compile(const Forest& forest);

  // Only for a CPU with AVX2.
  void run(const Rows<Input, Sum>& rows) const;

  [[nodiscard]] size_t n_steps() const { return steps_.size(); }
  [[nodiscard]] size_t n_columns() const { return columns_.size(); }

 private:
  static constexpr size_t kTreesPerGroup = 32, kByteValues = 256;

  // The byte of one feature. A feature has several if it has many thresholds, or if its splits disagree on NaN.
  struct BinColumn {
    uint32_t feature;
    bool missing_right;
    std::vector<Input> thresholds;  // ascending
  };
  // One split of each tree of a group. A row goes right if its bin in `column` exceeds `rank`.
  struct alignas(kTreesPerGroup) Step {
    std::array<uint8_t, kTreesPerGroup> column, rank, first_leaf, left_leaves;
  };

  explicit TreeParallel(const Forest& forest) : signature_(forest.signature), adder_(forest) {}
  static std::vector<BinColumn> bin_columns(const Forest& forest);
  void add_group(const Forest& forest, size_t first_tree);
  ACCELERATOR_AVX2 void run_row(const Input* features, Sum* outputs) const;

  Signature signature_;
  std::vector<BinColumn> columns_;
  std::vector<Step> steps_;
  std::vector<size_t> group_ends_;      // in `steps_`
  std::vector<uint32_t> first_leaves_;  // of each tree
  LeafAdder<Sum> adder_;
};

}  // namespace accelerator
#endif
