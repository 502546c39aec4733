// `shift_of` for a CPU without mask registers: a table gives each pattern of bits as a vector of zeros and ones.
#pragma once

template <class T>
struct BitTable {
  alignas(kVectorBytes) T lanes[1U << kLanes<T>][kLanes<T>]{};  // NOLINT(modernize-avoid-c-arrays)

  constexpr BitTable() {
    for (size_t bits = 0; bits < 1U << kLanes<T>; ++bits)
      for (size_t lane = 0; lane < kLanes<T>; ++lane) lanes[bits][lane] = (bits >> lane) % 2;
  }
};

template <class T>
Vector<T> shift_of(unsigned left, unsigned either, T share) {
  static constexpr BitTable<T> kTable;
  return load(kTable.lanes[left]) - load(kTable.lanes[either]) * share;  // the product is exact
}
