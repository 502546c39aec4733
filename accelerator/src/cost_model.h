// Estimates, in CPU cycles, of which algorithm is faster. They never affect a result.
// The constants were measured on an AMD Zen 4.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "bitsliced/program.h"
#include "forest.h"

namespace accelerator {

// Per row.
inline constexpr double kCyclesPerTraversedNode = 5, kCyclesPerNodeAmongSets = 10;
inline constexpr double kCyclesPerSymmetricLevel = 2, kCyclesPerTerm = 3;
inline constexpr double kCyclesPerTreeParallelStep = 4, kCyclesPerBinColumn = 0.1;
// Per block of rows, however many of them are in use.
inline constexpr double kCyclesPerStep = 4, kCyclesPerSetMember = 2, kCyclesPerTree = 50;
// Per row: for a table that fits in a few registers, and for one that does not.
inline constexpr double kCyclesPerSmallLookup = 0.4, kCyclesPerLargeLookup = 2;
inline constexpr uint32_t kMaxSmallLookupBits = 6;
// Masks beyond this size leave the L2 cache, and every step gets slower by the factor.
inline constexpr size_t kCachedMaskBytes = size_t{1} << 20;
inline constexpr double kUncachedSlowdown = 3;
// Limits on the memory of a program: its masks, and its tables, which hold the zeros that the file leaves out.
inline constexpr size_t kMaxMaskBytes = size_t{1} << 25, kMaxTableEntriesPerTerm = 16;

// The inner nodes that stay in the L2 cache during a traversal.
inline constexpr size_t kCachedNodes = 20'000;

inline bool exceeds_cache(const Forest& forest) { return forest.nodes.size() > kCachedNodes; }
inline bool exceeds_cache(const SymmetricForest& /*forest*/) { return false; }

inline double adding_cycles(const Forest& forest) {
  const double terms_per_leaf = static_cast<double>(forest.terms.size()) / static_cast<double>(forest.n_leaves());
  return kCyclesPerTerm * terms_per_leaf * static_cast<double>(forest.trees.size());
}

inline double tree_parallel_cycles(const Forest& forest, size_t n_steps, size_t n_columns) {
  const double per_step = kCyclesPerTreeParallelStep + kCyclesPerBinColumn * static_cast<double>(n_columns);
  return per_step * static_cast<double>(n_steps) + adding_cycles(forest);
}

// As if the trees were nearly balanced.
inline double traversal_cycles(const Forest& forest) {
  double n_visited = 0;
  for (const Tree& tree : forest.trees) n_visited += std::log2(tree.n_leaves) + 1;
  return (forest.sets.empty() ? kCyclesPerTraversedNode : kCyclesPerNodeAmongSets) * n_visited + adding_cycles(forest);
}

inline double traversal_cycles(const SymmetricForest& forest) {
  return static_cast<double>(forest.n_trees) * (kCyclesPerSymmetricLevel * static_cast<double>(forest.depth) +
                                                kCyclesPerTerm * static_cast<double>(forest.signature.n_outputs));
}

// A quick test, so that a deep forest is not compiled in vain.
inline bool may_suit_bitslicing(const Forest& forest, size_t rows_per_block) {
  size_t n_table_entries = 0;
  for (const Tree& tree : forest.trees) {
    if (tree.n_leaves > size_t{1} << kMaxLeafBits) return false;
    n_table_entries += tree.n_leaves * forest.outputs_of(tree).size();
  }
  return n_table_entries <= kMaxTableEntriesPerTerm * forest.terms.size() &&
         kCyclesPerStep * static_cast<double>(forest.nodes.size()) <
             traversal_cycles(forest) * static_cast<double>(rows_per_block);
}

inline bool may_suit_bitslicing(const SymmetricForest& /*forest*/, size_t /*rows_per_block*/) { return true; }

// The number of rows in a block from which the program is faster than `cycles_per_row`. It may exceed the block.
template <class Input, class Sum>
size_t break_even_rows(const Program<Input, Sum>& program, double cycles_per_row, size_t rows_per_block) {
  const auto lookup_cycles = [](uint32_t bits) {
    return bits <= kMaxSmallLookupBits ? kCyclesPerSmallLookup : kCyclesPerLargeLookup;
  };
  double saved_per_row = cycles_per_row;
  for (const auto& tree : program.trees) saved_per_row -= tree.n_outputs * lookup_cycles(tree.leaf_bits);
  for (const auto& feature : program.features) {
    for (uint32_t level = 0; level <= feature.levels; ++level) saved_per_row -= lookup_cycles(level);
  }
  const size_t mask_bytes = program.n_masks * rows_per_block / 8;
  if (saved_per_row <= 0 || mask_bytes > kMaxMaskBytes) return std::numeric_limits<size_t>::max();
  const double per_block = kCyclesPerStep * static_cast<double>(program.steps.size()) +
                           kCyclesPerSetMember * static_cast<double>(program.set_members.size()) +
                           kCyclesPerTree * static_cast<double>(program.trees.size());
  const double rows = per_block * (mask_bytes > kCachedMaskBytes ? kUncachedSlowdown : 1) / saved_per_row;
  return static_cast<size_t>(std::min(rows, static_cast<double>(rows_per_block))) + 1;
}

}  // namespace accelerator
