#include "ctr.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace accelerator {
namespace {

// Limits on the entries of one projection's table, and of all.
constexpr size_t kMaxTableSize = size_t{1} << 17, kMaxTabulatedBins = size_t{1} << 23;

// From a key to its row, by open addressing.
class KeyTable {
 public:
  explicit KeyTable(const Ctrs& ctrs) {
    while ((size_t{1} << bits_) < 4 * ctrs.keys.size()) ++bits_;
    slots_.resize(size_t{1} << bits_);
    for (size_t i = 0; i < ctrs.keys.size(); ++i) slots_[find(ctrs.keys[i])] = {ctrs.keys[i], ctrs.key_rows[i]};
  }

  [[nodiscard]] uint32_t row_of(uint64_t key) const { return slots_[find(key)].row; }

 private:
  struct Slot {
    uint64_t key;
    uint32_t row;  // 0 if the slot is free
  };

  [[nodiscard]] size_t find(uint64_t key) const {
    size_t i = key * 0x9e3779b97f4a7c15 >> (64 - bits_);
    while (slots_[i].row != 0 && slots_[i].key != key) i = (i + 1) & (slots_.size() - 1);
    return i;
  }

  uint32_t bits_ = 1;
  std::vector<Slot> slots_;
};

template <class Input>
class CtrPredictor final : public Predictor {
 public:
  CtrPredictor(Ctrs ctrs, std::unique_ptr<const Predictor> trees)
      : ctrs_(std::move(ctrs)), keys_(ctrs_), trees_(std::move(trees)), signature_(trees_->signature()) {
    signature_.n_features = ctrs_.n_features;
    signature_.n_code_columns = ctrs_.n_code_columns;
    projections_.resize(ctrs_.projections.size());
    for (uint32_t i = 0; i < ctrs_.ctrs.size(); ++i) {
      projections_[ctrs_.ctrs[i].projection].features.push_back({i, ctrs_.ctrs[i].offset});
    }
    for (uint32_t i = 0; i < projections_.size(); ++i) {
      projections_[i].number = i;
      if (!projections_[i].features.empty()) tabulate(projections_[i]);
    }
    // Neighbours with the same categories share the number of those.
    std::sort(projections_.begin(), projections_.end(),
              [](const Projection& a, const Projection& b) { return a.categories < b.categories; });
  }

  [[nodiscard]] const Signature& signature() const override { return signature_; }

  void predict(const Batch& batch, size_t first_row, size_t n_rows) const override {
    Block block(ctrs_, n_rows);
    read_elements(batch, first_row, block);
    const std::vector<uint32_t>* numbered = nullptr;
    for (const Projection& projection : projections_) {
      if (!projection.is_tabulated) {
        look_up_keys(projection.number, block);
      } else {
        if (numbered == nullptr || *numbered != projection.categories) number_categories(projection, block);
        numbered = &projection.categories;
        append_bits(projection, block);
      }
      const uint32_t* __restrict positions = block.positions();
      for (const auto [ctr, offset] : projection.features) {
        const uint8_t* __restrict bins = ctrs_.bins.data() + offset;
        Input* __restrict column = block.feature(ctrs_.n_features + ctr);
#pragma GCC unroll 4
        for (size_t row = 0; row < n_rows; ++row) column[row] = values_[bins[positions[row]]];
      }
    }
    const size_t output_bytes = signature_.n_outputs * (signature_.has_double_output ? sizeof(double) : sizeof(float));
    void* outputs = static_cast<char*>(batch.outputs) + first_row * output_bytes;
    trees_->predict({block.feature(0), nullptr, outputs, block.stride}, 0, n_rows);
  }

 private:
  struct Feature {
    uint32_t ctr;
    size_t offset;  // in `ctrs_.bins`, to which the tabulated ones are appended
  };
  struct Projection {
    uint32_t number = 0;
    bool is_tabulated = false;
    // Its elements, as positions among `ctrs_.categories` and `ctrs_.bits`.
    std::vector<uint32_t> categories, bits;
    std::vector<Feature> features;
  };

