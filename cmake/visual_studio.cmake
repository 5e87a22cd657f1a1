# Makes Visual Studio compile with its Clang. A toolchain file is the only place where a project may
# choose the toolset.
set(CMAKE_GENERATOR_TOOLSET ClangCL CACHE INTERNAL "")
