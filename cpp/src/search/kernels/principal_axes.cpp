// Finds the axes from a sample of the rows, and decides how many are worth having. Only their being
// perpendicular bears on the answers, and that is checked; all else here bears on the speed alone.

#include "float_product.hpp"
#include "image.hpp"
#include "projection.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

// Up to here the axes only turn the frame, which serves the tree too.
constexpr std::size_t kMostTurnedColumns = 48;
// The tree needs no help with fewer columns, and with more the covariance costs too much.
constexpr std::size_t kLeastColumns = 5;
constexpr std::size_t kMostColumns = 4096;
constexpr std::size_t kLeastPoints = 2048;
constexpr std::size_t kMostCovarianceProducts = std::size_t{1} << 32;
// The widths of the sketches that are tried, with the rest.
constexpr std::array<std::size_t, 11> kSketchWidths{16,  32,  48,  64,  80, 96,
                                                    128, 160, 192, 256, 384};

// A table whose rows are padded with zeros to whole vectors.
struct PaddedRows {
  PaddedRows(std::size_t row_count, std::size_t column_count)
      : rows(row_count),
        columns(column_count),
        stride(round_up(columns, kLanes)),
        values(rows * stride, 0.0F) {}

  float* row(std::size_t i) { return &values[i * stride]; }
  const float* row(std::size_t i) const { return &values[i * stride]; }
  StridedMatrix view() const { return {values.data(), rows, columns, stride, 1}; }

  std::size_t rows;
  std::size_t columns;
  std::size_t stride;
  Buffer<float> values;
};

PaddedRows product_of(const StridedMatrix& left, const PaddedRows& right,
                      const Execution& execution) {
  PaddedRows product(0, right.columns);
  product.rows = left.rows;
  product.values = multiplied(left, right.values.data(), right.stride, execution);
  return product;
}

PaddedRows transposed(const PaddedRows& table, std::size_t rows) {
  PaddedRows result(table.columns, rows);
  for (std::size_t j = 0; j < table.columns; ++j) {
    for (std::size_t i = 0; i < rows; ++i) result.row(j)[i] = table.row(i)[j];
  }
  return result;
}

// Rows in the frame. Long ones are shortened, or a few outliers would each take an axis.
PaddedRows sample_of(const PointSet& set, const Matrix& rows,
                     std::span<const std::uint32_t> distinct, std::size_t count) {
  constexpr float kLongestSquared = 16;  // over the median
  PaddedRows sample(count, rows.columns());
  Buffer<double> image(rows.columns());
  std::vector<float> squares(count);
  for (std::size_t i = 0; i < count; ++i) {
    read_image(set, rows, distinct[i * distinct.size() / count], image.data());
    place_image(set.frame, image.data(), sample.row(i));
    squares[i] = squared_length(sample.row(i), sample.stride);
  }
  std::vector<float> sorted = squares;
  std::nth_element(sorted.data(), sorted.data() + count / 2, sorted.data() + count);
  const float limit = kLongestSquared * sorted[count / 2];
  for (std::size_t i = 0; i < count; ++i) {
    if (squares[i] <= limit) continue;
    const float factor = std::sqrt(limit / squares[i]);
    for (float& value : std::span(sample.row(i), sample.stride)) value *= factor;
  }
  return sample;
}

// The covariance, scaled to a trace of 1.
PaddedRows covariance_of(const PaddedRows& sample, const Execution& execution) {
  const std::size_t columns = sample.columns;
  PaddedRows covariance =
      product_of({sample.values.data(), columns, sample.rows, 1, sample.stride}, sample, execution);
  std::vector<float> sums(columns, 0.0F);
  for (std::size_t i = 0; i < sample.rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) sums[j] += sample.row(i)[j];
  }
  float trace = 0;
  for (std::size_t i = 0; i < columns; ++i) {
    const float mean = sums[i] / static_cast<float>(sample.rows);
    for (std::size_t j = 0; j < columns; ++j) covariance.row(i)[j] -= mean * sums[j];
    trace += covariance.row(i)[i];
  }
  for (float& value : covariance.values) value /= trace;
  return covariance;
}

// Among how many equal directions the variance might as well be spread: if they can be any, and if
// they must be columns.
struct Dimensions {
  float of_axes;
  float of_columns;
};

Dimensions dimensions_of(const PaddedRows& covariance) {
  float all = 0;
  float diagonal = 0;
  for (std::size_t i = 0; i < covariance.rows; ++i) {
    all += squared_length(covariance.row(i), covariance.stride);
    diagonal += covariance.row(i)[i] * covariance.row(i)[i];
  }
  return {1 / all, 1 / diagonal};
}

// `count` must be a multiple of kLanes.
NEARVOTE_INLINE double dot(const double* a, const double* b, std::size_t count) {
  Doubles even{};
  Doubles odd{};
  for (std::size_t j = 0; j < count; j += kLanes) {
    even += load<Doubles>(a + j) * load<Doubles>(b + j);
    odd += load<Doubles>(a + j + kDoubleLanes) * load<Doubles>(b + j + kDoubleLanes);
  }
  double sum = 0;
  for (std::size_t lane = 0; lane < kDoubleLanes; ++lane) sum += (even + odd)[lane];
  return sum;
}

