// CatBoost's CTR features: statistics of the target, looked up by a hash of some categories and bits of a row.
//
// The trees only need each CTR's bin. A projection's key is a weighted sum of its elements, and a hash table gives the
// bins of a key. Most projections have few possible keys, so their bins are tabulated at load, and a row finds them by
// the mixed-radix number of its codes. The features are computed one column at a time, as the bit-sliced kernel reads
// them, for as many rows as stay in the cache.
#pragma once

#include <memory>
#include <vector>

#include "predictor.h"

namespace accelerator {

// As the readers in format/ return them: every index is in range.
struct Ctrs {
  // The elements are first these categories, and then the bits.
  struct Category {
    uint32_t code_column;
    std::vector<uint64_t> hash_of_code;
  };
  struct KeyTerm {
    uint32_t element;
    uint64_t weight;
  };
  struct Ctr {
    uint32_t projection, offset;
  };

  size_t n_features = 0, n_code_columns = 0;
  std::vector<Category> categories;
  std::vector<Split> bits;  // 1 if the feature exceeds the threshold
  // Projection `p` has the key `p` plus its terms, modulo 2^64.
  std::vector<std::vector<KeyTerm>> projections;
  // The row of any other key is 0.
  std::vector<uint64_t> keys;
  std::vector<uint32_t> key_rows;
  // A CTR's value is `bins[offset + row]`.
  std::vector<Ctr> ctrs;
  std::vector<uint8_t> bins;
};

// `trees` takes the `n_features` columns of the input, followed by the CTRs.
std::unique_ptr<const Predictor> with_ctrs(Ctrs ctrs, std::unique_ptr<const Predictor> trees);

}  // namespace accelerator
