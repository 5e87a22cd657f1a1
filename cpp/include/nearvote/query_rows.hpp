#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <variant>

#include "nearvote/matrix.hpp"

namespace nearvote {

// A borrowed table of queries, in one of the forms that the kinds of index take.
using QueryRows = std::variant<Matrix>;

inline std::size_t row_count_of(const QueryRows& queries) {
  return std::visit([](const auto& form) { return form.rows(); }, queries);
}

// The queries, which must be in this form and have this many columns.
template <class Form>
const Form& queries_as(const QueryRows& queries, std::size_t columns) {
  const Form* form = std::get_if<Form>(&queries);
  if (!form) throw std::invalid_argument("The queries are not in the form that this index takes.");
  if (form->columns() != columns) {
    throw std::invalid_argument("X has " + std::to_string(form->columns()) +
                                " features, but the index is expecting " + std::to_string(columns) +
                                " features as input.");
  }
  return *form;
}

}  // namespace nearvote