// Makes the rows perpendicular and of length 1, by Gram and Schmidt's method. Returns them as they
// were before they were rounded to float32.
Buffer<double> orthonormalize(PaddedRows& table, const Execution& execution) {
  const std::size_t stride = table.stride;
  Buffer<double> precise(table.values.begin(), table.values.end());
  serial_ranges(
      table.rows, table.rows * stride / kLanes, execution, [&](std::size_t begin, std::size_t end) {
        for (std::size_t i = begin; i < end; ++i) {
          double* row = &precise[i * stride];
          for (const double* earlier = precise.data(); earlier != row; earlier += stride) {
            const double shared = dot(row, earlier, stride);
            for (std::size_t j = 0; j < stride; j += kDoubleLanes) {
              store(row + j, load<Doubles>(row + j) - shared * load<Doubles>(earlier + j));
            }
          }
          const double inverse = 1 / std::sqrt(dot(row, row, stride));
          for (std::size_t j = 0; j < stride; ++j)
            table.row(i)[j] = static_cast<float>(row[j] *= inverse);
        }
      });
  return precise;
}

// Whether the first `count` rows are orthonormal to far better than float32 can tell.
bool are_orthonormal(const Buffer<double>& rows, std::size_t count, std::size_t stride) {
  double squared_error = 0;
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t other = 0; other <= i; ++other) {
      const double error =
          dot(&rows[i * stride], &rows[other * stride], stride) - (i == other ? 1 : 0);
      squared_error += 2 * error * error;
    }
  }
  return squared_error < 0x1p-56;
}

// Rows that lead towards the principal axes, in order, by subspace iteration from a random start.
// They are left to be orthonormalized once more.
PaddedRows iterate_axes(PaddedRows covariance, std::size_t count, int rounds,
                        const Execution& execution) {
  // Keeps the rows independent where the covariance is singular.
  constexpr float kRidge = 1e-5F;
  for (std::size_t j = 0; j < covariance.rows; ++j) covariance.row(j)[j] += kRidge;
  PaddedRows axes(count, covariance.columns);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed,cert-msc*): the same every time
  for (std::size_t i = 0; i < count; ++i) {
    for (float& value : std::span(axes.row(i), axes.columns))
      value = static_cast<float>(random()) * 0x1p-30F - 1;
  }
  for (int round = 0; round < rounds; ++round) {
    if (round > 0) orthonormalize(axes, execution);
    axes = product_of(axes.view(), covariance, execution);
  }
  return axes;
}

// How many points, beyond the k nearest, a query would have to measure with each of the `widths`.
// Some rows of the sample stand in for queries, and the sample for the points.
std::vector<double> count_survivors(const PaddedRows& sample, const PaddedRows& axes,
                                    std::span<const std::size_t> widths, std::size_t points,
                                    std::size_t k, const Execution& execution) {
  constexpr std::size_t kQueries = 32;
  constexpr float kBytesSlack =
      kSumBytes == 4 ? 1.03F : 1.08F;  // what rounding the sketches to bytes lets through
  const PaddedRows turned = product_of(sample.view(), transposed(axes, axes.rows), execution);
  const double points_per_row = static_cast<double>(points) / static_cast<double>(sample.rows);
  const std::size_t rank = std::min(ceil_div(k * sample.rows, points), sample.rows - 1);
  std::vector<float> rests(sample.rows * widths.size());  // [row][width]
  for (std::size_t i = 0; i < sample.rows; ++i) {
    const float whole = squared_length(sample.row(i), sample.stride);
    for (std::size_t w = 0; w < widths.size(); ++w) {
      rests[i * widths.size() + w] =
          std::sqrt(std::max(whole - squared_length(turned.row(i), widths[w]), 0.0F));
    }
  }
  const auto squared_gap = [](const float* a, const float* b, std::size_t begin, std::size_t end) {
    Floats sums{};
    for (std::size_t j = begin; j < end; j += kLanes) {
      sums = multiply_add(load(a + j) - load(b + j), load(a + j) - load(b + j), sums);
    }
    return fold<Fold::sum>(sums)[0];
  };
  const auto row_of_query = [&](std::size_t query) { return query * sample.rows / kQueries; };
  std::vector<float> distances(kQueries * sample.rows);
  for (std::size_t i = 0; i < sample.rows; ++i) {
    for (std::size_t query = 0; query < kQueries; ++query) {
      distances[query * sample.rows + i] =
          squared_gap(sample.row(i), sample.row(row_of_query(query)), 0, sample.stride);
    }
  }
  std::vector<double> survivors(widths.size(), -static_cast<double>(rank + 1) * points_per_row);
  for (std::size_t query = 0; query < kQueries; ++query) {
    const std::size_t own = row_of_query(query);
    float* of_query = &distances[query * sample.rows];
    std::nth_element(of_query, of_query + rank, of_query + sample.rows);
    const float bound = kBytesSlack * of_query[rank];
    for (std::size_t i = 0; i < sample.rows; ++i) {
      float along_axes = 0;
      for (std::size_t w = 0; w < widths.size(); ++w) {
        along_axes +=
            squared_gap(turned.row(i), turned.row(own), w > 0 ? widths[w - 1] : 0, widths[w]);
        const float rest = rests[i * widths.size() + w] - rests[own * widths.size() + w];
        if (along_axes + rest * rest > bound) break;
        survivors[w] += points_per_row / kQueries;
      }
    }
  }
  return survivors;
}

