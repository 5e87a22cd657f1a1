#pragma once

// The kernels that prepare rows for the filters. `Kernels` in engine.hpp says what each does.

#include "target.hpp"

NEARVOTE_KERNEL_BEGIN

Buffer<float> inverse_lengths(const Matrix& rows, const Execution& execution);

std::optional<Axes> find_axes(const PointSet& set, const Matrix& rows,
                              std::span<const std::uint32_t> distinct, const IndexOptions& options,
                              const Execution& execution);

float project(const PointSet& set, const Queries& rows, std::size_t first, std::span<float> out,
              const Execution& execution);

NEARVOTE_KERNEL_END
