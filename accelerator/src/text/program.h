// The steps that compute features from text. docs/native-text.md defines how they are stored.
//
// A block of rows passes through all steps before the next one starts, so its values stay in the cache. A part of a
// text is a view of it, and so is never copied.
#pragma once

#include "text/step.h"

namespace accelerator::text {

const StepTable& all_steps();

class Program {
 public:
  Program(const Attributes& attributes, bool has_avx2);

  // For each output: its number of columns, or 0 for a vector.
  [[nodiscard]] const std::vector<int64_t>& output_widths() const { return output_widths_; }
  // The outputs must have those widths. Throws if a tensor does not have the type or the column that a step needs.
  void run(const std::vector<Matrix>& inputs, const std::vector<Matrix>& outputs, size_t first_row,
           size_t n_rows) const;

 private:
  struct Instruction {
    Step step;
    std::vector<size_t> operands;
    // Where its values lie. Steps share a slot if their values are not needed at the same time.
    size_t slot = 0;
  };

  void read_steps(const Attributes& attributes);
  void read_outputs(const Attributes& attributes);
  void assign_slots();

  std::vector<Instruction> instructions_;
  std::vector<int64_t> output_widths_;
  // The step of each column of each output.
  std::vector<size_t> results_;
  size_t n_slots_ = 0;
  bool has_avx2_;
};

}  // namespace accelerator::text
