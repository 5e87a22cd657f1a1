#pragma once

#include <cstddef>

#include "nearvote/buffer.hpp"

namespace nearvote {

// The axes are perpendicular directions in the frame, along which the points spread most. Boxes
// that follow them are tighter, and for wide rows the first few bound a distance well.
//
// With as many axes as columns, they only turn the frame. With fewer, a row becomes a "sketch": its
// coordinates on the axes, and then the length of the rest. No two sketches are farther apart than
// their rows. docs/exactness.md derives the errors.
struct Axes {
  std::size_t count = 0;
  bool is_sketch = false;
  Buffer<float> matrix = {};  // [column][axis], padded with zeros to whole vectors
  float error = 0;            // of a row's coordinates, as a share of its length
  float rest_error = 0;       // of the squared rest, as a share of the squared length
  float longest_point = 0;

  std::size_t width() const { return count + (is_sketch ? 1 : 0); }
};

}  // namespace nearvote
