#include "check.hpp"

#include <cmath>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace nearvote::test {
namespace {

std::vector<std::string> contexts;

[[noreturn]] void fail(const std::string& claim, const char* file, int line) {
  std::string message = std::string(file) + ":" + std::to_string(line) + ": expected " + claim;
  for (const std::string& context : contexts) message += "\n  with " + context;
  throw std::runtime_error(message);
}

}  // namespace

std::vector<Test>& all_tests() {
  static std::vector<Test> tests;
  return tests;
}

bool add_test(const Test& test) noexcept {
  all_tests().push_back(test);
  return true;
}

Context::Context(std::string text) { contexts.push_back(std::move(text)); }
Context::~Context() { contexts.pop_back(); }

void check(bool holds, const char* claim, const char* file, int line) {
  if (!holds) fail(claim, file, line);
}

void check_near(double found, double expected, double tolerance, const char* file, int line) {
  if (std::abs(found - expected) <= tolerance) return;
  std::ostringstream claim;
  claim.precision(17);
  claim << expected << " +- " << tolerance << ", found " << found;
  fail(claim.str(), file, line);
}

}  // namespace nearvote::test
