// Arithmetic, with the results of onnxruntime's operators.
#include <cmath>
#include <limits>

#include "text/generic_steps.h"

namespace accelerator::text {
namespace {

template <class Operation>
struct Wrapping {
  int64_t operator()(uint64_t a, uint64_t b) const { return static_cast<int64_t>(Operation()(a, b)); }
};

// Adding 2^52 rounds to a whole number. Unlike std::rint, this vectorizes without SSE4.1.
double rounded(double x) {
  const double shift = std::copysign(std::abs(x) < 0x1p52 ? 0x1p52 : 0.0, x);
  return std::copysign((x + shift) - shift, x);
}

double floor_of(double x) {
  const double nearest = rounded(x);
  return std::copysign(nearest + (nearest > x ? -1.0 : 0.0), x);
}

// C++ does not define a cast beyond the range. onnxruntime gives what the CPU does.
template <class Integer>
int64_t truncated(double x) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  if (std::abs(x) < -static_cast<double>(kLowest)) return static_cast<Integer>(x);
#ifndef __x86_64__
  if (!(x < 0)) return std::isnan(x) ? 0 : std::numeric_limits<Integer>::max();
#endif
  return kLowest;
}

template <auto kFunction>
struct Unary;

template <class Result, class Operand, Result (*kFunction)(Operand)>
struct Unary<kFunction> {
  static Step load(Parameters& /*parameters*/) {
    return each_row([](Operand x) { return kFunction(x); });
  }
};

double absolute(double x) { return std::abs(x); }

template <class From, class Through, class To>
To converted(From x) {
  return static_cast<To>(static_cast<Through>(x));
}

// Towards zero.
Step load_quotient(Parameters& parameters) {
  const auto divisor = parameters.next<int64_t>();
  require(divisor > 0, "a divisor is not positive");
  return each_row([divisor](int64_t x) { return x / divisor; });
}

}  // namespace

StepTable number_steps() {
  return {
      {"constant_real", load_constant<double>},
      {"select_real", load_select<double>},
      {"take_real", load_take<double>},
      {"add_real", load_binary<double, std::plus<>>},
      {"subtract_real", load_binary<double, std::minus<>>},
      {"multiply_real", load_binary<double, std::multiplies<>>},
      {"divide_real", load_binary<double, std::divides<>>},
      {"equal_real", load_binary<double, std::equal_to<>>},
      {"less_real", load_binary<double, std::less<>>},
      {"less_equal_real", load_binary<double, std::less_equal<>>},
      {"floor", Unary<floor_of>::load},
      {"round", Unary<rounded>::load},
      {"absolute", Unary<absolute>::load},
      {"real_to_float", Unary<converted<double, float, double>>::load},
      {"real_to_int32", Unary<truncated<int32_t>>::load},
      {"real_to_int64", Unary<truncated<int64_t>>::load},

      {"constant_integer", load_constant<int64_t>},
      {"select_integer", load_select<int64_t>},
      {"take_integer", load_take<int64_t>},
      {"find_integer", load_find<int64_t, int64_t, hash_integer>},
      {"add_integer", load_binary<int64_t, Wrapping<std::plus<>>>},
      {"subtract_integer", load_binary<int64_t, Wrapping<std::minus<>>>},
      {"multiply_integer", load_binary<int64_t, Wrapping<std::multiplies<>>>},
      {"quotient", load_quotient},
      {"equal_integer", load_binary<int64_t, std::equal_to<>>},
      {"less_integer", load_binary<int64_t, std::less<>>},
      {"less_equal_integer", load_binary<int64_t, std::less_equal<>>},
      {"integer_to_int32", Unary<converted<int64_t, int32_t, int64_t>>::load},
      {"integer_to_float", Unary<converted<int64_t, float, double>>::load},
      {"integer_to_double", Unary<converted<int64_t, double, double>>::load},
  };
}

}  // namespace accelerator::text
