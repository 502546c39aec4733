// Text to a number, correctly rounded and in any locale.
#pragma once

#include "text/utf8.h"

namespace accelerator::text {

// The decimal number, "inf" or "nan" that the text starts with, after any white space. Throws if there is none.
double parse_number(Text text);

}  // namespace accelerator::text