  // The columns of one task, uninitialized.
  class Block {
   public:
    Block(const Ctrs& ctrs, size_t count)
        : n_rows(count),
          stride(count > 1 ? count + 16 : 1),  // with a power of two, the columns would share the same cache sets
          features_(new Input[(ctrs.n_features + ctrs.ctrs.size()) * stride]),
          integers_(new uint32_t[(ctrs.categories.size() + 2) * stride]),
          bytes_(new uint8_t[(ctrs.bits.size() + 1) * stride]) {}

    Input* feature(size_t i) { return &features_[i * stride]; }
    uint32_t* positions() { return &integers_[0]; }
    uint32_t* category_numbers() { return &integers_[stride]; }
    uint32_t* codes(size_t category) { return &integers_[(category + 2) * stride]; }
    uint8_t* bit_numbers() { return &bytes_[0]; }
    uint8_t* bits(size_t i) { return &bytes_[(i + 1) * stride]; }

    const size_t n_rows, stride;

   private:
    // NOLINTBEGIN(modernize-avoid-c-arrays): vectors would be filled first
    std::unique_ptr<Input[]> features_;
    std::unique_ptr<uint32_t[]> integers_;
    std::unique_ptr<uint8_t[]> bytes_;
    // NOLINTEND(modernize-avoid-c-arrays)
  };

  void tabulate(Projection& projection) {
    auto terms = ctrs_.projections[projection.number];
    std::sort(terms.begin(), terms.end(), [](const auto& a, const auto& b) { return a.element < b.element; });
    const std::vector<uint64_t> values_of_bit{0, 1};
    std::vector<uint64_t> keys{projection.number};
    for (const auto [element, weight] : terms) {
      const auto n_categories = static_cast<uint32_t>(ctrs_.categories.size());
      const bool is_bit = element >= n_categories;
      (is_bit ? projection.bits : projection.categories).push_back(is_bit ? element - n_categories : element);
      const auto& values = is_bit ? values_of_bit : ctrs_.categories[element].hash_of_code;
      const size_t size = keys.size() * values.size();
      if (size > kMaxTableSize || n_tabulated_ + size * projection.features.size() > kMaxTabulatedBins) return;
      std::vector<uint64_t> longer;
      longer.reserve(size);
      for (const uint64_t key : keys) {
        for (const uint64_t value : values) longer.push_back(key + weight * value);
      }
      keys = std::move(longer);
    }
    if (projection.bits.size() > 8) return;
    for (uint64_t& key : keys) key = keys_.row_of(key);
    for (Feature& feature : projection.features) {
      const size_t old_offset = std::exchange(feature.offset, ctrs_.bins.size());
      ctrs_.bins.resize(feature.offset + keys.size());
      for (size_t i = 0; i < keys.size(); ++i) ctrs_.bins[feature.offset + i] = ctrs_.bins[old_offset + keys[i]];
    }
    projection.is_tabulated = true;
    n_tabulated_ += keys.size() * projection.features.size();
  }

  // Fills the codes, the bits and the first features.
  void read_elements(const Batch& batch, size_t first_row, Block& block) const {
    const size_t n_rows = block.n_rows, n_features = ctrs_.n_features;
    const Input* x = static_cast<const Input*>(batch.features) + first_row * n_features;
    for (size_t i = 0; i < n_features; ++i) {
      Input* column = block.feature(i);
      for (size_t row = 0; row < n_rows; ++row) column[row] = x[row * n_features + i];
    }
    for (size_t i = 0; i < ctrs_.categories.size(); ++i) {
      const auto& [code_column, hash_of_code] = ctrs_.categories[i];
      const int32_t* given = batch.codes + first_row * ctrs_.n_code_columns + code_column;
      uint32_t* codes = block.codes(i);
      for (size_t row = 0; row < n_rows; ++row) {
        codes[row] = static_cast<uint32_t>(given[row * ctrs_.n_code_columns]);
        if (codes[row] >= hash_of_code.size()) throw std::invalid_argument("the code of a category has no hash.");
      }
    }
    for (size_t i = 0; i < ctrs_.bits.size(); ++i) {
      const Input* __restrict column = block.feature(ctrs_.bits[i].feature);
      const auto threshold = static_cast<Input>(ctrs_.bits[i].threshold);
      uint8_t* __restrict bits = block.bits(i);
      for (size_t row = 0; row < n_rows; ++row) bits[row] = column[row] > threshold;
    }
  }

