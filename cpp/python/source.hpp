#pragma once

#include <memory>

#include "arrays.hpp"
#include "nearvote/neighborhood.hpp"

namespace nearvote::python {

// A source is a NeighborhoodSource, together with the Python objects that it borrows from.
struct Source {
  std::shared_ptr<const void> borrowed;
  std::unique_ptr<const NeighborhoodSource> neighborhoods;
};

template <class... Owners>
std::shared_ptr<const void> keep_alive(Owners... owners) {
  return std::make_shared<const std::tuple<Owners...>>(std::move(owners)...);
}

void register_evidence(py::classh<Source>& source);

}  // namespace nearvote::python
