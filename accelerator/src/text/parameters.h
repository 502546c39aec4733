// The parameters of a program's steps, as untrusted data. docs/native-text.md defines them.
#pragma once

#include <cstring>
#include <type_traits>

#include "format/attributes.h"

namespace accelerator::text {

// Each step reads on where the one before it stopped.
class Parameters {
 public:
  explicit Parameters(const Attributes& attributes)
      : integers_(attributes.integers("parameters")), bytes_(attributes.bytes("texts")) {}

  // An int64_t, a double or a std::string.
  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, std::string>) {
      const size_t length = below(bytes_.size() - n_read_bytes_ + 1, "the length of a text");
      n_read_bytes_ += length;
      return bytes_.substr(n_read_bytes_ - length, length);
    } else {
      require(n_read_ < integers_.size(), "a step lacks a parameter");
      T value;
      std::memcpy(&value, &integers_[n_read_++], sizeof(int64_t));
      return value;
    }
  }

  template <class T>
  std::vector<T> list() {
    std::vector<T> values(below(integers_.size() - n_read_, "the length of a list"));
    for (T& each : values) each = next<T>();
    return values;
  }

  size_t below(size_t end, const char* name) { return in_range(next<int64_t>(), 0, static_cast<int64_t>(end), name); }
  [[nodiscard]] bool is_exhausted() const { return n_read_ == integers_.size() && n_read_bytes_ == bytes_.size(); }

 private:
  std::vector<int64_t> integers_;
  std::string bytes_;
  size_t n_read_ = 0, n_read_bytes_ = 0;
};

}  // namespace accelerator::text
