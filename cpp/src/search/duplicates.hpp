#pragma once

#include <cstdint>

#include "nearvote/buffer.hpp"
#include "nearvote/matrix.hpp"

namespace nearvote {

// For each row, the lowest row with the same values.
Buffer<std::uint32_t> first_equal_rows(const Matrix& rows, const Execution& execution);

}  // namespace nearvote
