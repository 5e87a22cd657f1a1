find_package(Threads REQUIRED)

add_library(test_support STATIC check.cpp oracle.cpp samples.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC nearvote::nearvote)
# The oracle must round as the definition does.
target_compile_options(test_support PUBLIC ${arithmetic})

file(GLOB tests CONFIGURE_DEPENDS test_*.cpp)
add_executable(nearvote_tests main.cpp ${tests})
target_include_directories(nearvote_tests PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
target_link_libraries(nearvote_tests PRIVATE test_support Threads::Threads)
add_test(NAME core COMMAND nearvote_tests)
# A suppression matches any frame. With only malloc's caller on record, our own leaks inside a
# parallel region still count. Run the program by itself to see whole stacks.
set(leak_options malloc_context_size=2:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/foreign_leaks.txt)
set_tests_properties(core PROPERTIES ENVIRONMENT LSAN_OPTIONS=${leak_options})

if(NOT CMAKE_CROSSCOMPILING)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
  add_test(NAME install
    COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component library --prefix ${prefix}
  )
  add_test(NAME outside_project
    COMMAND ${CMAKE_CTEST_COMMAND}
      --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/outside_project outside_project
      --build-generator ${CMAKE_GENERATOR}
      --build-makeprogram ${CMAKE_MAKE_PROGRAM}
      --build-options
        -DCMAKE_PREFIX_PATH=${prefix}
        -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
        "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
      --test-command classify
  )
  set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(outside_project PROPERTIES
    FIXTURES_REQUIRED installed
    PASS_REGULAR_EXPRESSION "classes: 0 1"
  )
endif()
