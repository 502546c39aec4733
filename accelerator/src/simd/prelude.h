// What a kernel's file includes before it enables its instruction set.
//
// The linker keeps one copy of each inline function. If the standard library's were compiled with AVX-512 enabled, that
// copy could be the one that a CPU without it runs. So every header comes first, and no file gets a -m flag.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

#include "instruction_sets.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define ACCELERATOR_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define ACCELERATOR_ENABLE(features) \
  ACCELERATOR_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define ACCELERATOR_DISABLE ACCELERATOR_PRAGMA(clang attribute pop)
#else
#define ACCELERATOR_ENABLE(features) ACCELERATOR_PRAGMA(GCC push_options) ACCELERATOR_PRAGMA(GCC target(features))
#define ACCELERATOR_DISABLE ACCELERATOR_PRAGMA(GCC pop_options)
#endif
