# Built only on request: docs/accelerator.md has the commands.
find_path(ONNXRUNTIME_INCLUDE onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(ONNXRUNTIME_INCLUDE)
  add_library(check_api OBJECT check_api.cpp)
  target_include_directories(check_api PRIVATE ../src)
  target_compile_options(check_api PRIVATE -Wno-ignored-attributes)  # such as nonnull, which the checks need not see
  target_include_directories(check_api SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
endif()

add_executable(fuzz fuzz.cpp)
target_link_libraries(fuzz PRIVATE trees)

add_executable(fuzz_text fuzz_text.cpp)
target_link_libraries(fuzz_text PRIVATE text trees)

add_executable(fuzz_shap fuzz_shap.cpp)
target_link_libraries(fuzz_shap PRIVATE trees)
