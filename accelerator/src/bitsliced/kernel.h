// Runs a `Program`, in the three stages that program.h explains. This is the one body of all instruction sets: a
// kernel's file includes it inside its namespace.
//
// A block is 32 slices of as many rows as a vector has 32-bit lanes. A row is one bit of its own lane of a mask, and
// its slice decides which bit. So no stage moves data between lanes, and a short block skips its empty slices.
#pragma once

#include "bitsliced/lookups.h"

using Mask = Vector<uint32_t>;

constexpr size_t kRowsPerSlice = kLanes<uint32_t>, kSlicesPerBlock = 32;
constexpr size_t kRowsPerBlock = kRowsPerSlice * kSlicesPerBlock;
// Features are copied out of the row-major input this many at a time, which uses all of each cache line.
constexpr size_t kFeaturesPerTile = 16;

// Four consecutive slices take the same bit of the four bytes of a lane.
constexpr uint32_t bit_of_slice(size_t slice) { return slice % 4 * 8 + slice / 4; }

// A slice of doubles takes two vectors: one for the even rows, and one for the odd.
template <class T>
constexpr size_t kVectorsPerSlice = sizeof(T) / sizeof(uint32_t);

// The position of a row in a block's array of T.
template <class T>
constexpr size_t position_of(size_t row) {
  const size_t lane = row % kRowsPerSlice;
  return row - lane + lane % kVectorsPerSlice<T> * kLanes<T> + lane / kVectorsPerSlice<T>;
}

// Transposes, within each byte, the matrix of 8 masks by 8 bits. Afterwards each byte of `masks[i]` has the bits that
// all eight had at position `i`. It swaps the off-diagonal blocks of size 4, then 2, then 1.
[[gnu::always_inline]] inline void transpose_bits(Mask* masks) {
  constexpr std::array<uint32_t, 5> kLowBits{0, 0x55555555, 0x33333333, 0, 0x0f0f0f0f};
#pragma GCC unroll 3
  for (uint32_t size = 4; size > 0; size /= 2) {
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 8; ++i) {
      if ((i & size) != 0) continue;
      const Mask difference = ((masks[i] >> size) ^ masks[i + size]) & kLowBits[size];
      masks[i] ^= difference << size;
      masks[i + size] ^= difference;
    }
  }
}

// The working memory of one thread, and the stages of one block.
template <class Input, class Sum>
class BlockRunner {
 public:
  BlockRunner(const Program<Input, Sum>& program, size_t max_rows)
      : program_(program),
        sum_stride_((std::min(max_rows, kRowsPerBlock) + 4 * kRowsPerSlice - 1) / (4 * kRowsPerSlice) * 4 *
                    kVectorsPerSlice<Sum>),
        masks_(program.n_masks),
        columns_(kFeaturesPerTile * kColumnStride),
        sums_(program.signature.n_outputs * sum_stride_) {
    masks_.data()[kNoRows] = masks_.data()[kUnusedCodes] = Mask{};
    masks_.data()[kAllRows] = ~Mask{};
  }

  void run(const Rows<Input, Sum>& block) {
    n_slices_ = (block.count + kRowsPerSlice - 1) / kRowsPerSlice;
    next_step_ = 0;
    compare_features(block);
    test_category_sets(block);
    add_trees();
    write_outputs(block);
  }

 private:
  static constexpr size_t kInputVectors = kSlicesPerBlock * kVectorsPerSlice<Input>;
  // With a stride of a power of two, the columns would compete for the same cache sets.
  static constexpr size_t kColumnStride = kInputVectors + 64 / kVectorBytes;

  // The bit of a mask that each vector of a column fills.
  static constexpr std::array<Unsigned<Input>, kInputVectors> kMaskBits = [] {
    std::array<Unsigned<Input>, kInputVectors> bits{};
    for (size_t i = 0; i < kInputVectors; ++i) {
      bits[i] = Unsigned<Input>{1} << (bit_of_slice(i / kVectorsPerSlice<Input>) + 32 * (i % kVectorsPerSlice<Input>));
    }
    return bits;
  }();

