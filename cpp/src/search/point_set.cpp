#include "search/point_set.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "search/engine.hpp"

namespace nearvote {
namespace {

// Under cosine distance, moves a row of zeros to the end. Returns the rows that the filters hold.
std::span<std::uint32_t> without_zero_row(const Matrix& rows, std::span<std::uint32_t> order) {
  const auto zero = rows.visit_any([&](const auto* values) {
    return std::ranges::find_if(order, [&](std::size_t row) {
      const auto* first = values + row * rows.columns();
      return std::all_of(first, first + rows.columns(), [](double value) { return value == 0; });
    });
  });
  if (zero == order.end() || order.size() == 1) return order;
  std::swap(*zero, order.back());
  return order.first(order.size() - 1);
}

Frame frame_for(const PointSet& set, const Matrix& rows, std::span<const std::uint32_t> order,
                const Kernels& kernels) {
  const std::size_t count = std::min(Frame::kSampleSize, order.size());
  Buffer<double> images(count * rows.columns());
  for (std::size_t i = 0; i < count; ++i) {
    kernels.read_image(set, rows, order[i * order.size() / count], &images[i * rows.columns()]);
  }
  return {Matrix(images.data(), count, rows.columns()), set.metric};
}

void store_points(PointSet& set, const Matrix& rows, std::span<const std::uint32_t> order,
                  const Execution& execution) {
  constexpr std::size_t kPadding = 16 * sizeof(double);
  set.storage.resize(order.size() * rows.row_bytes() + kPadding);
  std::fill(set.storage.end() - kPadding, set.storage.end(), std::byte{0});
  const std::size_t columns = rows.columns();
  rows.visit_any([&]<class T>(const T* values) {
    T* stored = reinterpret_cast<T*>(set.storage.data());
    parallel_ranges(order.size(), columns, execution, [&](std::size_t begin, std::size_t end) {
      constexpr std::size_t kPrefetchAhead = 16;
      for (std::size_t i = begin; i < end; ++i) {
        __builtin_prefetch(values + order[std::min(i + kPrefetchAhead, end - 1)] * columns);
        std::copy_n(values + order[i] * columns, columns, stored + i * columns);
      }
    });
    set.points = Matrix(stored, order.size(), columns);
  });
}

// The share of the places sampled at which nearby points, as `read` gives them, lie closer together
// than `least_gap` times their length.
template <class Read>
double share_blurred(std::size_t count, std::size_t width, double least_gap, Read read) {
  constexpr std::size_t kRuns = 128;
  constexpr std::size_t kRunLength = 16;
  const std::size_t available = count / kRunLength;
  const std::size_t runs = std::min(kRuns, available);
  std::vector<double> first(width);
  std::vector<double> middle(width);
  std::vector<double> last(width);
  double blurred = 0;
  for (std::size_t run = 0; run < runs; ++run) {
    const std::size_t start = run * available / runs * kRunLength;
    read(start, first);
    read(start + kRunLength / 2, middle);
    read(start + kRunLength - 1, last);
    double squared_length = 0;
    double squared_gap = 0;
    for (std::size_t j = 0; j < width; ++j) {
      const double gap = std::max(std::abs(middle[j] - first[j]), std::abs(last[j] - first[j]));
      squared_length += first[j] * first[j];
      squared_gap += gap * gap;
    }
    const double length = std::sqrt(squared_length);
    if (length <= Frame::kEdge / 4 && std::sqrt(squared_gap) < least_gap * length) ++blurred;
  }
  return blurred / static_cast<double>(std::max<std::size_t>(runs, 1));
}

// The points within reach grow as the dimension's power of the margin. Where the gaps between them
// are this many times the margin, about a sixth more than needed are within reach.
double gap_per_margin(std::size_t width) {
  return 6.4 * static_cast<double>(std::min<std::size_t>(width, 32));
}

// Whether float32 would blur points that lie close together, as in clusters very far apart.
bool frame_blurs(const PointSet& set, const Kernels& kernels) {
  const std::size_t width = set.points.columns();
  const auto read = [&](std::size_t point, std::span<double> out) {
    kernels.read_image(set, set.points, point, out.data());
    for (std::size_t j = 0; j < width; ++j) out[j] = set.frame.place(out[j], j);
  };
  const double margin = 5 * 0x1p-24 * std::sqrt(static_cast<double>(width));
  return share_blurred(set.placed_count, width, margin * gap_per_margin(width), read) > 0;
}

// Whether the axes' errors would cost more than the axes gain.
bool axes_blur(const PointSet& set, const Axes& axes) {
  constexpr double kToleratedShare = 0.1;
  // The error of the rest adds to a squared distance, so it matters only where it nears the gaps.
  constexpr double kSquaredGapPerRestError = 16;
  const std::size_t width = axes.width();
  const auto read = [&](std::size_t point, std::span<double> out) {
    std::copy_n(&set.projected_rows[set.row_of_point[point] * width], width, out.data());
  };
  const double least_gap = std::max(2 * axes.error * gap_per_margin(width),
                                    std::sqrt(kSquaredGapPerRestError * axes.rest_error));
  return share_blurred(set.placed_count, width, least_gap, read) > kToleratedShare;
}

void partition_rows(PointSet& set, const Matrix& rows, std::span<std::uint32_t> order,
                    const Kernels& kernels, const Execution& execution) {
  if (!set.is_projected()) {
    set.projected_rows = Buffer<float>();
    set.partition = Partition(rows, set.frame.stretches, order, execution);
    return;
  }
  const std::size_t width = set.axes ? set.axes->width() : rows.columns();
  set.projected_rows.resize(rows.rows() * width);
  const float longest = kernels.project(set, {rows}, 0, set.projected_rows, execution);
  if (set.axes) set.axes->longest_point = longest;
  set.partition = Partition({set.projected_rows.data(), rows.rows(), width},
                            std::vector(width, 1.0), order, execution);
}

}  // namespace

PointSet::PointSet(const Matrix& rows, std::span<std::uint32_t> order, const IndexOptions& options,
                   const Kernels& kernels, const Execution& execution)
    : metric(options.metric), row_of_point(order) {
  const std::span<std::uint32_t> placed = is_cosine() ? without_zero_row(rows, order) : order;
  placed_count = placed.size();
  frame = frame_for(*this, rows, placed, kernels);
  if (metric.p == 2) axes = kernels.find_axes(*this, rows, placed, options, execution);
  partition_rows(*this, rows, placed, kernels, execution);
  if (axes && axes_blur(*this, *axes)) {
    axes.reset();
    partition_rows(*this, rows, placed, kernels, execution);
  }
  store_points(*this, rows, order, execution);
  outgrows_float32 = !axes && frame_blurs(*this, kernels);
  if (outgrows_float32 && metric.weights.empty() && !is_projected()) frame.make_exact();
  if (is_cosine()) inverse_lengths = kernels.inverse_lengths(points, execution);
}

std::size_t PointSet::memory_bytes() const {
  std::size_t bytes = bytes_of(storage, inverse_lengths) + partition.memory_bytes();
  if (axes) bytes += bytes_of(axes->matrix);
  if (const auto* levels = exact_boxes.find()) {
    for (const Buffer<double>& level : *levels) bytes += bytes_of(level);
  }
  return bytes;
}

}  // namespace nearvote
