#include "text/numbers.h"

#include <array>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>

namespace accelerator::text {
namespace {

// A double holds every number of so many digits, and these powers of ten.
constexpr size_t kExactDigits = 15;
constexpr std::array kPowersOfTen{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

// Each `take` removes something from the start of the text, if it is there.
bool take(Text& text, char one, char other) {
  const bool is_there = !text.empty() && (text[0] == one || text[0] == other);
  if (is_there) text.remove_prefix(1);
  return is_there;
}

int take_sign(Text& text) {
  const bool is_negative = !text.empty() && text[0] == '-';
  take(text, '-', '+');
  return is_negative ? -1 : 1;
}

// Also appends them to `value`, which may wrap around.
Text take_digits(Text& text, uint64_t& value) {
  size_t count = 0;
  for (; count < text.size() && text[count] >= '0' && text[count] <= '9'; ++count)
    value = 10 * value + (text[count] - '0');
  const Text digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

double parse_word(Text text) {
  if (Text rest = text; take(rest, 'n', 'N') && take(rest, 'a', 'A') && take(rest, 'n', 'N')) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (take(text, 'i', 'I') && take(text, 'n', 'N') && take(text, 'f', 'F'))
    return std::numeric_limits<double>::infinity();
  throw std::invalid_argument("a text that must be a number is not.");
}

double parse_magnitude(Text text) {
  uint64_t mantissa = 0, exponent = 0;
  const Text whole = take_digits(text, mantissa),
             fraction = take(text, '.', '.') ? take_digits(text, mantissa) : Text();
  if (whole.empty() && fraction.empty()) return parse_word(text);
  const int64_t exponent_sign = take(text, 'e', 'E') ? take_sign(text) : 0;
  if (exponent_sign != 0) take_digits(text, exponent);
  if (exponent == 0 && whole.size() + fraction.size() <= kExactDigits) {
    const auto value = static_cast<double>(static_cast<int64_t>(mantissa));
    return fraction.empty() ? value : value / kPowersOfTen[fraction.size()];
  }
  // Without a decimal point, every locale reads it alike.
  const int64_t power = exponent_sign * static_cast<int64_t>(std::min<uint64_t>(exponent, INT32_MAX)) -
                        static_cast<int64_t>(fraction.size());
  return std::strtod((std::string(whole).append(fraction) + 'e' + std::to_string(power)).c_str(), nullptr);
}

}  // namespace

double parse_any_number(Text text) {
  while (!text.empty() && (text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r'))) text.remove_prefix(1);
  const int sign = take_sign(text);
  return sign * parse_magnitude(text);
}

}  // namespace accelerator::text
