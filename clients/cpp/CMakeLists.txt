cmake_minimum_required(VERSION 3.18)
project(skl2onnx_ext VERSION 0.2.0 LANGUAGES CXX)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

include(dependencies.cmake)
add_library(skl2onnx_ext_client INTERFACE)
add_library(skl2onnx_ext::client ALIAS skl2onnx_ext_client)
set_target_properties(skl2onnx_ext_client PROPERTIES EXPORT_NAME client)
target_compile_features(skl2onnx_ext_client INTERFACE cxx_std_17)
target_include_directories(skl2onnx_ext_client INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(skl2onnx_ext_client INTERFACE
  absl::strings absl::time nlohmann_json::nlohmann_json skl2onnx_ext::onnxruntime Threads::Threads)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/skl2onnx_ext)
set(version_file ${CMAKE_CURRENT_BINARY_DIR}/skl2onnx_ext-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES include/skl2onnx_ext.h TYPE INCLUDE)
install(FILES dependencies.cmake skl2onnx_ext-config.cmake ${version_file} DESTINATION ${package_dir})
install(TARGETS skl2onnx_ext_client EXPORT targets)
install(EXPORT targets NAMESPACE skl2onnx_ext:: DESTINATION ${package_dir})
