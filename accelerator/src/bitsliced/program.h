// A forest compiled to bitwise operations on masks. A mask is one SIMD register with one bit for each row of a block,
// so with AVX-512 a single instruction takes 512 rows through a split.
//
// Number a tree's leaves from left to right, and let `from[j]` be the mask of the rows whose leaf is `j` or later. Take
// a split over the leaves `[first, end)` whose right child starts at leaf `middle`. A row's leaf is `middle` or later
// if it lies beyond the split's leaves, or else if the row reaches the split and goes right:
//
//     from[middle] = from[end] | (from[first] & goes_right)
//
// `from[0]` is all rows and `from[n_leaves]` is none. Every leaf boundary belongs to one split, so one such `Step` for
// each split, parents first, gives all masks. A block then takes three stages:
//
// 1. The mask `goes_right` of each distinct split. A vectorized binary search over a feature's thresholds gives one
//    mask for each of its levels. That search is itself a tree, with the bins as leaves, so the same steps turn those
//    few masks into one for each threshold. The mask of a category set is the union of the masks of its codes.
// 2. The steps of the trees. In Gray code, neighbouring leaves differ in one bit: bit `k` flips at the boundaries that
//    are odd multiples of 2^k. So bit `k` of a row's leaf is the XOR of those `from` masks.
//    A symmetric tree skips this stage, because the masks of its splits already are the bits of its leaf.
// 3. Transposing those masks gives each row's leaf as an integer, which selects a value from the tree's table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "forest.h"

namespace accelerator {

using MaskId = uint32_t;

inline constexpr uint32_t kMaxLeafBits = 16, kMaxSearchLevels = 31;
// The masks with a fixed place. The last two are those of the feature that was searched last.
inline constexpr MaskId kNoRows = 0, kAllRows = 1, kUnusedCodes = 2, kIsNan = 3, kFirstSearchLevel = 4;
inline constexpr MaskId kFirstFreeMask = kFirstSearchLevel + kMaxSearchLevels;
// A tree has a multiple of this many `from` masks, with no rows in those beyond its last leaf.
inline constexpr uint32_t kBoundariesPerRound = 8;
inline constexpr uint32_t kMinPlaneBits = 4, kMaxPlaneBits = 7;
// Kernels load whole registers, so each array of tables ends with this many spare entries.
inline constexpr size_t kTablePadding = 256;

// masks[result] = masks[end] | (masks[first] & masks[goes_right])
struct Step {
  MaskId result, end, first, goes_right;
};

// Each of the following lists takes the entries of `steps` or `set_members` from the previous entry's end to its own.
template <class Input, class Sum>
struct Program {
  struct Feature {
    uint32_t column, levels;
    // In `thresholds`. Level `k` of the search has 2^k entries, from position 2^k of the table.
    size_t table;
    size_t steps_end;
    bool reads_nan_mask;
  };
  struct CodeColumn {
    uint32_t column;
    std::vector<MaskId> mask_of_code;
  };
  struct Set {
    MaskId result;
    size_t members_end;
  };
  // Trees whose steps are interleaved, so that a step need not wait for the one before it.
  struct TreeGroup {
    size_t steps_end, trees_end;
  };
  struct CompiledTree {
    uint32_t leaf_bits;
    // Its masks: `from[0]` is `masks[first]`, or for a symmetric tree the splits start at `symmetric_splits[first]`.
    uint32_t first, n_boundaries;
    // Its entries of `outputs` follow those of the tree before it, and so do its tables in `leaf_values`: one of
    // 2^leaf_bits entries for each output.
    uint32_t n_outputs;
  };

  Signature signature;
  MaskId n_masks = kFirstFreeMask;
  std::vector<Step> steps;

  std::vector<Feature> features;
  std::vector<Input> thresholds;

  std::vector<CodeColumn> code_columns;
  MaskId first_code_mask = 0, code_masks_end = 0;
  std::vector<Set> sets;
  std::vector<MaskId> set_members;

  std::vector<TreeGroup> groups;
  std::vector<CompiledTree> trees;
  std::vector<MaskId> symmetric_splits;  // empty unless the trees are symmetric
  std::vector<uint32_t> outputs;
  std::vector<Sum> leaf_values, base_scores;
  // The tables of floats that have from `kMinPlaneBits` to `kMaxPlaneBits` bits, for a CPU that can only shuffle bytes
  // in runs of 16. A run of 16 floats becomes their 16 lowest bytes, the 16 next and so on, XOR the run before it.
  std::vector<uint8_t> leaf_planes;
};

}  // namespace accelerator
