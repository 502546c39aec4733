// `table[index]` in every lane. Higher bits of an index are ignored from bit 8, and must be zero below that.
// A kernel's file defines `kPermuteBytes`, and unless that is 0, `permute`: a lookup in a table of that size.
#pragma once

#include "simd/vectors.h"

// A table that is too large for one permute, but no more than this many times, is still held in registers.
constexpr size_t kMaxPermutes = 4;

template <class T, size_t kEntries>
struct TableInRegisters {
  explicit TableInRegisters(const T* table) {
    for (size_t i = 0; i < kEntries / kLanes<T>; ++i) parts[i] = load(table + i * kLanes<T>);
  }

  Vector<T> operator()(Indices<T> index) const { return select<kEntries>(parts, index); }

  template <size_t kCount>
  static Vector<T> select(const Vector<T>* first, Indices<T> index) {
    if constexpr (kCount * sizeof(T) == kPermuteBytes) {
      return permute(first, index);
    } else {
      constexpr size_t kHalf = kCount / 2;
      const Vector<T> low = select<kHalf>(first, index), high = select<kHalf>(first + kHalf / kLanes<T>, index);
      // As a sign bit, because that is what the blend instructions of AVX2 test.
      const Indices<T> is_high = index << (8 * sizeof(T) - 1 - __builtin_ctzll(kHalf));
      return reinterpret_cast<Vector<std::make_signed_t<Unsigned<T>>>>(is_high) < 0 ? high : low;
    }
  }

  Vector<T> parts[kEntries / kLanes<T>];  // NOLINT(modernize-avoid-c-arrays): std::array would drop the attributes
};

// Scalar loads, because gather instructions are no faster on AMD, and much slower on Intel CPUs patched for Downfall.
template <class T>
struct TableInMemory {
  Vector<T> operator()(Indices<T> index) const {
    index &= index_mask;
    Vector<T> values;
    for (size_t lane = 0; lane < kLanes<T>; ++lane) values[lane] = table[index[lane]];
    return values;
  }

  const T* table;
  uint32_t index_mask;
};

// Calls `use(look_up)` with the fastest lookup for a table of 2^bits entries.
template <class T, size_t kEntries = kPermuteBytes / sizeof(T), class Use>
void with_table(const T* table, uint32_t bits, const Use& use) {
  if constexpr (kEntries == 0 || kEntries * sizeof(T) > kMaxPermutes * kPermuteBytes) {
    use(TableInMemory<T>{table, (1U << bits) - 1});
  } else if ((size_t{1} << bits) <= kEntries) {
    use(TableInRegisters<T, kEntries>(table));
  } else {
    with_table<T, 2 * kEntries>(table, bits, use);
  }
}
