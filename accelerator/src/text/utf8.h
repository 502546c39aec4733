// The characters of UTF-8 text. Invalid text gives some result, and is never read beyond its end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace accelerator::text {

using Text = std::string_view;

inline bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

// Returns the character at `offset`, which must be below the size, and moves past it.
inline char32_t read_character(Text text, size_t& offset) {
  const auto first = static_cast<uint8_t>(text[offset++]);
  if (first < 0x80) return first;
  char32_t character = first & (first < 0xE0 ? 0x1F : 0x0F);
  while (offset < text.size() && is_continuation(text[offset])) character = character << 6 | (text[offset++] & 0x3F);
  return character;
}

// Where the character before `offset` starts. `offset` must be positive.
inline size_t previous_offset(Text text, size_t offset) {
  for (--offset; offset > 0 && is_continuation(text[offset]);) --offset;
  return offset;
}

inline int64_t count_characters(Text text) {
  return static_cast<int64_t>(text.size()) - std::count_if(text.begin(), text.end(), is_continuation);
}

// The offset of a bound of Python's slices, which counts characters, from the end if it is negative.
inline size_t offset_of(Text text, int64_t bound) {
  size_t offset = bound < 0 ? text.size() : 0;
  if (bound >= static_cast<int64_t>(text.size())) return text.size();
  for (; bound < 0 && offset > 0; ++bound) offset = previous_offset(text, offset);
  for (; bound > 0 && offset < text.size(); --bound) read_character(text, offset);
  return offset;
}

inline bool is_ascii(Text text) {
  uint8_t bits = 0;
  for (const char byte : text) bits |= static_cast<uint8_t>(byte);
  return bits < 0x80;
}

}  // namespace accelerator::text