  void run_steps(size_t end) {
    Mask* masks = masks_.data();
    const Step* steps = program_.steps.data();
    for (size_t i = next_step_; i < end; ++i) {
      const Step& step = steps[i];
      masks[step.result] = masks[step.end] | (masks[step.first] & masks[step.goes_right]);
    }
    next_step_ = end;
  }

  void compare_features(const Rows<Input, Sum>& block) {
    const auto& features = program_.features;
    const bool is_in_place =
        block.column_stride > 0 && kVectorsPerSlice<Input> == 1 && block.count % kRowsPerSlice == 0;
    for (size_t first = 0; first < features.size(); first += kFeaturesPerTile) {
      const size_t count = std::min(kFeaturesPerTile, features.size() - first);
      if (!is_in_place) copy_columns(block, first, count);
      for (size_t i = 0; i < count; ++i) {
        const auto* copy = reinterpret_cast<const Input*>(columns_.data() + i * kColumnStride);
        const size_t start = features[first + i].column * block.column_stride;
        search(features[first + i], is_in_place ? block.features + start : copy);
        run_steps(features[first + i].steps_end);
      }
    }
  }

  // Fills the last slice with copies of the last row.
  void copy_columns(const Rows<Input, Sum>& block, size_t first_feature, size_t count) {
    const auto* features = &program_.features[first_feature];
    auto* columns = reinterpret_cast<Input*>(columns_.data());
    const size_t row_stride = block.column_stride > 0 ? 1 : program_.signature.n_features;
    const size_t column_stride = std::max<size_t>(block.column_stride, 1);
    for (size_t row = 0; row < n_slices_ * kRowsPerSlice; ++row) {
      const Input* values = block.features + std::min(row, block.count - 1) * row_stride;
      Input* copies = columns + position_of<Input>(row);
      for (size_t i = 0; i < count; ++i)
        copies[i * kColumnStride * kLanes<Input>] = values[features[i].column * column_stride];
    }
  }

  // The mask of the rows for which `test(vector number)` holds.
  template <class Test>
  [[nodiscard]] Mask mask_of(const Test& test) const {
    Indices<Input> mask{};
#pragma GCC unroll 4
    for (size_t i = 0, count = n_slices_ * kVectorsPerSlice<Input>; i < count; ++i) mask |= test(i) & kMaskBits[i];
    return reinterpret_cast<Mask>(mask);
  }

  // Writes the masks `kIsNan` and `kFirstSearchLevel + level`. NaN exceeds nothing, and so ends in the first bin.
  void search(const typename Program<Input, Sum>::Feature& feature, const Input* column) {
    const auto x = [=](size_t i) { return load(column + i * kLanes<Input>); };
    if (feature.reads_nan_mask) {
      masks_.data()[kIsNan] = mask_of(
          [&](size_t i) { return ~reinterpret_cast<Indices<Input>>(x(i) <= std::numeric_limits<Input>::infinity()); });
    }
    Indices<Input> paths[kInputVectors];  // NOLINT(modernize-avoid-c-arrays): the outcomes so far, as an integer
    const Input median = program_.thresholds[feature.table + 1];
    masks_.data()[kFirstSearchLevel] = mask_of([&](size_t i) {
      const auto exceeds = reinterpret_cast<Indices<Input>>(x(i) > median);  // -1 or 0
      paths[i] = -exceeds;
      return exceeds;
    });
    for (uint32_t level = 1; level < feature.levels; ++level) {
      with_table(&program_.thresholds[feature.table + (size_t{1} << level)], level, [&](const auto thresholds) {
        masks_.data()[kFirstSearchLevel + level] = mask_of([&](size_t i) {
          const auto exceeds = reinterpret_cast<Indices<Input>>(x(i) > thresholds(paths[i]));
          paths[i] = paths[i] + paths[i] - exceeds;
          return exceeds;
        });
      });
    }
  }

