// A step computes one value for each row of a block, from the values of earlier steps.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "text/parameters.h"
#include "text/utf8.h"

namespace accelerator::text {

// Values are int64_t, double or Text. A truth value is the double 0 or 1, with which loops vectorize on every CPU.
enum class Type : uint8_t { kInteger, kReal, kText };

constexpr Type type_of(int64_t /*value*/) { return Type::kInteger; }
constexpr Type type_of(double /*value*/) { return Type::kReal; }
constexpr Type type_of(Text /*value*/) { return Type::kText; }

template <class T>
inline constexpr Type kTypeOf = type_of(T());

// A tensor, row by row. Strings are `Text` in an input, and `std::string` in an output.
struct Matrix {
  int element_type;
  void* data;
  size_t width;
  // For an input: which of its rows each row of the program reads. Null if they are the same.
  const uint64_t* rows = nullptr;
};

// Holds the texts that the steps make for one block.
class Arena {
 public:
  Text keep(Text text) {
    if (chunks_.empty() || chunks_.back().size() - used_ < text.size()) {
      chunks_.emplace_back(std::max(text.size(), kChunkBytes << std::min<size_t>(chunks_.size(), 8)));
      used_ = 0;
    }
    char* start = chunks_.back().data() + std::exchange(used_, used_ + text.size());
    return {start, text.copy(start, text.size())};
  }

  // Keeps the memory of the last chunk.
  void clear() {
    if (!chunks_.empty()) chunks_.erase(chunks_.begin(), chunks_.end() - 1);
    used_ = 0;
  }

 private:
  static constexpr size_t kChunkBytes = 1024;
  std::vector<std::vector<char>> chunks_;
  size_t used_ = 0;
};

inline constexpr size_t kMaxOperands = 3;

struct Block {
  const std::vector<Matrix>& inputs;
  Arena& arena;
  bool has_avx2;
  size_t first_row, n_rows;
  // Arrays of `n_rows` values. The result overlaps no operand.
  void* result;
  std::array<const void*, kMaxOperands> operands;
};

struct Step {
  Type result;
  std::vector<Type> operands;
  std::function<void(const Block&)> run;
};

using StepTable = std::map<std::string, Step (*)(Parameters&)>;
StepTable date_steps();
StepTable input_steps();
StepTable number_steps();
StepTable text_steps();

// Reads a function's types from its signature.
template <class Signature>
struct StepMaker;

template <class Result, class... Operands>
struct StepMaker<std::function<Result(Operands...)>> {
  static constexpr size_t kCount = sizeof...(Operands);

  using Stored = std::conditional_t<std::is_same_v<Result, bool>, double, Result>;

  template <class Function, size_t... kIndex>
  static Step make(Function function, std::index_sequence<kIndex...> /*indices*/) {
    return {kTypeOf<Stored>, {kTypeOf<Operands>...}, [function = std::move(function)](const Block& block) {
#ifdef __x86_64__
              if constexpr (std::is_arithmetic_v<Stored> && (std::is_arithmetic_v<Operands> && ...)) {
                if (block.has_avx2)
                  return loop_with_avx2(function, block.n_rows, block.result, block.operands[kIndex]...);
              }
#endif
              loop(function, block.n_rows, static_cast<Stored*>(block.result),
                   static_cast<const Operands*>(block.operands[kIndex])...);
            }};
  }

  template <class Function>
  [[gnu::always_inline]] static void loop(const Function& function, size_t n_rows, Stored* __restrict result,
                                          const Operands*... operands) {
    for (size_t i = 0; i < n_rows; ++i) {
      if constexpr (std::is_same_v<Result, bool>) {
        result[i] = function(operands[i]...) ? 1.0 : 0.0;
      } else {
        result[i] = function(operands[i]...);
      }
    }
  }

#ifdef __x86_64__
  template <class Function, class... Pointers>
  [[gnu::target("avx2")]] static void loop_with_avx2(const Function& function, size_t n_rows, void* result,
                                                     Pointers... operands) {
    loop(function, n_rows, static_cast<Stored*>(result), static_cast<const Operands*>(operands)...);
  }
#endif
};

template <class... Operands>
struct StepMaker<std::function<void(std::string&, Operands...)>> {
  static constexpr size_t kCount = sizeof...(Operands);

  template <class Function, size_t... kIndex>
  static Step make(Function function, std::index_sequence<kIndex...> /*indices*/) {
    return {Type::kText, {kTypeOf<Operands>...}, [function = std::move(function)](const Block& block) {
              std::string made;
              for (size_t i = 0; i < block.n_rows; ++i) {
                made.clear();
                function(made, static_cast<const Operands*>(block.operands[kIndex])[i]...);
                static_cast<Text*>(block.result)[i] = block.arena.keep(made);
              }
            }};
  }
};

// The step that calls a function for each row. One that makes new text appends it to its first argument.
template <class Function>
Step each_row(Function function) {
  using Maker = StepMaker<decltype(std::function(function))>;
  return Maker::make(std::move(function), std::make_index_sequence<Maker::kCount>());
}

}  // namespace accelerator::text
