// The attributes of a random forest of any kind, valid or damaged.
#pragma once

#include <array>

#include "format/readers.h"
#include "random_attributes.h"

namespace accelerator {

class RandomFile final : public RandomAttributes {
 public:
  explicit RandomFile(Random& random)
      : RandomAttributes(random),
        form(random.among({Form::kOperator, Form::kCompact, Form::kSymmetric})),
        has_ctrs(random.one_in(3)),
        has_sets(form != Form::kSymmetric && !has_ctrs && random.one_in(2)),
        has_double_output(random.one_in(2)),
        n_distinct(random.among<int64_t>({3, 40, 600, 5000})),
        has_double_input_(random.one_in(2)) {
    scalars_ = {{"format_version", kFormatVersion}, {"n_features", random.among<int64_t>({1, 3, 20, 300})}};
    n_numbers_ = scalars_["n_features"] + (has_ctrs ? add_ctrs() : 0);
    const int64_t n_features_and_sets = n_numbers_ + (has_sets ? add_sets() : 0);
    if (form == Form::kSymmetric) add_symmetric_trees();
    if (form == Form::kOperator) add_trees(n_features_and_sets);
    if (form == Form::kCompact) add_compact_trees(n_features_and_sets);
  }

  Form form;
  bool has_ctrs, has_sets, has_double_output;
  int64_t n_distinct;

 private:
  // Returns the number of sets.
  int64_t add_sets() {
    const int64_t n_groups = 1 + random_.below(4), width = 1 + random_.below(9), n_codes = 1 + random_.below(30);
    scalars_["n_code_columns"] = 2;
    integers_["set_table_shape"] = {n_groups * n_codes, width};
    for (int64_t group = 0; group < n_groups; ++group) {
      integers_["set_group_columns"].push_back(random_.below(2));
      integers_["set_group_rows"].push_back(group * n_codes);
    }
    const int64_t longest_step = random_.among({3, 30});
    for (int64_t step = 1, end = 1; end <= n_groups * n_codes * width; end += step = 1 + random_.below(longest_step)) {
      integers_["set_table_steps"].push_back(step);
    }
    return n_groups * width;
  }

  // Returns their number. Small hashes and weights make many rows meet a key, and 300 codes exceed a table.
  int64_t add_ctrs() {
    const int64_t n_categories = 1 + random_.below(3), n_bits = random_.below(12), n_terms = 1 + random_.below(10);
    const int64_t n_projections = 1 + random_.below(6), n_ctrs = 1 + random_.below(9), n_rows = 1 + random_.below(9);
    scalars_["n_code_columns"] = 2;
    scalars_["n_terms"] = n_terms;
    for (int64_t i = 0; i < n_categories; ++i) {
      const auto count = random_.among<int64_t>({2, 7, 300});
      append({{"hash_columns", random_.below(2)}, {"hash_counts", count}});
      for (int64_t code = 0; code < count; ++code) append({{"hash_values", random_.below(9) - 4}});
    }
    Tensor& thresholds = tensors_["bit_thresholds"] = {{n_bits}, {}, has_double_input_};
    for (int64_t i = 0; i < n_bits; ++i) {
      append({{"bit_features", random_.below(scalars_["n_features"])}});
      thresholds.values.push_back(random_.value(n_distinct));
    }
    for (int64_t i = 0; i < n_projections * n_terms; ++i) {
      const auto weight = random_.among<int64_t>({0, 0, 1, 1, 3, -2, INT64_MIN});
      append({{"term_elements", random_.below(n_categories + n_bits)}, {"term_weights", weight}});
    }
    for (int64_t key = -20; key < 20; key += 1 + random_.below(2)) {
      append({{"keys", key}, {"key_rows", random_.below(n_rows)}});
    }
    for (int64_t i = 0; i < n_ctrs; ++i) {
      append({{"ctr_projections", random_.below(n_projections)}, {"ctr_offsets", i * n_rows}});
      for (int64_t row = 0; row < n_rows; ++row) append({{"ctr_bins", random_.below(random_.among({2, 256}))}});
    }
    return n_ctrs;
  }