  void look_up_keys(uint32_t number, Block& block) const {
    const size_t n_categories = ctrs_.categories.size();
    std::array<uint64_t, kRowsPerTask> keys;
    std::fill_n(keys.begin(), block.n_rows, number);
    for (const auto [element, weight] : ctrs_.projections[number]) {
      if (element < n_categories) {
        const uint64_t* hashes = ctrs_.categories[element].hash_of_code.data();
        const uint32_t* codes = block.codes(element);
        for (size_t row = 0, n_rows = block.n_rows; row < n_rows; ++row) keys[row] += weight * hashes[codes[row]];
      } else {
        const uint8_t* bits = block.bits(element - n_categories);
        for (size_t row = 0, n_rows = block.n_rows; row < n_rows; ++row) keys[row] += weight & -uint64_t{bits[row]};
      }
    }
    uint32_t* positions = block.positions();
    for (size_t row = 0; row < block.n_rows; ++row) positions[row] = keys_.row_of(keys[row]);
  }

  void number_categories(const Projection& projection, Block& block) const {
    uint32_t* __restrict numbers = block.category_numbers();
    std::fill_n(numbers, block.n_rows, 0);
    for (const uint32_t category : projection.categories) {
      const uint32_t* __restrict codes = block.codes(category);
      const auto count = static_cast<uint32_t>(ctrs_.categories[category].hash_of_code.size());
      for (size_t row = 0, n_rows = block.n_rows; row < n_rows; ++row) numbers[row] = count * numbers[row] + codes[row];
    }
  }

  static void append_bits(const Projection& projection, Block& block) {
    const size_t n_rows = block.n_rows, n_bits = projection.bits.size();
    uint8_t* __restrict numbers = block.bit_numbers();
    std::fill_n(numbers, n_rows, 0);
    for (const uint32_t bit : projection.bits) {
      const uint8_t* __restrict bits = block.bits(bit);
      for (size_t row = 0; row < n_rows; ++row) numbers[row] = numbers[row] + numbers[row] + bits[row];
    }
    const uint32_t* __restrict high = block.category_numbers();
    uint32_t* __restrict positions = block.positions();
    for (size_t row = 0; row < n_rows; ++row)
      positions[row] = high[row] << static_cast<uint32_t>(n_bits) | numbers[row];
  }

  static std::array<Input, 256> all_bytes() {
    std::array<Input, 256> values{};
    std::iota(values.begin(), values.end(), 0);
    return values;
  }

  Ctrs ctrs_;
  KeyTable keys_;
  std::unique_ptr<const Predictor> trees_;
  Signature signature_;
  std::vector<Projection> projections_;
  size_t n_tabulated_ = 0;
  // Loading a bin's value is faster than converting it.
  std::array<Input, 256> values_ = all_bytes();
};

}  // namespace

std::unique_ptr<const Predictor> with_ctrs(Ctrs ctrs, std::unique_ptr<const Predictor> trees) {
  if (trees->signature().has_double_input) {
    return std::make_unique<CtrPredictor<double>>(std::move(ctrs), std::move(trees));
  }
  return std::make_unique<CtrPredictor<float>>(std::move(ctrs), std::move(trees));
}

}  // namespace accelerator
