# Built against the installed package. The example uses add_subdirectory.
cmake_minimum_required(VERSION 3.18)
project(client_tests CXX)

find_package(skl2onnx_ext 0.2 REQUIRED)
add_executable(answer answer.cpp)
target_link_libraries(answer PRIVATE skl2onnx_ext::client)
