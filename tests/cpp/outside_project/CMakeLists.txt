cmake_minimum_required(VERSION 3.22)
project(classify LANGUAGES CXX)

find_package(nearvote 0.1 REQUIRED)
add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE nearvote::nearvote)
