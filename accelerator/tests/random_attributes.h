// Attributes that a subclass makes up, and that can be damaged.
#pragma once

#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "format/attributes.h"

namespace accelerator {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}
  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % end); }
  bool one_in(int64_t count) { return below(count) == 0; }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int64_t>(choices.size()))];
  }

  // Thresholds and features share these values, so that many rows lie on a threshold.
  double value(int64_t n_distinct) {
    if (one_in(30)) return among({kInfinity, -kInfinity, 0.0, -0.0, 0x1p-140});
    return static_cast<double>(2 * below(n_distinct) - n_distinct) / 8;
  }

 private:
  std::mt19937_64 engine_;
};

class RandomAttributes : public Attributes {
 public:
  // Changes, removes or resizes one attribute.
  void damage() {
    const auto extreme = random_.among<int64_t>({-1, 0, 1, 2, 17, 1 << 16, 1LL << 31, 1LL << 32, INT64_MAX, INT64_MIN});
    const int64_t integer = random_.one_in(2) ? extreme : random_.below(40);
    const double real = random_.among({std::numeric_limits<double>::quiet_NaN(), kInfinity, 0.5, 3e38});
    if (random_.one_in(6)) {
      damage_one(scalars_, [&](int64_t& value) { value = integer; });
    } else if (!random_.one_in(4)) {
      damage_one(integers_, [&](auto& list) { damage_list(list, integer); });
    } else if (random_.one_in(2)) {
      damage_one(floats_, [&](auto& list) { damage_list(list, static_cast<float>(real)); });
    } else {
      damage_one(tensors_, [&](Tensor& tensor) { damage_tensor(tensor, real); });
    }
  }

  [[nodiscard]] std::string bytes(const char* /*name*/) const override { return {}; }
  [[nodiscard]] std::optional<int64_t> integer(const char* name) const override { return find(scalars_, name); }
  [[nodiscard]] std::optional<Tensor> tensor(const char* name) const override { return find(tensors_, name); }
  [[nodiscard]] std::vector<int64_t> integers(const char* name) const override {
    return find(integers_, name).value_or(std::vector<int64_t>());
  }
  [[nodiscard]] std::vector<float> floats(const char* name) const override {
    return find(floats_, name).value_or(std::vector<float>());
  }

 protected:
  explicit RandomAttributes(Random& random) : random_(random) {}

  void append(std::initializer_list<std::pair<const char*, int64_t>> entries) {
    for (const auto& [name, value] : entries) integers_[name].push_back(value);
  }

  Random& random_;
  std::map<std::string, int64_t> scalars_;
  std::map<std::string, std::vector<int64_t>> integers_;
  std::map<std::string, std::vector<float>> floats_;
  std::map<std::string, Tensor> tensors_;

 private:
  template <class T>
  static std::optional<T> find(const std::map<std::string, T>& attributes, const char* name) {
    const auto found = attributes.find(name);
    return found == attributes.end() ? std::nullopt : std::optional(found->second);
  }

  template <class T, class Change>
  void damage_one(std::map<std::string, T>& attributes, const Change& change) {
    if (attributes.empty()) return;
    const auto chosen = std::next(attributes.begin(), random_.below(static_cast<int64_t>(attributes.size())));
    if (random_.one_in(10)) {
      attributes.erase(chosen);
    } else {
      change(chosen->second);
    }
  }

  template <class T>
  void damage_list(std::vector<T>& list, T value) {
    if (list.empty() || random_.one_in(5)) {
      list.resize(random_.below(length_of(list) + 2), value);
    } else {
      list[random_.below(length_of(list))] = value;
    }
  }

  // onnxruntime only returns a tensor whose shape matches its values.
  void damage_tensor(Tensor& tensor, double value) {
    if (random_.one_in(4)) tensor.is_double = !tensor.is_double;
    if (random_.one_in(2)) damage_list(tensor.shape, random_.below(5));
    tensor.values.resize(std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies()));
    if (!tensor.values.empty()) tensor.values[random_.below(length_of(tensor.values))] = value;
  }
};

}  // namespace accelerator
