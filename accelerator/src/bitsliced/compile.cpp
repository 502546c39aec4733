// Builds the `Program` that program.h explains.
#include "bitsliced/compile.h"

#include <algorithm>
#include <limits>
#include <map>
#include <type_traits>
#include <utility>

namespace accelerator {
namespace {

// The `from` masks of a group of trees should stay in the L1 cache.
constexpr uint32_t kBoundariesPerGroup = 192;

using StepsByDepth = std::multimap<uint32_t, Step>;

// The bits needed for the numbers below `count`.
uint32_t bits_for(size_t count) {
  uint32_t bits = 0;
  while ((size_t{1} << bits) < count) ++bits;
  return bits;
}

uint32_t gray_code(uint32_t number) { return number ^ (number >> 1); }

// The mask `from[leaf]` of a tree whose masks start at `first_mask`.
MaskId from_mask(MaskId first_mask, size_t leaf, size_t n_leaves) {
  if (leaf == 0) return kAllRows;
  return leaf < n_leaves ? first_mask + static_cast<MaskId>(leaf) : kNoRows;
}

uint32_t boundary_count(const Tree& tree) {
  return (tree.n_leaves + kBoundariesPerRound - 1) / kBoundariesPerRound * kBoundariesPerRound;
}

template <class Input, class Sum>
class Compiler {
 public:
  explicit Compiler(const Signature& signature) { program_.signature = signature; }

  Program<Input, Sum> compile(const Forest& forest) && {
    std::vector<Split> splits;
    splits.reserve(forest.nodes.size());
    for (const Node& node : forest.nodes) splits.push_back(node.split);
    const std::vector<MaskId> goes_right = add_splits(splits, forest.sets);

    const MaskId first_mask = program_.n_masks;  // every group uses the same masks
    StepsByDepth steps_by_depth;
    uint32_t n_used = 0;
    for (const Tree& tree : forest.trees) {
      if (n_used > 0 && n_used + boundary_count(tree) > kBoundariesPerGroup) {
        add_group(std::exchange(steps_by_depth, {}));
        n_used = 0;
      }
      add_steps(forest, tree, goes_right, first_mask + n_used, steps_by_depth);
      add_tree(forest, tree, first_mask + n_used);
      n_used += boundary_count(tree);
      program_.n_masks = std::max(program_.n_masks, first_mask + n_used);
    }
    add_group(steps_by_depth);
    return finish(forest.base_scores);
  }

  Program<Input, Sum> compile(const SymmetricForest& forest) && {
    const std::vector<MaskId> goes_right = add_splits(forest.splits, {});
    for (const uint32_t id : forest.split_ids) program_.symmetric_splits.push_back(goes_right[id]);
    const auto depth = static_cast<uint32_t>(forest.depth),
               n_outputs = static_cast<uint32_t>(forest.signature.n_outputs);
    for (size_t tree = 0; tree < forest.n_trees; ++tree) {
      program_.trees.push_back({depth, static_cast<uint32_t>(tree * depth), 0, n_outputs});
      for (uint32_t output = 0; output < n_outputs; ++output) {
        program_.outputs.push_back(output);
        for (size_t leaf = tree << depth; leaf < (tree + 1) << depth; ++leaf) {
          program_.leaf_values.push_back(static_cast<Sum>(forest.leaf_values[leaf * n_outputs + output]));
        }
      }
    }
    add_group({});
    return finish(std::vector<double>(n_outputs));
  }

 private:
  MaskId new_masks(size_t count) {
    return std::exchange(program_.n_masks, program_.n_masks + static_cast<MaskId>(count));
  }

  // Returns the mask `goes_right` of each split.
  std::vector<MaskId> add_splits(const std::vector<Split>& splits, const std::vector<CategorySet>& sets) {
    std::map<uint32_t, std::vector<uint32_t>> splits_by_feature;
    for (uint32_t i = 0; i < splits.size(); ++i) splits_by_feature[splits[i].feature].push_back(i);
    const std::vector<MaskId> set_masks = add_sets(sets);
    std::vector<MaskId> goes_right(splits.size());
    for (const auto& [feature, ids] : splits_by_feature) {
      if (feature < program_.signature.n_features) {
        add_feature(feature, splits, ids, goes_right);
      } else {
        for (const uint32_t id : ids) goes_right[id] = set_masks[feature - program_.signature.n_features];
      }
    }
    return goes_right;
  }