  void test_category_sets(const Rows<Input, Sum>& block) {
    Mask* masks = masks_.data();
    for (MaskId id = program_.first_code_mask; id < program_.code_masks_end; ++id) masks[id] = Mask{};
    for (const auto& [column, mask_of_code] : program_.code_columns) {
      for (size_t row = 0; row < block.count; ++row) {
        const auto code = static_cast<uint32_t>(block.codes[row * program_.signature.n_code_columns + column]);
        const MaskId id = code < mask_of_code.size() ? mask_of_code[code] : kUnusedCodes;
        reinterpret_cast<uint32_t*>(&masks[id])[row % kRowsPerSlice] |= 1U << bit_of_slice(row / kRowsPerSlice);
      }
    }
    const MaskId* members = program_.set_members.data();
    size_t member = 0;
    for (const auto [result, members_end] : program_.sets) {
      Mask in_set{};
      for (; member < members_end; ++member) in_set |= masks[members[member]];
      masks[result] = in_set;
    }
  }

  void add_trees() {
    std::memset(sums_.data(), 0, program_.signature.n_outputs * sum_stride_ * kVectorBytes);
    const uint32_t* output = program_.outputs.data();
    const Sum* table = program_.leaf_values.data();
    const uint8_t* planes = program_.leaf_planes.data();
    size_t next_tree = 0;
    for (const auto [steps_end, trees_end] : program_.groups) {
      run_steps(steps_end);
      for (; next_tree < trees_end; ++next_tree) {
        const auto& tree = program_.trees[next_tree];
        Mask leaves[kMaxLeafBits];  // NOLINT(modernize-avoid-c-arrays)
        if (tree.leaf_bits <= 8) {
          find_leaves<1>(tree, leaves);
        } else {
          find_leaves<2>(tree, leaves);
        }
        for (uint32_t i = 0; i < tree.n_outputs; ++i, table += size_t{1} << tree.leaf_bits) {
          Vector<Sum>* sums = sums_.data() + *output++ * sum_stride_;
          if (!add_by_planes(leaves, tree.leaf_bits, planes, sums))
            add_leaf_values(leaves, tree.leaf_bits, table, sums);
        }
      }
    }
  }

  // Byte `j` of each lane of `leaves[i]` becomes the leaf of slice `4 * i + j`, and `leaves[8 + i]` gets its high byte.
  template <uint32_t kBytes>
  void find_leaves(const typename Program<Input, Sum>::CompiledTree& tree, Mask* leaves) const {
    const Mask* masks = masks_.data();
    Mask bits[8 * kBytes];  // NOLINT(modernize-avoid-c-arrays)
    if (program_.symmetric_splits.empty()) {
      gray_code_bits<8 * kBytes>(masks + tree.first, tree.n_boundaries, bits);
    } else {
      const MaskId* splits = &program_.symmetric_splits[tree.first];
#pragma GCC unroll 16
      for (uint32_t bit = 0; bit < 8 * kBytes; ++bit) bits[bit] = bit < tree.leaf_bits ? masks[splits[bit]] : Mask{};
    }
    for (uint32_t byte = 0; byte < kBytes; ++byte) transpose_bits(bits + 8 * byte);
#pragma GCC unroll 16
    for (uint32_t i = 0; i < 8 * kBytes; ++i) leaves[i] = bits[i];
  }

  template <uint32_t kBits>
  [[gnu::always_inline]] static void gray_code_bits(const Mask* from, uint32_t n_boundaries, Mask* bits) {
    static_assert(kBoundariesPerRound == 8);
    bits[0] = bits[1] = bits[2] = Mask{};
    for (uint32_t j = 0; j < n_boundaries; j += 8) {
      bits[0] ^= from[j + 1] ^ from[j + 3] ^ from[j + 5] ^ from[j + 7];
      bits[1] ^= from[j + 2] ^ from[j + 6];
      bits[2] ^= from[j + 4];
    }
#pragma GCC unroll 16
    for (uint32_t bit = 3; bit < kBits; ++bit) {
      bits[bit] = Mask{};
      for (uint32_t j = 1U << bit; j < n_boundaries; j += 2U << bit) bits[bit] ^= from[j];
    }
  }

