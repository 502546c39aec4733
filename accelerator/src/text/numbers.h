// Text to a number, correctly rounded and in any locale.
#pragma once

#include "text/utf8.h"

namespace accelerator::text {

// The decimal number, "inf" or "nan" that the text starts with, after any white space. Throws if there is none.
double parse_any_number(Text text);

// The same, with a short way for a few digits.
inline double parse_number(Text text) {
  size_t count = 0;
  uint32_t value = 0;
  for (; count < text.size() && text[count] >= '0' && text[count] <= '9'; ++count)
    value = 10 * value + (text[count] - '0');
  const char next = count < text.size() ? text[count] : '\0';
  return count == 0 || count > 9 || next == '.' || next == 'e' || next == 'E' ? parse_any_number(text) : value;
}

}  // namespace accelerator::text
