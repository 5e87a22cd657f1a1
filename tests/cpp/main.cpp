// Usage: nearvote_tests [part of a test's name]

#include <exception>
#include <iostream>
#include <string_view>

#include "check.hpp"
#include "nearvote/execution.hpp"
#include "nearvote/simd_level.hpp"

int main(int argc, char** argv) {
  const std::string_view wanted = argc > 1 ? argv[1] : "";
  std::cout << "instruction sets up to " << name_of(nearvote::best_simd_level())
            << (nearvote::built_with_openmp() ? ", with" : ", without") << " OpenMP\n";
  int passed = 0;
  int failed = 0;
  for (const auto& [name, run] : nearvote::test::all_tests()) {
    if (std::string_view(name).find(wanted) == std::string_view::npos) continue;
    std::cout << name << " ... " << std::flush;
    try {
      run();
      ++passed;
      std::cout << "ok\n";
    } catch (const std::exception& error) {
      ++failed;
      std::cout << "FAILED\n" << error.what() << '\n';
    }
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return passed > 0 && failed == 0 ? 0 : 1;
}
