#include <algorithm>

#include "format/readers.h"

namespace accelerator {
namespace {

constexpr int64_t kMaxEntries = int64_t{1} << 30;

void read_elements(const Attributes& attributes, Ctrs& ctrs) {
  const auto columns = attributes.integers("hash_columns"), values = attributes.integers("hash_values");
  const auto counts = with_length(attributes.integers("hash_counts"), columns.size(), "hash_counts");
  auto next = values.begin();
  for (size_t i = 0; i < columns.size(); ++i) {
    const uint32_t count =
        in_range(counts[i], 1, std::min<int64_t>(values.end() - next + 1, kMaxEntries), "hash_counts");
    const auto n_code_columns = static_cast<int64_t>(ctrs.n_code_columns);
    ctrs.categories.push_back({in_range(columns[i], 0, n_code_columns, "hash_columns"), {next, next + count}});
    next += count;
  }
  const Tensor thresholds = present(attributes.tensor("bit_thresholds"), "bit_thresholds");
  const auto features = with_length(attributes.integers("bit_features"), thresholds.values.size(), "bit_features");
  for (size_t i = 0; i < features.size(); ++i) {
    const auto n_features = static_cast<int64_t>(ctrs.n_features);
    ctrs.bits.push_back({in_range(features[i], 0, n_features, "bit_features"), false, thresholds.values[i]});
  }
}

void read_projections(const Attributes& attributes, Ctrs& ctrs) {
  const auto weights = attributes.integers("term_weights");
  const auto elements = with_length(attributes.integers("term_elements"), weights.size(), "term_elements");
  const uint32_t n_terms = read_count(attributes, "n_terms", length_of(weights));
  require(weights.size() % n_terms == 0, "term_weights does not have n_terms entries for each projection");
  ctrs.projections.resize(weights.size() / n_terms);
  const int64_t n_elements = length_of(ctrs.categories) + length_of(ctrs.bits);
  for (size_t i = 0; i < weights.size(); ++i) {
    const uint32_t element = in_range(elements[i], 0, n_elements, "term_elements");
    if (weights[i] != 0) ctrs.projections[i / n_terms].push_back({element, static_cast<uint64_t>(weights[i])});
  }
}

// A key does not show which projections can have it. So every row must lie within the bins for every CTR, and the bins
// are padded to that end.
void read_bins(const Attributes& attributes, Ctrs& ctrs) {
  for (const int64_t bin : attributes.integers("ctr_bins")) ctrs.bins.push_back(in_range(bin, 0, 256, "ctr_bins"));
  const int64_t n_bins = in_range(length_of(ctrs.bins), 1, kMaxEntries, "the length of ctr_bins");
  const auto keys = attributes.integers("keys");
  ctrs.keys.assign(keys.begin(), keys.end());
  auto sorted = keys;
  std::sort(sorted.begin(), sorted.end());
  require(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(), "keys holds a key twice");
  for (const int64_t row : with_length(attributes.integers("key_rows"), keys.size(), "key_rows")) {
    ctrs.key_rows.push_back(in_range(row, 0, n_bins, "key_rows"));
  }
  const auto projections = attributes.integers("ctr_projections");
  const auto offsets = with_length(attributes.integers("ctr_offsets"), projections.size(), "ctr_offsets");
  in_range(length_of(offsets), 1, kMaxSets, "the length of ctr_offsets");
  for (size_t i = 0; i < offsets.size(); ++i) {
    ctrs.ctrs.push_back({in_range(projections[i], 0, length_of(ctrs.projections), "ctr_projections"),
                         in_range(offsets[i], 0, n_bins, "ctr_offsets")});
  }
  ctrs.bins.resize(2 * n_bins);
}

}  // namespace

Ctrs read_ctrs(const Attributes& attributes) {
  require_format_version(attributes);
  Ctrs ctrs;
  ctrs.n_features = read_count(attributes, "n_features", kMaxColumns);
  ctrs.n_code_columns = read_count(attributes, "n_code_columns", kMaxColumns);
  read_elements(attributes, ctrs);
  read_projections(attributes, ctrs);
  read_bins(attributes, ctrs);
  return ctrs;
}

}  // namespace accelerator
