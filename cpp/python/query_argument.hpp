#pragma once

#include "arrays.hpp"
#include "nearvote/query_rows.hpp"

namespace nearvote::python {

// A query argument is a Python object seen as QueryRows. It keeps what it borrows alive.
class QueryArgument {
 public:
  explicit QueryArgument(const py::object& queries) : table_(py::array(queries)) {}

  QueryRows rows() const { return table_.matrix(); }

 private:
  Table table_;
};

}  // namespace nearvote::python
