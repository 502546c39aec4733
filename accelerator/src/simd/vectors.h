// SIMD vectors, by the extensions that GCC and Clang share, and table lookups on them.
// A kernel's file includes this inside its namespace, after it has defined `kVectorBytes`.
#pragma once

template <class T>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC would drop the attributes
  typedef T type __attribute__((vector_size(kVectorBytes), may_alias));
};

template <class T>
using Vector = typename VectorOf<T>::type;

template <class T>
using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// In the same lanes as `Vector<T>`.
template <class T>
using Indices = Vector<Unsigned<T>>;

template <class T>
constexpr size_t kLanes = kVectorBytes / sizeof(T);

template <class T>
Vector<T> load(const T* values) {
  Vector<T> vector;
  std::memcpy(&vector, values, sizeof vector);
  return vector;
}

// Uninitialized and aligned.
template <class T>
class VectorArray {
 public:
  explicit VectorArray(size_t count) : vectors_(new Aligned[count]) {}
  [[nodiscard]] Vector<T>* data() const { return &vectors_[0].vector; }

 private:
  struct alignas(kVectorBytes) Aligned {
    Vector<T> vector;
  };
  std::unique_ptr<Aligned[]> vectors_;  // NOLINT(modernize-avoid-c-arrays): std::vector would fill it
};
