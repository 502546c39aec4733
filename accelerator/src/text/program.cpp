#include "text/program.h"

#include "text/matrices.h"

namespace accelerator::text {
namespace {

constexpr int64_t kTextFormatVersion = 1;
constexpr size_t kRowsPerBlock = 128;

}  // namespace

const StepTable& all_steps() {
  static const StepTable table = [] {
    StepTable steps = input_steps();
    steps.merge(date_steps());
    steps.merge(number_steps());
    steps.merge(text_steps());
    return steps;
  }();
  return table;
}

Program::Program(const Attributes& attributes, bool has_avx2) : has_avx2_(has_avx2) {
  require_format_version(attributes, kTextFormatVersion);
  read_steps(attributes);
  read_outputs(attributes);
  assign_slots();
}

void Program::read_steps(const Attributes& attributes) {
  Parameters parameters(attributes);
  const std::string names = attributes.bytes("steps");
  for (size_t start = 0, end = 0; start < names.size(); start = end + 1) {
    end = std::min(names.find(' ', start), names.size());
    const auto found = all_steps().find(names.substr(start, end - start));
    require(found != all_steps().end(), "it has a step that this library does not know");
    Instruction instruction{found->second(parameters), {}};
    for (const Type type : instruction.step.operands) {
      instruction.operands.push_back(parameters.below(instructions_.size(), "an operand"));
      require(instructions_[instruction.operands.back()].step.result == type, "an operand has the wrong type");
    }
    instructions_.push_back(std::move(instruction));
  }
  require(parameters.is_exhausted(), "it has parameters that no step reads");
}

void Program::read_outputs(const Attributes& attributes) {
  output_widths_ = attributes.integers("output_widths");
  size_t n_columns = 0;
  for (const int64_t width : output_widths_)
    n_columns += std::max(in_range(width, 0, kMaxOutputs, "output_widths"), 1U);
  for (const int64_t step : with_length(attributes.integers("results"), n_columns, "results")) {
    results_.push_back(in_range(step, 0, length_of(instructions_), "results"));
  }
}

void Program::assign_slots() {
  std::vector<size_t> n_readers(instructions_.size()), free_slots;
  for (const size_t step : results_) ++n_readers[step];
  for (const Instruction& each : instructions_) {
    for (const size_t step : each.operands) ++n_readers[step];
  }
  for (Instruction& each : instructions_) {
    if (free_slots.empty()) free_slots.push_back(n_slots_++);
    each.slot = free_slots.back();
    free_slots.pop_back();
    for (const size_t step : each.operands) {
      if (--n_readers[step] == 0) free_slots.push_back(instructions_[step].slot);
    }
  }
}

void Program::run(const std::vector<Matrix>& inputs, const std::vector<Matrix>& outputs, size_t first_row,
                  size_t n_rows) const {
  const size_t slot_bytes = std::min(n_rows, kRowsPerBlock) * sizeof(Text), end = first_row + n_rows;
  std::vector<std::byte> slots(n_slots_ * slot_bytes);
  const auto values_of = [&](const Instruction& each) { return slots.data() + each.slot * slot_bytes; };
  Arena arena;
  for (Block block{inputs, arena, has_avx2_, first_row, 0, nullptr, {}}; block.first_row < end;
       block.first_row += kRowsPerBlock) {
    block.n_rows = std::min(kRowsPerBlock, end - block.first_row);
    for (const Instruction& each : instructions_) {
      block.result = values_of(each);
      for (size_t i = 0; i < each.operands.size(); ++i) block.operands[i] = values_of(instructions_[each.operands[i]]);
      each.step.run(block);
    }
    auto result = results_.begin();
    for (const Matrix& output : outputs) {
      for (size_t column = 0; column < output.width; ++column) {
        const Instruction& each = instructions_[*result++];
        write_column(output, column, block, each.step.result, values_of(each));
      }
    }
    arena.clear();
  }
}

}  // namespace accelerator::text
