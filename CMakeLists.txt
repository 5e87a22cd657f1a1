cmake_minimum_required(VERSION 3.22...4.0)
project(nearvote VERSION 0.1.0 LANGUAGES CXX)

option(NEARVOTE_OPENMP "Run batches on several threads, where OpenMP is found" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)

add_subdirectory(cpp)
if(SKBUILD)
  add_subdirectory(cpp/python)
endif()
