// `table[index]` in every lane. Higher bits of an index are ignored from bit 8, and must be zero below that.
// A kernel's file includes this inside its namespace, after it has defined `kPermuteBytes` and `permute`.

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
      return blend<kHalf>(index, select<kHalf>(first, index), select<kHalf>(first + kHalf / kLanes<T>, index));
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
