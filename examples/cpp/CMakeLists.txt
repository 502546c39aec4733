cmake_minimum_required(VERSION 3.18)
project(predict CXX)

add_subdirectory(../../clients/cpp client)
add_executable(predict predict.cpp)
target_link_libraries(predict PRIVATE skl2onnx_ext::client)
