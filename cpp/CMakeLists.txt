file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
add_library(nearvote STATIC ${sources})
add_library(nearvote::nearvote ALIAS nearvote)
target_compile_features(nearvote PUBLIC cxx_std_20)
target_include_directories(nearvote PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
)
target_include_directories(nearvote PRIVATE src)
target_compile_options(nearvote PRIVATE ${arithmetic})

# The kernels are compiled once per vector width; src/search/kernels/target.hpp names the instruction sets.
if(NEARVOTE_TARGETS_X86)
  target_compile_definitions(nearvote PRIVATE NEARVOTE_X86_KERNELS)
endif()
file(GLOB kernel_sources CONFIGURE_DEPENDS src/*/kernels/*.cpp)
function(add_kernels name sources)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PRIVATE include src)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  target_compile_options(${name} PRIVATE ${arithmetic})
  target_sources(nearvote PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()
foreach(lanes IN LISTS lane_counts)
  add_kernels(kernels_${lanes} "${kernel_sources}" NEARVOTE_LANES=${lanes})
endforeach()
# On Arm, the dense index is compiled once more, with dot products of bytes.
if(NEARVOTE_TARGETS_ARM)
  target_compile_definitions(nearvote PRIVATE NEARVOTE_ARM_KERNELS)
  list(FILTER kernel_sources INCLUDE REGEX "/search/kernels/[^/]*$")
  add_kernels(kernels_dotprod "${kernel_sources}" NEARVOTE_LANES=4 NEARVOTE_DOT_PRODUCTS)
endif()

find_package(Threads REQUIRED)
target_link_libraries(nearvote PRIVATE Threads::Threads)
if(NEARVOTE_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(NEARVOTE_OPENMP AND OpenMP_CXX_FOUND)
  set(uses_openmp ON)
  target_link_libraries(nearvote PRIVATE OpenMP::OpenMP_CXX)
else()
  set(uses_openmp OFF)
  message(STATUS "Building without OpenMP: nearvote will use its own pool of threads.")
endif()

# The wheel takes the component "python" alone.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nearvote)
configure_file(nearvoteConfig.cmake.in nearvoteConfig.cmake @ONLY)
write_basic_package_version_file(nearvoteConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS nearvote EXPORT nearvoteTargets COMPONENT library)
# Those that docs/cpp.md lists, and what they include. The others serve only the Python package.
set(public_headers
  bit_index buffer distance_index electorate evidence execution half held_out index matrix mean
  neighborhood neighbors point_index query_rows radius_table revised_index rule simd_level
  sparse_index sparse_matrix task vote
)
list(TRANSFORM public_headers REPLACE ".+" "include/nearvote/\\0.hpp")
install(FILES ${public_headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nearvote COMPONENT library)
install(EXPORT nearvoteTargets NAMESPACE nearvote:: DESTINATION ${package_dir} COMPONENT library)
install(
  FILES
    ${CMAKE_CURRENT_BINARY_DIR}/nearvoteConfig.cmake
    ${CMAKE_CURRENT_BINARY_DIR}/nearvoteConfigVersion.cmake
  DESTINATION ${package_dir}
  COMPONENT library
)
