// From attributes to trees. Each reader checks all that it reads, and throws an error that names the cause.
#pragma once

#include "ctr.h"
#include "forest.h"
#include "format/attributes.h"
#include "shap/trees.h"

namespace accelerator {

// The parts of an operator's name: the features that follow the columns of its input, and the form of its trees.
enum class ExtraFeatures : uint8_t { kNone, kCategorySets, kCtrs };
enum class Form : uint8_t { kOperator, kCompact, kSymmetric };

// The trees take `n_ctrs` features beyond those of the input.
Forest read_forest(const Attributes& attributes, Form form, bool has_category_sets, bool has_double_output,
                   size_t n_ctrs);
SymmetricForest read_symmetric_forest(const Attributes& attributes, bool has_double_output, size_t n_ctrs);
Ctrs read_ctrs(const Attributes& attributes);
shap::Forest read_shap_forest(const Attributes& attributes);

// The parts of `read_forest`. The first fills `forest.sets` and `forest.signature.n_code_columns`.
void read_category_sets(const Attributes& attributes, Forest& forest);
void read_compact_trees(const Attributes& attributes, Forest& forest);
// `name` is that of the attribute with the feature.
Split checked_split(int64_t feature, bool missing_right, double threshold, const Forest& forest, const char* name);

}  // namespace accelerator
