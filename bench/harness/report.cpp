#include "report.hpp"

#include <algorithm>
#include <iomanip>
#include <utility>

namespace nearvote::bench {
namespace {

auto column_of(const Cell& cell) {
  return std::setw(std::max(static_cast<int>(cell.name.size()), 8) + 1);
}

}  // namespace

void Report::add(std::initializer_list<Cell> row) {
  std::ostream& out = *out_ << std::boolalpha << std::setprecision(4);
  const auto print = [&](const auto& value) { out << value; };
  const bool is_first = std::exchange(is_empty_, false);
  if (json_) {
    const char* separator = is_first ? "[\n  {" : ",\n  {";
    for (const Cell& cell : row) {
      const char* quote = std::holds_alternative<std::string_view>(cell.value) ? "\"" : "";
      out << std::exchange(separator, ", ") << std::quoted(cell.name) << ": " << quote;
      std::visit(print, cell.value);
      out << quote;
    }
    out << '}' << std::flush;
    return;
  }
  if (is_first) {
    for (const Cell& cell : row) out << column_of(cell) << cell.name;
    out << '\n';
  }
  for (const Cell& cell : row) {
    out << column_of(cell);
    std::visit(print, cell.value);
  }
  out << '\n' << std::flush;
}

void Report::finish() {
  if (json_) *out_ << (is_empty_ ? "[]\n" : "\n]\n");
}

}  // namespace nearvote::bench