// The width of the cheapest sketch, or 0 if scanning the whole rows is about as cheap. The prices
// are in cycles per query; bench/compare.py's wide workloads set them.
std::size_t cheapest_width(std::span<const std::size_t> widths, std::span<const double> survivors,
                           const Matrix& rows, std::size_t points) {
  constexpr double kWorthwhileShare = 0.9;
  constexpr double kScanPerValue = kLanes == 16                    ? 0.012
                                   : kLanes == 8 || kSumBytes == 4 ? 0.024
                                                                   : 0.07;
  constexpr double kMeasurePerByte = 0.17;
  constexpr double kMeasurePerRow = 50;
  constexpr double kProjectPerProduct = 0.5 / kLanes;
  // A sketch is also made of each point, which counts as if there were this many points per query.
  constexpr double kPointsPerQuery = 2;
  const auto scan = [&](std::size_t width) {
    return kScanPerValue * static_cast<double>(points * width);
  };
  std::size_t cheapest = 0;
  double least = kWorthwhileShare * scan(rows.columns());
  for (std::size_t w = 0; w < widths.size(); ++w) {
    const double cycles =
        scan(widths[w]) +
        survivors[w] * (kMeasurePerRow + kMeasurePerByte * static_cast<double>(rows.row_bytes())) +
        (1 + kPointsPerQuery) * kProjectPerProduct *
            static_cast<double>(rows.columns() * widths[w]);
    if (cycles < least) std::tie(least, cheapest) = std::pair(cycles, widths[w]);
  }
  return cheapest;
}

Axes axes_from(const PaddedRows& rows, std::size_t count) {
  const std::size_t columns = rows.columns;
  const std::size_t roundings = std::min(columns, kProductRun) + columns / kProductRun + 4;
  const float error =
      (static_cast<float>(roundings) * std::sqrt(static_cast<float>(count)) + 2) * 0x1p-24F;
  const bool is_sketch = count < columns;
  const std::size_t length_roundings = 2 * columns / kLanes + 32;
  const float rest_error = 2.5F * error + static_cast<float>(length_roundings) * 0x1p-24F;
  return {count, is_sketch, transposed(rows, count).values, error, is_sketch ? rest_error : 0};
}

}  // namespace

std::optional<Axes> find_axes(const PointSet& set, const Matrix& rows,
                              std::span<const std::uint32_t> distinct, const IndexOptions& options,
                              const Execution& execution) {
  // Axes are tried if they leave at most this share of the dimensions.
  constexpr float kTurnedShare = 0.8F;
  constexpr float kSketchedShare = 0.6F;
  const std::size_t columns = rows.columns();
  const std::size_t points = distinct.size();
  const bool sketches = columns > kMostTurnedColumns;
  if (columns < kLeastColumns || columns > kMostColumns ||
      points < std::max(kLeastPoints, 4 * columns) ||
      (sketches && options.algorithm == Algorithm::kd_tree)) {
    return {};
  }
  const std::size_t affordable =
      std::min(points / 8, kMostCovarianceProducts / (columns * columns));
  const std::size_t sample_size = sketches ? std::clamp<std::size_t>(affordable, 1024, 4096) : 512;
  const PaddedRows sample = sample_of(set, rows, distinct, sample_size);
  PaddedRows covariance = covariance_of(sample, execution);
  const Dimensions dimensions = dimensions_of(covariance);
  // A sample alone looks as if it had no more dimensions than rows.
  const float inverse_dimensions = 1 / dimensions.of_axes - 1 / static_cast<float>(sample.rows);
  const bool is_promising =
      sketches ? inverse_dimensions * kSketchedShare * static_cast<float>(columns) > 1
               : dimensions.of_axes < kTurnedShare * dimensions.of_columns;
  if (!is_promising) return {};

  const auto is_narrow = [&](std::size_t width) { return 3 * width <= 2 * columns; };
  const std::span widths(kSketchWidths.begin(),
                         std::ranges::partition_point(kSketchWidths, is_narrow));
  std::size_t count = sketches ? widths.back() : columns;
  PaddedRows axes = iterate_axes(std::move(covariance), count, sketches ? 3 : 8, execution);
  const Buffer<double> precise = orthonormalize(axes, execution);
  if (sketches) {
    const std::size_t k = std::clamp<std::size_t>(options.expected_k, 1, points);
    const std::vector<double> survivors =
        count_survivors(sample, axes, widths, points, k, execution);
    const std::size_t width = cheapest_width(widths, survivors, rows, points);
    if (width == 0) return {};
    count = width - 1;
  }
  if (!are_orthonormal(precise, count, axes.stride)) return {};
  return axes_from(axes, count);
}

NEARVOTE_KERNEL_END