  void add_feature(uint32_t column, const std::vector<Split>& splits, const std::vector<uint32_t>& ids,
                   std::vector<MaskId>& goes_right) {
    std::vector<double> sorted;
    sorted.reserve(ids.size());
    for (const uint32_t id : ids) sorted.push_back(splits[id].threshold);
    std::sort(sorted.begin(), sorted.end());
    sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
    const size_t table = program_.thresholds.size();
    const MaskId exceeds = add_search(sorted);

    std::vector<MaskId> exceeds_or_is_nan(sorted.size(), kNoRows);
    for (const uint32_t id : ids) {
      const auto rank =
          static_cast<MaskId>(std::lower_bound(sorted.begin(), sorted.end(), splits[id].threshold) - sorted.begin());
      if (splits[id].missing_right && exceeds_or_is_nan[rank] == kNoRows) {
        exceeds_or_is_nan[rank] = new_masks(1);
        program_.steps.push_back({exceeds_or_is_nan[rank], exceeds + rank, kAllRows, kIsNan});
      }
      goes_right[id] = splits[id].missing_right ? exceeds_or_is_nan[rank] : exceeds + rank;
    }
    const bool reads_nan_mask = std::any_of(ids.begin(), ids.end(), [&](auto id) { return splits[id].missing_right; });
    program_.features.push_back({column, bits_for(sorted.size() + 1), table, program_.steps.size(), reads_nan_mask});
  }

  // A row's bin is the number of thresholds that it exceeds, so it exceeds `sorted[i]` if its bin is `i + 1` or later.
  // Returns the first of those masks.
  MaskId add_search(const std::vector<double>& sorted) {
    const size_t count = sorted.size();
    const MaskId exceeds = new_masks(count);
    const auto from = [&](size_t bin) { return from_mask(exceeds - 1, bin, count + 1); };
    const uint32_t levels = bits_for(count + 1);
    program_.thresholds.push_back(0);  // position 0 belongs to no level
    for (uint32_t level = 0; level < levels; ++level) {
      const size_t half = size_t{1} << (levels - 1 - level);
      for (size_t middle = half; middle < size_t{1} << levels; middle += 2 * half) {
        program_.thresholds.push_back(middle > count ? std::numeric_limits<Input>::infinity()
                                                     : static_cast<Input>(sorted[middle - 1]));
        if (middle > count) continue;
        program_.steps.push_back({from(middle), from(middle + half), from(middle - half), kFirstSearchLevel + level});
      }
    }
    return exceeds;
  }

  // Returns the mask of each set.
  std::vector<MaskId> add_sets(const std::vector<CategorySet>& sets) {
    std::map<uint32_t, std::vector<MaskId>> masks_by_column;
    program_.first_code_mask = program_.n_masks;
    for (const auto& [column, codes] : sets) {
      for (const uint32_t code : codes) {
        std::vector<MaskId>& mask_of_code = masks_by_column[column];
        if (code >= mask_of_code.size()) mask_of_code.resize(code + 1, kUnusedCodes);
        if (mask_of_code[code] == kUnusedCodes) mask_of_code[code] = new_masks(1);
      }
    }
    program_.code_masks_end = program_.n_masks;

    std::multimap<size_t, size_t> by_size;  // which makes the kernel's loop over the members predictable
    for (size_t i = 0; i < sets.size(); ++i) by_size.emplace(sets[i].codes.size(), i);
    std::vector<MaskId> masks(sets.size(), kNoRows);
    for (const auto& [size, i] : by_size) {
      const auto& [column, codes] = sets[i];
      if (size == 1) masks[i] = masks_by_column[column][codes[0]];
      if (size <= 1) continue;
      for (const uint32_t code : codes) program_.set_members.push_back(masks_by_column[column][code]);
      masks[i] = new_masks(1);
      program_.sets.push_back({masks[i], program_.set_members.size()});
    }
    for (auto& [column, mask_of_code] : masks_by_column)
      program_.code_columns.push_back({column, std::move(mask_of_code)});
    return masks;
  }

