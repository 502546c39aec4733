// From attributes to trees. Each reader checks all that it reads, and throws an error that names the cause.
#pragma once

#include "forest.h"
#include "format/attributes.h"

namespace accelerator {

Forest read_forest(const Attributes& attributes, bool has_category_sets, bool has_double_output);

// Fills `forest.sets` and `forest.signature.n_code_columns`.
void read_category_sets(const Attributes& attributes, Forest& forest);

SymmetricForest read_symmetric_forest(const Attributes& attributes, bool has_double_output);

}  // namespace accelerator
