find_package(absl CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# onnxruntime's own package file names a folder in which conda-forge has no headers, so they are searched for.
if(NOT TARGET skl2onnx_ext::onnxruntime)
  find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
  find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
  add_library(skl2onnx_ext::onnxruntime UNKNOWN IMPORTED GLOBAL)
  # The linker must find the C++ library that it was built with, which may be newer than the compiler's.
  get_filename_component(ONNXRUNTIME_LIBRARY_DIR ${ONNXRUNTIME_LIBRARY} DIRECTORY)
  set_target_properties(skl2onnx_ext::onnxruntime PROPERTIES INTERFACE_LINK_DIRECTORIES ${ONNXRUNTIME_LIBRARY_DIR}
    IMPORTED_LOCATION ${ONNXRUNTIME_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${ONNXRUNTIME_INCLUDE_DIR})
endif()
