// Reads the table of zeros and ones from which the function's body gathers an indicator for each category set.
//
// The sets come in groups of equal size, and the sets of a group test the same column of codes. The table has a column
// for each set of a group, and a range of rows for each group, with one row for each code.
#include "format/readers.h"

namespace accelerator {

void read_category_sets(const Attributes& attributes, Forest& forest) {
  const uint32_t n_code_columns = read_count(attributes, "n_code_columns", kMaxColumns);
  const auto shape = with_length(attributes.integers("set_table_shape"), 2, "set_table_shape");
  const int64_t height = in_range(shape[0], 1, kMaxCodes + 1, "set_table_shape");
  const int64_t width = in_range(shape[1], 1, kMaxSetTableSize / height + 1, "set_table_shape");
  const auto columns = attributes.integers("set_group_columns");
  const size_t n_groups = in_range(length_of(columns), 1, kMaxSets / width + 1, "the length of set_group_columns");
  auto first_rows = with_length(attributes.integers("set_group_rows"), n_groups, "set_group_rows");
  first_rows.push_back(height);
  require(first_rows[0] == 0, "set_group_rows does not start at 0");

  forest.signature.n_code_columns = n_code_columns;
  for (size_t group = 0; group < n_groups; ++group) {
    require(first_rows[group] < first_rows[group + 1], "set_group_rows does not ascend within the table");
    const uint32_t column = in_range(columns[group], 0, n_code_columns, "set_group_columns");
    forest.sets.insert(forest.sets.end(), width, CategorySet{column, {}});
  }

  // Each step is the distance from the previous one in the flattened table, and the first counts from position -1.
  int64_t position = -1;
  size_t group = 0;
  for (const int64_t step : attributes.integers("set_table_steps")) {
    position += in_range(step, 1, height * width - position, "set_table_steps");
    const int64_t row = position / width;
    while (row >= first_rows[group + 1]) ++group;
    forest.sets[group * width + position % width].codes.push_back(static_cast<uint32_t>(row - first_rows[group]));
  }
  require(position >= 0, "set_table_steps is missing");
}

}  // namespace accelerator
