// The fields of a date whose pattern an earlier step has tested.
#include <limits>

#include "text/numbers.h"
#include "text/step.h"

namespace accelerator::text {
namespace {

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_sign(char byte) { return byte == '+' || byte == '-'; }

template <class Test>
size_t first_where(Text text, const Test& test) {
  size_t offset = 0;
  while (offset < text.size() && !test(text[offset])) ++offset;
  return offset;
}

// What follows the leading digits and one of two separators. Empty if neither is there.
Step load_next_field(Parameters& parameters) {
  const auto separators = parameters.next<std::string>();
  require(!separators.empty(), "a separator is empty");
  return each_row([one = separators.front(), other = separators.back()](Text text) {
    const size_t end = first_where(text, [](char byte) { return !is_digit(byte); });
    return end < text.size() && (text[end] == one || text[end] == other) ? text.substr(end + 1) : Text();
  });
}

Text before_offset(Text time) {
  const size_t sign = first_where(time, is_sign);
  return time.substr(0, sign < time.size() ? sign : time.find('Z'));
}

// Of a time that ends in Z, +02, +0200 or +02:00, in milliseconds. NaN if it has none.
double utc_offset(Text time) {
  const size_t sign = first_where(time, is_sign);
  const bool has_z = first_where(time, [](char byte) { return byte == 'Z'; }) < time.size();
  if (sign == time.size()) return has_z ? 0 : std::numeric_limits<double>::quiet_NaN();
  const Text offset = time.substr(sign + 1);
  const double hours = parse_number(offset.substr(0, 2));
  const double minutes = offset.size() > 2 ? parse_number(offset.substr(offset.size() - 2)) : 0;
  return (hours * 60 + minutes) * (has_z || time[sign] == '+' ? 60'000 : -60'000);
}

}  // namespace

StepTable date_steps() {
  return {
      {"next_field", load_next_field},
      {"field", [](Parameters&) { return each_row([](Text text) { return text.empty() ? 0 : parse_number(text); }); }},
      {"before_offset", [](Parameters&) { return each_row([](Text time) { return before_offset(time); }); }},
      {"utc_offset", [](Parameters&) { return each_row([](Text time) { return utc_offset(time); }); }},
  };
}

}  // namespace accelerator::text
