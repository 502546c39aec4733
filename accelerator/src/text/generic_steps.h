// The steps that exist for every type. `Owned` is the type of a parameter, and `Value` that of the step's values.
#pragma once

#include "text/step.h"

namespace accelerator::text {

template <class Value, class Owned = Value>
Step load_constant(Parameters& parameters) {
  return each_row([value = parameters.next<Owned>()]() -> Value { return value; });
}

template <class Value>
Step load_select(Parameters& /*parameters*/) {
  return each_row([](double condition, Value yes, Value no) { return condition != 0 ? yes : no; });
}

template <class Value, class Owned = Value>
Step load_take(Parameters& parameters) {
  return each_row([table = parameters.list<Owned>()](int64_t index) -> Value {
    const auto position = static_cast<size_t>(index < 0 ? index + length_of(table) : index);
    if (position >= table.size()) throw std::out_of_range("an index is out of the range of its table.");
    return table[position];
  });
}

template <class Value, class Operation>
Step load_binary(Parameters& /*parameters*/) {
  return each_row([](Value a, Value b) { return Operation()(a, b); });
}

inline size_t size_of(Text text) { return text.size(); }
inline size_t size_of(int64_t /*value*/) { return 0; }

// 1 for the first key and so on, and 0 for any other value. `kHash` spreads values over its high bits.
template <class Value, class Owned, uint64_t (*kHash)(Value)>
Step load_find(Parameters& parameters) {
  std::vector<Owned> keys = parameters.list<Owned>();
  int bits = 6;  // a table that is mostly empty keeps the search free of mispredicted branches
  while (size_t{1} << bits < 8 * keys.size()) ++bits;
  std::vector<uint32_t> codes(size_t{1} << bits);
  const auto slot_of = [bits](const std::vector<Owned>& keys, const std::vector<uint32_t>& codes, Value value) {
    size_t slot = kHash(value) >> (64 - bits);
    while (codes[slot] != 0 && keys[codes[slot] - 1] != value) slot = (slot + 1) & (codes.size() - 1);
    return slot;
  };
  for (size_t i = 0; i < keys.size(); ++i) codes[slot_of(keys, codes, keys[i])] = static_cast<uint32_t>(i + 1);
  size_t longest = 0;
  for (const Value key : keys) longest = std::max(longest, size_of(key));
  return each_row([slot_of, longest, keys = std::move(keys), codes = std::move(codes)](Value value) -> int64_t {
    return size_of(value) > longest ? 0 : codes[slot_of(keys, codes, value)];
  });
}

// Fibonacci hashing
inline uint64_t hash_integer(int64_t value) { return static_cast<uint64_t>(value) * 0x9E3779B97F4A7C15; }

}  // namespace accelerator::text