  void add_compact_trees(int64_t n_features_and_sets) {
    const int64_t n_outputs = random_.among({1, 1, 3}), n_trees = 1 + random_.below(40);
    int64_t splits_left = random_.among({1, 30, 300, 3000}), n_nodes = n_trees, n_leaves = 0, last_position = -1;
    scalars_["n_trees"] = n_trees;
    scalars_["n_outputs"] = n_outputs;
    Tensor& thresholds = tensors_["split_thresholds"] = {{}, {}, has_double_input_};
    Tensor& values = tensors_["leaf_values"] = {{}, {}, has_double_output};
    for (int64_t node = 0; node < n_nodes; ++node) {
      const int64_t feature = splits_left > 0 && !random_.one_in(3) ? random_.below(n_features_and_sets) : -1;
      append({{"node_features", feature + 1}});
      if (feature >= 0) {
        append({{"split_missing_left", random_.below(2)}});
        thresholds.values.push_back(feature < n_numbers_ ? random_.value(n_distinct) : 0.5);
        --splits_left;
        n_nodes += 2;
        continue;
      }
      for (int64_t output = random_.below(n_outputs); output < n_outputs; output += 1 + random_.below(2)) {
        const int64_t position = n_leaves * n_outputs + output;
        append({{"leaf_steps", position - std::exchange(last_position, position)}});
        values.values.push_back(static_cast<float>(random_.below(1000)) / 7);
      }
      ++n_leaves;
    }
    thresholds.shape = {length_of(thresholds.values)};
    values.shape = {length_of(values.values)};
  }

  void add_trees(int64_t n_features_and_sets) {
    const int64_t n_outputs = random_.among({1, 1, 3}), n_limbs = has_double_output ? 2 : 1;
    const int64_t most_leaves = random_.among({2, 9, 40, 130, 256, 700});
    scalars_["n_targets"] = n_outputs * n_limbs;
    std::vector<double> thresholds;
    for (int64_t tree = 0, n_trees = 1 + random_.below(most_leaves > 40 ? 5 : 70); tree < n_trees; ++tree) {
      const std::vector<int64_t> left = grow_tree(most_leaves - (random_.one_in(3) ? 0 : random_.below(most_leaves)));
      for (int64_t node = 0; node < length_of(left); ++node) {
        const int64_t feature = random_.below(n_features_and_sets);
        append({{"nodes_treeids", tree},
                {"nodes_nodeids", node},
                {"nodes_featureids", feature},
                {"nodes_truenodeids", left[node]},
                {"nodes_falsenodeids", left[node] == 0 ? 0 : left[node] + 1},
                {"nodes_missing_value_tracks_true", random_.below(2)}});
        thresholds.push_back(feature < n_numbers_ ? random_.value(n_distinct) : 0.5);
        for (int64_t n_values = left[node] == 0 ? 1 + random_.below(3) : 0; n_values > 0; --n_values) {
          append(
              {{"target_treeids", tree}, {"target_nodeids", node}, {"target_ids", random_.below(n_outputs * n_limbs)}});
          floats_["target_weights"].push_back(static_cast<float>(random_.below(1000)) / 7);
        }
      }
    }
    if (has_double_input_) {
      tensors_["nodes_values_as_tensor"] = {{length_of(thresholds)}, thresholds, true};
    } else {
      floats_["nodes_values"].assign(thresholds.begin(), thresholds.end());
    }
    if (has_double_output) {
      tensors_["limb_scales"] = {{n_outputs, n_limbs}, std::vector(n_outputs * n_limbs, 0.1), true};
    } else {
      floats_["base_values"].assign(n_outputs, 0.3F);
    }
  }

  // Each node's left child, which the right one follows, or 0 for a leaf.
  std::vector<int64_t> grow_tree(int64_t n_leaves) {
    std::vector<int64_t> left{0};
    const bool is_chain = random_.one_in(10);
    while (length_of(left) < 2 * n_leaves - 1) {
      const int64_t node = is_chain ? length_of(left) - 1 : random_.below(length_of(left));
      if (left[node] != 0) continue;
      left[node] = length_of(left);
      left.resize(left.size() + 2);
    }
    return left;
  }

  void add_symmetric_trees() {
    const int64_t depth = 1 + random_.below(10), n_trees = 1 + random_.below(12), n_outputs = random_.among({1, 3});
    const int64_t n_splits = random_.among({1, 30, 700});
    scalars_["depth"] = depth;
    Tensor& thresholds = tensors_["split_thresholds"] = {{n_splits}, {}, has_double_input_};
    for (int64_t split = 0; split < n_splits; ++split) {
      integers_["split_features"].push_back(random_.below(n_numbers_));
      thresholds.values.push_back(random_.value(n_distinct));
    }
    for (int64_t i = 0; i < depth * n_trees; ++i) integers_["tree_splits"].push_back(random_.below(n_splits));
    Tensor& leaves = tensors_["leaf_values"] = {{n_trees, int64_t{1} << depth, n_outputs}, {}, has_double_output};
    for (int64_t i = 0; i < (n_trees * n_outputs) << depth; ++i) {
      leaves.values.push_back(static_cast<float>(random_.below(1000)) / 7);
    }
  }

  bool has_double_input_;
  int64_t n_numbers_ = 0;  // the features and the CTRs
};

}  // namespace accelerator