  static void add_steps(const Forest& forest, const Tree& tree, const std::vector<MaskId>& goes_right,
                        MaskId first_mask, StepsByDepth& steps_by_depth) {
    const auto from = [&](size_t leaf) { return from_mask(first_mask, leaf, tree.n_leaves); };
    for (const auto [node, depth, first, middle, end] : forest.leaf_ranges(tree)) {
      steps_by_depth.insert({depth, {from(middle), from(end), from(first), goes_right[node]}});
    }
    for (uint32_t spare = tree.n_leaves; spare < boundary_count(tree); ++spare) {
      steps_by_depth.insert({0, {first_mask + spare, kNoRows, kNoRows, kNoRows}});
    }
  }

  void add_tree(const Forest& forest, const Tree& tree, MaskId first_mask) {
    const std::vector<uint32_t> outputs = forest.outputs_of(tree);
    const uint32_t bits = bits_for(tree.n_leaves);
    program_.trees.push_back({bits, first_mask, boundary_count(tree), static_cast<uint32_t>(outputs.size())});
    program_.outputs.insert(program_.outputs.end(), outputs.begin(), outputs.end());
    const size_t tables = program_.leaf_values.size();
    program_.leaf_values.resize(tables + (outputs.size() << bits));
    for (uint32_t leaf = 0; leaf < tree.n_leaves; ++leaf) {
      for (uint32_t i = forest.first_term[tree.first_leaf + leaf]; i < forest.first_term[tree.first_leaf + leaf + 1];
           ++i) {
        const size_t table = std::lower_bound(outputs.begin(), outputs.end(), forest.terms[i].output) - outputs.begin();
        program_.leaf_values[tables + (table << bits) + gray_code(leaf)] = static_cast<Sum>(forest.terms[i].value);
      }
    }
  }

  // Of the trees that were added since the last group.
  void add_group(const StepsByDepth& steps_by_depth) {
    for (const auto& [depth, step] : steps_by_depth) program_.steps.push_back(step);
    program_.groups.push_back({program_.steps.size(), program_.trees.size()});
  }

  void add_leaf_planes() {
    const auto* bytes = reinterpret_cast<const uint8_t*>(program_.leaf_values.data());
    for (const auto& tree : program_.trees) {
      const size_t size = sizeof(float) << tree.leaf_bits;
      const bool has_planes = tree.leaf_bits >= kMinPlaneBits && tree.leaf_bits <= kMaxPlaneBits;
      for (uint32_t output = 0; output < tree.n_outputs; ++output, bytes += size) {
        for (size_t i = 0; has_planes && i < size; ++i) {
          const size_t source = i / 64 * 64 + i % 16 * 4 + i % 64 / 16;
          program_.leaf_planes.push_back(bytes[source] ^ (i < 64 ? 0 : bytes[source - 64]));
        }
      }
    }
  }

  Program<Input, Sum> finish(const std::vector<double>& base_scores) {
    if constexpr (std::is_same_v<Sum, float>) add_leaf_planes();
    program_.base_scores.assign(base_scores.begin(), base_scores.end());
    program_.thresholds.resize(program_.thresholds.size() + kTablePadding);
    program_.leaf_values.resize(program_.leaf_values.size() + kTablePadding);
    return std::move(program_);
  }

  Program<Input, Sum> program_;
};

}  // namespace

template <class Input, class Sum>
Program<Input, Sum> compile(const Forest& forest) {
  return Compiler<Input, Sum>(forest.signature).compile(forest);
}

template <class Input, class Sum>
Program<Input, Sum> compile(const SymmetricForest& forest) {
  return Compiler<Input, Sum>(forest.signature).compile(forest);
}

template Program<float, float> compile(const Forest&);
template Program<float, double> compile(const Forest&);
template Program<double, float> compile(const Forest&);
template Program<double, double> compile(const Forest&);
template Program<float, float> compile(const SymmetricForest&);
template Program<float, double> compile(const SymmetricForest&);
template Program<double, float> compile(const SymmetricForest&);
template Program<double, double> compile(const SymmetricForest&);

}  // namespace accelerator
