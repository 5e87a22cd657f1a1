if(CMAKE_CROSSCOMPILING AND PYBIND11_USE_CROSSCOMPILING)
  find_package(Python REQUIRED COMPONENTS Development.Module)  # its interpreter cannot run here
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(pybind11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE nearvote::nearvote)
install(TARGETS _core LIBRARY DESTINATION nearvote COMPONENT python)
