// A regular expression as the table of a deterministic automaton, which skl2onnx_ext builds.
#pragma once

#include <array>
#include <unordered_set>
#include <utility>

#include "text/parameters.h"
#include "text/utf8.h"

namespace accelerator::text {

class Automaton {
 public:
  explicit Automaton(Parameters& parameters);

  [[nodiscard]] bool matches_all_of(Text text) const {
    uint32_t state = start_;
    for (size_t offset = 0; offset < text.size() && state >= start_;) state = next(state, text, offset);
    return table_[state] & kAcceptsAtEnd;
  }

  // Calls `visit(start, end)` for each leftmost longest match that is not empty, until it returns false.
  template <class Visit>
  void for_each_match(Text text, const Visit& visit) const {
    Visited visited;
    for (size_t start = 0; start < text.size();) {
      if (start > 0 && !may_start_[static_cast<uint8_t>(text[start])]) {
        ++start;
        continue;
      }
      const size_t end = end_of_match(text, start, visited);
      if (end == start) {
        read_character(text, start);
      } else if (!visit(std::exchange(start, end), end)) {
        return;
      }
    }
  }

 private:
  static constexpr uint32_t kAcceptsInside = 1, kAcceptsAtEnd = 2;
  static constexpr size_t kCheckpointBytes = 128;
  using Visited = std::unordered_set<uint64_t>;

  uint32_t next(uint32_t state, Text text, size_t& offset) const {
    const char32_t character = read_character(text, offset);
    return table_[state + (character < ascii_columns_.size() ? ascii_columns_[character] : column_of(character))];
  }

  [[nodiscard]] uint32_t column_of(char32_t character) const;

  // A scan that comes to where an earlier one was, in the same state, can find no more than that one did. Noting this
  // at some offsets keeps the search of a long text from taking quadratic time.
  size_t end_of_match(Text text, size_t start, Visited& visited) const {
    size_t end = start, checkpoint = (start / kCheckpointBytes + 1) * kCheckpointBytes;
    uint32_t state = start == 0 ? start_ : inner_start_;
    for (size_t offset = start; offset < text.size();) {
      state = next(state, text, offset);
      if (state == 0) break;
      if (table_[state] & (offset == text.size() ? kAcceptsAtEnd : kAcceptsInside)) end = offset;
      if (offset >= checkpoint) {
        if (!visited.insert(uint64_t{checkpoint / kCheckpointBytes} << 32 | state).second) break;
        checkpoint += kCheckpointBytes;
      }
    }
    return end;
  }

  // The characters from `cuts_[i - 1]` up to `cuts_[i]` have the column `columns_[i]`.
  std::vector<int64_t> cuts_;
  std::vector<uint32_t> columns_;
  std::array<uint32_t, 128> ascii_columns_{};
  // By its first byte: whether a match inside the text may start with a character.
  std::array<bool, 256> may_start_{};
  // A row for each state: whether it accepts, and then the next state for each column. A state is its row's offset.
  std::vector<uint32_t> table_;
  // The two states before `start_` are final: they reject, and accept, whatever follows.
  uint32_t start_, inner_start_;
};

}  // namespace accelerator::text
