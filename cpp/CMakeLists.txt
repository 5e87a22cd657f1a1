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
foreach(lanes IN LISTS lane_counts)
  add_library(kernels_${lanes} OBJECT ${kernel_sources})
  target_include_directories(kernels_${lanes} PRIVATE include src)
  target_compile_definitions(kernels_${lanes} PRIVATE NEARVOTE_LANES=${lanes})
  target_compile_options(kernels_${lanes} PRIVATE ${arithmetic})
  target_sources(nearvote PRIVATE $<TARGET_OBJECTS:kernels_${lanes}>)
endforeach()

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
install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
install(EXPORT nearvoteTargets NAMESPACE nearvote:: DESTINATION ${package_dir} COMPONENT library)
install(
  FILES
    ${CMAKE_CURRENT_BINARY_DIR}/nearvoteConfig.cmake
    ${CMAKE_CURRENT_BINARY_DIR}/nearvoteConfigVersion.cmake
  DESTINATION ${package_dir}
  COMPONENT library
)
