#pragma once

// The whole test framework: TEST declares a test, and a CHECK that fails throws.

#include <string>
#include <vector>

namespace nearvote::test {

struct Test {
  const char* name;
  void (*run)();
};

std::vector<Test>& all_tests();
bool add_test(const Test& test) noexcept;

// While it lives, a failure's message includes this text.
class Context {
 public:
  explicit Context(std::string text);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();
};

void check(bool holds, const char* claim, const char* file, int line);
void check_near(double found, double expected, double tolerance, const char* file, int line);

template <class Error, class Function>
bool throws(Function function) {
  try {
    function();
  } catch (const Error&) {
    return true;
  }
  return false;
}

}  // namespace nearvote::test

#define TEST(name)                                                    \
  void name();                                                        \
  [[maybe_unused]] const bool name##_added = add_test({#name, name}); \
  void name()

#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)
#define CHECK_NEAR(found, expected, tolerance) \
  check_near(found, expected, tolerance, __FILE__, __LINE__)
#define CHECK_THROWS(Error, ...) \
  check(throws<Error>([&] { __VA_ARGS__; }), #__VA_ARGS__ " throws " #Error, __FILE__, __LINE__)
