// Between the columns of tensors and the values of steps.
#pragma once

#include "text/step.h"

namespace accelerator::text {

// Stores the block's rows.
void write_column(const Matrix& output, size_t column, const Block& block, Type type, const void* values);

}  // namespace accelerator::text
