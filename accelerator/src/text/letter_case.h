// A change of letter case by the tables of the file, so that neither the locale nor a release of Unicode has a say.
#pragma once

#include <unordered_map>

#include "text/automaton.h"

namespace accelerator::text {

class LetterCase {
 public:
  explicit LetterCase(Parameters& parameters);
  void operator()(std::string& result, Text text) const;

 private:
  using Table = std::unordered_map<char32_t, std::string>;

  // Whether a cased character comes before the one from `start` to `end`, and none after it.
  [[nodiscard]] bool ends_word(Text text, size_t start, size_t end) const;

  // For title case, the second table serves after any of `word_characters_`.
  Table table_, inside_word_;
  std::unordered_set<char32_t> word_characters_;
  // For a final sigma: the cased characters, and those that are skipped in looking for one.
  std::optional<Automaton> cased_, skipped_;
  // Empty unless each character of ASCII becomes one byte, wherever it stands.
  std::string ascii_table_;
};

}  // namespace accelerator::text