  // False if the tree or the instruction set has no planes. Else it moves `planes` past the table.
  template <uint32_t kBits = kMinPlaneBits>
  bool add_by_planes([[maybe_unused]] const Mask* leaves, [[maybe_unused]] uint32_t leaf_bits,
                     [[maybe_unused]] const uint8_t*& planes, [[maybe_unused]] Vector<Sum>* sums) const {
#ifdef ACCELERATOR_HAS_BYTE_PLANES
    if constexpr (std::is_same_v<Sum, float> && kBits <= kMaxPlaneBits) {
      if (leaf_bits != kBits) return add_by_planes<kBits + 1>(leaves, leaf_bits, planes, sums);
      const uint8_t* own = std::exchange(planes, planes + (sizeof(float) << kBits));
      for (size_t i = 0, n_slices = n_slices_; 4 * i < n_slices; ++i) {
        add_from_planes<(1U << kBits) / 16>(own, leaves[i], sums + 4 * i);
      }
      return true;
    }
#endif
    return false;
  }

  void add_leaf_values(const Mask* leaves, uint32_t leaf_bits, const Sum* table, Vector<Sum>* sums) const {
    const auto add = [&, n_slices = n_slices_](const auto values, const auto leaves_of_slice) {
      for (size_t i = 0; 4 * i < n_slices; ++i) {
#pragma GCC unroll 4
        for (uint32_t j = 0; j < 4; ++j) {
          const auto leaf = reinterpret_cast<Indices<Sum>>(leaves_of_slice(i, j));
          for (size_t half = 0; half < kVectorsPerSlice<Sum>; ++half) {
            sums[(4 * i + j) * kVectorsPerSlice<Sum> + half] += values(leaf >> (32 * half));
          }
        }
      }
    };
    if (leaf_bits <= 8) {
      with_table(table, leaf_bits,
                 [&](const auto values) { add(values, [=](size_t i, uint32_t j) { return leaves[i] >> (8 * j); }); });
    } else {
      add(TableInMemory<Sum>{table, (1U << leaf_bits) - 1},
          [=](size_t i, uint32_t j) { return (leaves[i] >> (8 * j) & 0xff) | leaves[8 + i] >> (8 * j) << 8; });
    }
  }

  void write_outputs(const Rows<Input, Sum>& block) const {
    const size_t n_outputs = program_.signature.n_outputs;
    for (size_t output = 0; output < n_outputs; ++output) {
      const auto* sums = reinterpret_cast<const Sum*>(sums_.data() + output * sum_stride_);
      const Sum base_score = program_.base_scores[output];
      for (size_t row = 0; row < block.count; ++row) {
        block.outputs[row * n_outputs + output] = sums[position_of<Sum>(row)] + base_score;
      }
    }
  }

  const Program<Input, Sum>& program_;
  size_t sum_stride_;  // vectors for each output, in whole groups of four slices
  VectorArray<uint32_t> masks_;
  VectorArray<Input> columns_;
  VectorArray<Sum> sums_;
  size_t n_slices_ = 0, next_step_ = 0;
};

template <class Input, class Sum>
void run(const Program<Input, Sum>& program, const Rows<Input, Sum>& rows) {
  BlockRunner<Input, Sum> runner(program, rows.count);
  for (size_t first = 0; first < rows.count; first += kRowsPerBlock) {
    runner.run(rows.slice(program.signature, first, std::min(kRowsPerBlock, rows.count - first)));
  }
}

constexpr Kernels kKernels{{kRowsPerBlock, run<float, float>},
                           {kRowsPerBlock, run<float, double>},
                           {kRowsPerBlock, run<double, float>},
                           {kRowsPerBlock, run<double, double>}};
