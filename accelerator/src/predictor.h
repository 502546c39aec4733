// A loaded forest, which gives each block of rows to the fastest algorithm: bitsliced/program.h for many rows,
// tree_parallel.h for a few, and traversal.h for the forests that those cannot take.
//
// All start each output at zero, add the trees in the file's order, and then add the base score. So a row's result has
// the same bits whatever the algorithm, the instruction set, the number of threads and the other rows of the batch.
#pragma once

#include <memory>

#include "forest.h"
#include "instruction_sets.h"

namespace accelerator {

// A batch is cut into tasks of this size, which bounds the working memory of a thread.
inline constexpr size_t kRowsPerTask = 512;
// For a forest that exceeds the cache. Each tree is then loaded once for all the rows of a task.
inline constexpr size_t kRowsPerLargeTask = 32768;

// An operator's tensors, with the types and widths of its `Signature`.
struct Batch {
  const void* features;
  const int32_t* codes;
  void* outputs;
  size_t column_stride = 0;  // as in `Rows`
};

class Predictor {
 public:
  virtual ~Predictor() = default;
  [[nodiscard]] virtual const Signature& signature() const = 0;
  [[nodiscard]] virtual size_t rows_per_task() const { return kRowsPerTask; }
  // For 1 to `rows_per_task()` rows.
  virtual void predict(const Batch& batch, size_t first_row, size_t n_rows) const = 0;
};

std::unique_ptr<const Predictor> make_predictor(const Forest& forest, InstructionSet instruction_set);
std::unique_ptr<const Predictor> make_predictor(const SymmetricForest& forest, InstructionSet instruction_set);

}  // namespace accelerator
