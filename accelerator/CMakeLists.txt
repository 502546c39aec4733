cmake_minimum_required(VERSION 3.18)
project(skl2onnx_ext_accelerator LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The kernels use the vector extensions of GCC and Clang. Build with one of those compilers.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)

# All that does not depend on onnxruntime. No -march flag: each kernel's file names its own instruction set.
add_library(trees OBJECT
  src/bitsliced/avx2.cpp
  src/bitsliced/avx512.cpp
  src/bitsliced/compile.cpp
  src/bitsliced/portable.cpp
  src/ctr.cpp
  src/format/read_category_sets.cpp
  src/format/read_compact_forest.cpp
  src/format/read_ctrs.cpp
  src/format/read_forest.cpp
  src/format/read_shap_forest.cpp
  src/format/read_symmetric_forest.cpp
  src/forest.cpp
  src/instruction_sets.cpp
  src/predictor.cpp
  src/shap/avx2.cpp
  src/shap/avx512.cpp
  src/shap/compile.cpp
  src/shap/explainer.cpp
  src/shap/portable.cpp
  src/traversal.cpp
  src/tree_parallel.cpp)
target_include_directories(trees PUBLIC src)

add_library(text OBJECT
  src/text/automaton.cpp
  src/text/date_steps.cpp
  src/text/letter_case.cpp
  src/text/matrices.cpp
  src/text/number_steps.cpp
  src/text/numbers.cpp
  src/text/program.cpp
  src/text/text_steps.cpp)
target_include_directories(text PUBLIC src)

add_library(skl2onnx_ext_accelerator SHARED
  src/onnxruntime/columns_kernel.cpp
  src/onnxruntime/forest_kernel.cpp
  src/onnxruntime/operators.cpp
  src/onnxruntime/shap_kernel.cpp
  src/onnxruntime/text_kernel.cpp
  src/onnxruntime/wrappers.cpp)
target_link_libraries(skl2onnx_ext_accelerator PRIVATE text trees)
install(TARGETS skl2onnx_ext_accelerator LIBRARY DESTINATION lib RUNTIME DESTINATION lib)

add_subdirectory(tests EXCLUDE_FROM_ALL)
