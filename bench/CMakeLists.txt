# The harness checks its answers against the oracle of the C++ tests.
set(tests ${PROJECT_SOURCE_DIR}/tests/cpp)
add_executable(nearvote_bench
  harness/bins.cpp harness/main.cpp harness/networks.cpp harness/options.cpp harness/report.cpp
  harness/stages.cpp ${tests}/oracle.cpp ${tests}/samples.cpp
)
target_include_directories(nearvote_bench PRIVATE ${tests})
target_compile_options(nearvote_bench PRIVATE ${arithmetic})
target_link_libraries(nearvote_bench PRIVATE nearvote::nearvote)

# The search's own selector is a kernel, so its stage is compiled once per vector width too.
foreach(lanes IN LISTS lane_counts)
  add_library(bisection_${lanes} OBJECT harness/bisection.cpp)
  target_include_directories(bisection_${lanes} PRIVATE
    ${PROJECT_SOURCE_DIR}/cpp/include ${PROJECT_SOURCE_DIR}/cpp/src
  )
  target_compile_definitions(bisection_${lanes} PRIVATE NEARVOTE_LANES=${lanes})
  target_link_libraries(nearvote_bench PRIVATE bisection_${lanes})
endforeach()

if(NEARVOTE_TESTS)
  add_test(NAME harness COMMAND nearvote_bench --n 2000 --d 3,20 --k 1,40 --queries 50 --json)
  add_test(NAME learned_harness
    COMMAND nearvote_bench --learned --n 600 --d 5 --bins 7,64 --queries 200
  )
endif()
