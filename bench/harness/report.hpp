#pragma once

#include <cstddef>
#include <initializer_list>
#include <ostream>
#include <string_view>
#include <variant>

namespace nearvote::bench {

// Names and texts are plain words, which JSON takes as they are.
struct Cell {
  std::string_view name;
  std::variant<std::size_t, double, std::string_view, bool> value;
};

// Prints rows as they come: as a table, or as a JSON array of objects.
class Report {
 public:
  Report(std::ostream& out, bool json) : out_(&out), json_(json) {}

  void add(std::initializer_list<Cell> row);
  void finish();

 private:
  std::ostream* out_;
  bool json_;
  bool is_empty_ = true;
};

}  // namespace nearvote::bench
