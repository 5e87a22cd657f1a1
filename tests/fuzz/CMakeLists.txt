# Other builds compile the harness without linking it, so that it cannot fall out of date.
add_library(search_harness OBJECT search.cpp)
target_link_libraries(search_harness PUBLIC test_support)

if(NEARVOTE_FUZZ)
  add_executable(fuzz_search)
  target_link_libraries(fuzz_search PRIVATE search_harness)
  target_link_options(fuzz_search PRIVATE -fsanitize=fuzzer)
endif()
