// The attributes of a node, as untrusted data. docs/accelerator.md defines them.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace accelerator {

inline constexpr int64_t kFormatVersion = 1;
// Limits on the sizes that a file only declares, so that a small file cannot ask for a huge allocation.
inline constexpr int64_t kMaxColumns = int64_t{1} << 28, kMaxOutputs = int64_t{1} << 22;
inline constexpr int64_t kMaxCodes = int64_t{1} << 24, kMaxSets = int64_t{1} << 22;
inline constexpr int64_t kMaxSetTableSize = int64_t{1} << 28, kMaxSymmetricDepth = 16;

struct Tensor {
  std::vector<int64_t> shape;
  std::vector<double> values;
  bool is_double = false;
};

// A list or string that is absent, or has another type, reads as empty.
class Attributes {
 public:
  virtual ~Attributes() = default;
  [[nodiscard]] virtual std::optional<int64_t> integer(const char* name) const = 0;
  // A list of integers, or a tensor of integers of any width. Those of 64 bits without a sign keep their bits.
  [[nodiscard]] virtual std::vector<int64_t> integers(const char* name) const = 0;
  [[nodiscard]] virtual std::vector<float> floats(const char* name) const = 0;
  [[nodiscard]] virtual std::optional<Tensor> tensor(const char* name) const = 0;
  // A string, or a tensor of uint8.
  [[nodiscard]] virtual std::string bytes(const char* name) const = 0;
};

struct FormatError : std::runtime_error {
  explicit FormatError(const std::string& cause)
      : std::runtime_error("the file is damaged: " + cause + ". Export the model again.") {}
};

inline void require(bool condition, const char* cause) {
  if (!condition) throw FormatError(cause);
}

// Returns `value` if it is at least `low` and below `end`.
inline uint32_t in_range(int64_t value, int64_t low, int64_t end, const char* name) {
  if (value >= low && value < end) return static_cast<uint32_t>(value);
  throw FormatError(std::string(name) + " holds " + std::to_string(value) + ", which is out of the range from " +
                    std::to_string(low) + " to " + std::to_string(end - 1));
}

template <class T>
int64_t length_of(const std::vector<T>& list) {
  return static_cast<int64_t>(list.size());
}

template <class T>
std::vector<T> with_length(std::vector<T> list, size_t length, const char* name) {
  if (list.size() == length) return list;
  throw FormatError("its arrays differ in length: " + std::string(name) + " has " + std::to_string(list.size()) +
                    " entries and needs " + std::to_string(length));
}

template <class T>
T present(std::optional<T> attribute, const char* name) {
  if (!attribute) throw FormatError(std::string(name) + " is missing or has the wrong type");
  return *std::move(attribute);
}

// An integer from 1 to `most`.
inline uint32_t read_count(const Attributes& attributes, const char* name, int64_t most) {
  return in_range(present(attributes.integer(name), name), 1, most + 1, name);
}

inline void require_format_version(const Attributes& attributes, int64_t known = kFormatVersion) {
  const int64_t version = present(attributes.integer("format_version"), "format_version");
  if (version == known) return;
  throw std::runtime_error("the file has format version " + std::to_string(version) + ", and this library reads " +
                           std::to_string(known) + ". Upgrade skl2onnx-ext-accelerator, or load the file without it.");
}

}  // namespace accelerator
