#include "text/letter_case.h"

namespace accelerator::text {
namespace {

constexpr char32_t kCapitalSigma = 0x3A3;
constexpr Text kFinalSigma = "\xCF\x82";

std::unordered_map<char32_t, std::string> read_table(Parameters& parameters) {
  const auto keys = parameters.list<int64_t>();
  const auto values = with_length(parameters.list<std::string>(), keys.size(), "a table of letters");
  std::unordered_map<char32_t, std::string> table;
  for (size_t i = 0; i < keys.size(); ++i) table.emplace(static_cast<char32_t>(keys[i]), values[i]);
  return table;
}

}  // namespace

LetterCase::LetterCase(Parameters& parameters) : table_(read_table(parameters)), inside_word_(read_table(parameters)) {
  for (const int64_t each : parameters.list<int64_t>()) word_characters_.insert(static_cast<char32_t>(each));
  if (parameters.below(2, "the flag for a final sigma")) {
    cased_.emplace(parameters);
    skipped_.emplace(parameters);
  }
  std::string bytes;
  for (char32_t character = 0; character < 128; ++character) {
    const auto found = table_.find(character);
    if (!word_characters_.empty() || (found != table_.end() && found->second.size() != 1)) return;
    bytes += found == table_.end() ? static_cast<char>(character) : found->second[0];
  }
  ascii_table_ = bytes;
}

void LetterCase::operator()(std::string& result, Text text) const {
  if (!ascii_table_.empty() && is_ascii(text)) {
    result.resize(text.size());
    std::transform(text.begin(), text.end(), result.begin(),
                   [table = ascii_table_.data()](uint8_t byte) { return table[byte]; });
    return;
  }
  bool is_inside_word = false;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    const char32_t character = read_character(text, end);
    const Table& table = is_inside_word ? inside_word_ : table_;
    if (character == kCapitalSigma && ends_word(text, start, end)) {
      result += kFinalSigma;
    } else if (const auto found = table.find(character); found != table.end()) {
      result += found->second;
    } else {
      result += text.substr(start, end - start);
    }
    is_inside_word = word_characters_.count(character) > 0;
  }
}

bool LetterCase::ends_word(Text text, size_t start, size_t end) const {
  if (!cased_ || !skipped_) return false;
  Text before, after;
  while (start > 0 && (before.empty() || skipped_->matches_all_of(before))) {
    const size_t stop = std::exchange(start, previous_offset(text, start));
    before = text.substr(start, stop - start);
  }
  while (end < text.size() && (after.empty() || skipped_->matches_all_of(after))) {
    const size_t first = end;
    read_character(text, end);
    after = text.substr(first, end - first);
  }
  return cased_->matches_all_of(before) && !cased_->matches_all_of(after);
}

}  // namespace accelerator::text
