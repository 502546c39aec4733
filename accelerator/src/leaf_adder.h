// Adds the values of known leaves to the outputs, one row at a time.
#pragma once

#include <utility>
#include <vector>

#include "forest.h"

namespace accelerator {

template <class Sum>
class LeafAdder {
 public:
  explicit LeafAdder(const Forest& forest)
      : terms_(forest.n_leaves()), base_scores_(forest.base_scores.begin(), forest.base_scores.end()) {
    for (size_t leaf = 0; leaf < forest.n_leaves(); ++leaf) {
      size_t slot = leaf;
      for (uint32_t i = forest.first_term[leaf], end = forest.first_term[leaf + 1]; i < end; ++i) {
        const auto next = static_cast<uint32_t>(i + 1 < end ? terms_.size() : 0);
        terms_[std::exchange(slot, next)] = {static_cast<Sum>(forest.terms[i].value), forest.terms[i].output, next};
        if (next != 0) terms_.emplace_back();
      }
    }
  }

  // Adds `leaf_of(0)` to `leaf_of(count - 1)`. A sum stays in a register while the terms go to the same output.
  template <class LeafOf>
  void add(size_t count, const LeafOf& leaf_of, Sum* outputs) const {
    const LinkedTerm* terms = terms_.data();
    uint32_t output = 0;
    Sum sum = outputs[0];
    for (size_t i = 0; i < count; ++i) {
      for (const LinkedTerm* term = &terms[leaf_of(i)];; term = &terms[term->next]) {
        if (term->output != output) {
          outputs[output] = sum;
          output = term->output;
          sum = outputs[output];
        }
        sum += term->value;
        if (term->next == 0) break;
      }
    }
    outputs[output] = sum;
  }

  void add_base_scores(Sum* outputs) const {
    for (size_t output = 0; output < base_scores_.size(); ++output) outputs[output] += base_scores_[output];
  }

 private:
  // A leaf's first term, which is usually its only one, has the index of the leaf.
  struct LinkedTerm {
    Sum value;
    uint32_t output;
    uint32_t next;  // 0 for the last
  };

  std::vector<LinkedTerm> terms_;
  std::vector<Sum> base_scores_;
};

}  // namespace accelerator
