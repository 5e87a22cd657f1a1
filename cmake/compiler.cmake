# What differs between compilers and systems. Sets the warnings, and two variables:
#   arithmetic   the options under which every platform rounds alike
#   lane_counts  the vector widths for which the kernels are compiled

include(CheckCXXSymbolExists)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC" OR (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  # Microsoft's compiler lacks the vector extensions, and MinGW's GCC misaligns AVX on the stack.
  message(FATAL_ERROR "On Windows, nearvote needs Clang. Add \"C++ Clang tools for Windows\" in the "
    "Visual Studio Installer. With a generator other than Visual Studio, also set CXX=clang-cl.")
endif()
if(CMAKE_CXX_SIMULATE_ID STREQUAL "MSVC" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  # Until then, its <immintrin.h> hid the instruction sets that the kernels switch on by pragma.
  message(FATAL_ERROR "With Microsoft's libraries, nearvote needs Clang 19 or later, not "
    "${CMAKE_CXX_COMPILER_VERSION}. Update Visual Studio or LLVM.")
endif()

# A fused multiply-add that the compiler chose would round differently from one CPU to the next.
set(arithmetic -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
  list(TRANSFORM arithmetic PREPEND /clang:)
  add_compile_options(/W4)  # clang-cl's name for -Wall -Wextra
else()
  add_compile_options(-Wall -Wextra)
endif()

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN)
endif()
if(MINGW)
  # GCC's standard library emulates thread-local storage, and Clang must reach it in the same way.
  check_cxx_symbol_exists(__GLIBCXX__ version NEARVOTE_USES_LIBSTDCXX)
  if(NEARVOTE_USES_LIBSTDCXX)
    add_compile_options(-femulated-tls)
  endif()
endif()

# On Windows the module carries its C++ runtime within it, so that a wheel needs no other library.
if(SKBUILD AND MINGW)
  add_link_options(-static)
elseif(SKBUILD AND NOT DEFINED CMAKE_MSVC_RUNTIME_LIBRARY)
  set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded)
endif()

# CMAKE_SYSTEM_PROCESSOR names the machine that builds, even where the target is another.
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  string(REGEX MATCH x86_64 NEARVOTE_TARGETS_X86 "${CMAKE_OSX_ARCHITECTURES}")
  string(REGEX MATCH arm64 NEARVOTE_TARGETS_ARM "${CMAKE_OSX_ARCHITECTURES}")
else()
  check_cxx_symbol_exists(__x86_64__ "" NEARVOTE_TARGETS_X86)
  check_cxx_symbol_exists(__aarch64__ "" NEARVOTE_TARGETS_ARM)
endif()
set(lane_counts 4)
if(NEARVOTE_TARGETS_X86)
  list(APPEND lane_counts 8 16)
endif()
