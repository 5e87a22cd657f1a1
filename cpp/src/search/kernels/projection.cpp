#include "projection.hpp"

#include "float_product.hpp"
#include "image.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

// Projects rows a slab at a time, with one thread's scratch memory.
class Projector {
 public:
  Projector(const PointSet& set, const Queries& rows, std::size_t most_rows)
      : set_(&set),
        rows_(&rows),
        stride_(round_up(rows.matrix.columns(), kLanes)),
        image_(rows.matrix.columns()) {
    if (!set.axes) return;
    placed_.assign(std::min(most_rows, kProductSlab) * stride_, 0.0F);
    turned_.resize(kProductSlab * round_up(set.axes->count, kLanes));
  }

  float greatest_squared_length() const { return greatest_; }

  void project(std::size_t first, std::size_t count, float* out) {
    const std::size_t columns = image_.size();
    for (std::size_t i = 0; i < count; ++i) {
      read_image(*set_, rows_->matrix, rows_->row(first + i), image_.data());
      place_image(set_->frame, image_.data(),
                  set_->axes ? &placed_[i * stride_] : out + i * columns);
    }
    if (!set_->axes) return;
    const Axes& axes = *set_->axes;
    const std::size_t padded = round_up(axes.count, kLanes);
    multiply({placed_.data(), count, columns, stride_, 1}, axes.matrix.data(), padded,
             turned_.data());
    for (std::size_t i = 0; i < count; ++i, out += axes.width()) {
      const float* turned = &turned_[i * padded];
      std::copy_n(turned, axes.count, out);
      const float whole = squared_length(&placed_[i * stride_], stride_);
      greatest_ = std::max(greatest_, whole);
      if (!axes.is_sketch) continue;
      // Never too short: the difference of two rests may then only be underestimated.
      const float squared_rest = whole * (1 + axes.rest_error) - squared_length(turned, padded);
      out[axes.count] = std::sqrt(std::max(squared_rest, 0.0F));
    }
  }

 private:
  const PointSet* set_;
  const Queries* rows_;
  std::size_t stride_;
  Buffer<double> image_;
  Buffer<float> placed_;
  Buffer<float> turned_;
  float greatest_ = 0;
};

}  // namespace

float project(const PointSet& set, const Queries& rows, std::size_t first, std::span<float> out,
              const Execution& execution) {
  constexpr std::size_t kValuesPerTask = std::size_t{1} << 15;
  const std::size_t width = set.axes ? set.axes->width() : rows.matrix.columns();
  const std::size_t count = out.size() / width;
  const std::size_t grain = round_up(ceil_div(kValuesPerTask, rows.matrix.columns()), kProductSlab);
  std::vector<float> greatest(ceil_div(count, grain));
  run_workers(greatest.size(), execution, [&](Worker& worker) {
    Projector projector(set, rows, count);
    while (const auto task = worker.next_task()) {
      const std::size_t end = std::min(count, (*task + 1) * grain);
      for (std::size_t i = *task * grain; i < end; i += kProductSlab) {
        projector.project(first + i, std::min(kProductSlab, end - i), &out[i * width]);
      }
      greatest[*task] = projector.greatest_squared_length();
    }
  });
  return std::sqrt(std::ranges::max(greatest));
}

Buffer<float> inverse_lengths(const Matrix& rows, const Execution& execution) {
  Buffer<float> inverses(rows.rows());
  parallel_ranges(rows.rows(), rows.columns(), execution, [&](std::size_t begin, std::size_t end) {
    Buffer<double> values(rows.columns());
    for (std::size_t row = begin; row < end; ++row) {
      read_row(rows, row, values.data());
      const double squares = sum_of_squares(values);
      const bool is_in_range = squares >= 0x1p-240 && squares <= 0x1p240;
      inverses[row] = is_in_range ? static_cast<float>(1 / std::sqrt(squares)) : NAN;
    }
  });
  return inverses;
}

NEARVOTE_KERNEL_END
