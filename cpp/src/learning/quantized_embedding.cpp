#include "nearvote/quantized_embedding.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "learning/network.hpp"
#include "learning/quantized_network.hpp"
#include "nearvote/arithmetic.hpp"
#include "search/for_level.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// A little below the largest 16-bit integer, to leave room for rounding.
constexpr double kLargestShort = 32760;
// Inputs and weights share the bits of a sum, so n inputs each reach at most this / sqrt(n).
constexpr double kInputBudget = 0x1p17;
// A curve is flat between knots whose offsets are closer than this, so that no slope overflows.
constexpr float kLeastGap = 1e-30F;
// Knots lie within this many typical gaps of the middle one, so that a wild one such as 1e99 leaves
// the others' offsets apart.
constexpr double kFarthestGaps = 1e15;
// Knots are compared a vector at a time, so a guide need not part this many.
constexpr std::size_t kUnguidedKnots = 3;
constexpr std::size_t kBucketsPerKnot = 2;
// A damaged file must not be able to ask for any amount of memory.
constexpr std::size_t kMaxCodesInAll = 16 * kMaxCategoryCodes;

// The same as the kernel's. It ascends with the offset.
std::int32_t key_of(float offset, float softening) {
  const std::int32_t size = std::bit_cast<std::int32_t>(std::abs(offset) + softening) -
                            std::bit_cast<std::int32_t>(softening);
  return offset < 0 ? -size : size;
}

// Buckets are even over the middle half of the knots, and the tails get wider ones.
Guide guide_to(std::span<const float> offsets) {
  const std::size_t count = offsets.size();
  const float quartiles = std::min(-offsets[count / 4], offsets[count - 1 - count / 4]);
  Guide guide{.softening = std::max(quartiles, kLeastGap), .starts = {}};
  guide.least_key = key_of(offsets.front(), guide.softening);
  const auto bucket_of = [&](float offset) {
    return static_cast<std::size_t>(key_of(offset, guide.softening) - guide.least_key) >>
           guide.shift;
  };
  const std::size_t most_buckets = count <= kUnguidedKnots ? 1 : kBucketsPerKnot * count;
  while (bucket_of(offsets.back()) >= most_buckets) ++guide.shift;
  for (std::uint32_t earlier = 0; earlier < count; ++earlier) {
    guide.starts.resize(bucket_of(offsets[earlier]) + 1, earlier);
  }
  return guide;
}

// The lower median of the gaps between knots, or 0 if there is one knot.
double typical_gap(std::span<const double> knots) {
  if (knots.size() == 1) return 0;
  std::vector<double> gaps(knots.size() - 1);
  std::transform(knots.begin() + 1, knots.end(), knots.begin(), gaps.begin(), std::minus());
  const auto median = gaps.begin() + static_cast<std::ptrdiff_t>((gaps.size() - 1) / 2);
  std::nth_element(gaps.begin(), median, gaps.end());
  return *median;
}

// `heights` has kCurvesPerSlot values for each slot, in the inputs' units.
NumberCurves number_curves(std::span<const double> knots, std::span<const float> heights) {
  NumberCurves curves;
  curves.centre = knots[knots.size() / 2];
  const double reach = kFarthestGaps * typical_gap(knots);
  curves.least = std::max(knots.front(), curves.centre - reach);
  curves.greatest = std::min(knots.back(), curves.centre + reach);
  curves.scale = 1 / std::max(curves.greatest - curves.least, std::numeric_limits<double>::min());
  curves.knots = {kMissingOffset};
  for (const double knot : knots) {
    const double clamped = std::clamp(knot, curves.least, curves.greatest);
    curves.knots.push_back(static_cast<float>((clamped - curves.centre) * curves.scale));
  }
  curves.guide = guide_to(std::span(curves.knots).subspan(1));
  curves.segments.resize(curves.knots.size());
  for (std::size_t i = 0; i < curves.segments.size(); ++i) {
    const float* own = &heights[(i == 0 ? kMissingSlot : kFirstKnotSlot + i - 1) * kCurvesPerSlot];
    const float gap = i == 0 || i == knots.size() ? 0 : curves.knots[i + 1] - curves.knots[i];
    const Slot low = load_slot(own);
    const Slot slopes = gap < kLeastGap ? Slot{} : (load_slot(own + kCurvesPerSlot) - low) / gap;
    store_slot(curves.segments[i].heights.data(), low + kRounder);
    store_slot(curves.segments[i].slopes.data(), slopes);
  }
  curves.knots.insert(curves.knots.end(), kLayerStep, std::numeric_limits<float>::infinity());
  return curves;
}

CategoryPoints category_points(std::span<const double> codes, std::span<const float> heights) {
  const auto is_code = [](double code) {
    return code >= 0 && code < kMaxCategoryCodes && code == std::floor(code);
  };
  require(std::ranges::all_of(codes, is_code) && kFirstKnotSlot + codes.size() <= UINT16_MAX,
          "A feature's categories are too many, or not codes.");
  CategoryPoints categories;
  categories.slots.resize(kFirstKnotSlot + static_cast<std::size_t>(codes.back()) + 1,
                          kUnknownSlot);
  categories.slots[kMissingSlot] = kMissingSlot;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    categories.slots[kFirstKnotSlot + static_cast<std::size_t>(codes[i])] =
        static_cast<std::uint16_t>(kFirstKnotSlot + i);
  }
  categories.points.resize(kFirstKnotSlot + codes.size());
  for (std::size_t i = 0; i < heights.size(); ++i) {
    categories.points[i / kCurvesPerSlot].at(i % kCurvesPerSlot) =
        static_cast<std::int16_t>(std::lround(heights[i]));
  }
  return categories;
}

// Also appends to `steps` what 1 stands for in each of the feature's inputs.
QuantizedFeature quantize_feature(const Architecture& architecture, std::size_t number,
                                  std::span<const float> weights, double largest_input,
                                  std::vector<double>& steps) {
  const Feature& feature = architecture.features()[number];
  const auto knots = architecture.knots(number);
  const auto own = weights.subspan(architecture.first_slot(number) * kCurvesPerSlot,
                                   (kFirstKnotSlot + knots.size()) * kCurvesPerSlot);
  QuantizedFeature quantized{feature.column, steps.size(), {}, {}};
  std::vector<float> heights(own.size());
  for (std::size_t curve = 0; curve < feature.curve_count; ++curve) {
    float largest = std::numeric_limits<float>::min();
    for (std::size_t i = curve; i < own.size(); i += kCurvesPerSlot) {
      largest = std::max(largest, std::abs(own[i]));
    }
    steps.push_back(largest / largest_input);
    for (std::size_t i = curve; i < own.size(); i += kCurvesPerSlot) {
      heights[i] = static_cast<float>(own[i] / steps.back());
    }
  }
  if (feature.is_category) {
    quantized.categories = category_points(knots, heights);
  } else {
    quantized.curves = number_curves(knots, heights);
  }
  return quantized;
}

// Rounds the matrix that `weight(row, column)` gives, whose inputs are multiples of `input_steps`.
// `biases` is empty or has one for each column.
template <class Weight>
QuantizedMatrix quantize_matrix(std::span<const double> input_steps, double largest_input,
                                std::size_t columns, std::span<const float> biases, Weight weight) {
  const std::size_t rows = input_steps.size();
  QuantizedMatrix matrix{ceil_div(rows, 2), padded_width(columns), {}, {}, {}};
  matrix.weights.assign(matrix.pairs * matrix.columns * 2, 0);
  matrix.biases.resize(matrix.columns);
  matrix.steps.resize(matrix.columns);
  std::vector<double> scaled(rows);
  for (std::size_t column = 0; column < columns; ++column) {
    const double bias = biases.empty() ? 0 : biases[column];
    double bound = std::abs(bias);
    double largest = 0;
    for (std::size_t row = 0; row < rows; ++row) {
      scaled[row] = weight(row, column) * input_steps[row];
      bound += std::abs(scaled[row]) * (largest_input + 2);
      largest = std::max(largest, std::abs(scaled[row]));
    }
    // Rounding may add up to a half to each weight, and at most doubles it.
    const double full = kLargestShort * (1 << kUnitShift);
    const double room = std::max(full / 2, full - static_cast<double>(rows) * (largest_input + 2));
    const double step = std::max({bound / room, largest / kLargestShort, 1e-35});
    require(step < 1e25, "The weights are too large.");
    for (std::size_t row = 0; row < rows; ++row) {
      matrix.weights[(row / 2 * matrix.columns + column) * 2 + row % 2] =
          static_cast<std::int16_t>(std::lround(scaled[row] / step));
    }
    matrix.biases[column] = static_cast<std::int32_t>(std::lround(bias / step));
    matrix.steps[column] = static_cast<float>(step);
  }
  return matrix;
}

QuantizedNetwork quantize(const Architecture& architecture, std::span<const float> weights,
                          std::span<const float> projection, std::size_t dimensions) {
  const DefaultArithmetic arithmetic;
  const double largest_input = std::min(
      kLargestShort, kInputBudget / std::sqrt(static_cast<double>(architecture.input_count())));
  QuantizedNetwork network;
  std::vector<double> input_steps;
  std::size_t codes = 0;
  for (std::size_t number = 0; number < architecture.features().size(); ++number) {
    network.features.push_back(
        quantize_feature(architecture, number, weights, largest_input, input_steps));
    codes += network.features.back().categories.slots.size();
    require(codes <= kMaxCodesInAll, "The categories' codes are too large.");
  }

  const Architecture::Layer& hidden = architecture.hidden_layers().front();
  const auto to_units = weights.subspan(hidden.first_weight);
  network.to_units = quantize_matrix(
      input_steps, largest_input, hidden.width, to_units.subspan(hidden.fan_in * hidden.width),
      [&](std::size_t input, std::size_t unit) { return to_units[input * hidden.width + unit]; });
  std::vector<double> unit_steps(network.to_units.steps.begin(), network.to_units.steps.end());
  for (double& step : unit_steps) step *= 1 << kUnitShift;

  const Architecture::Layer& output = architecture.output_layer();
  const auto projected_from = [&](std::size_t first_row) {
    return [&, first_row](std::size_t row, std::size_t axis) {
      const float* own = &weights[output.first_weight + (first_row + row) * output.width];
      double sum = 0;
      for (std::size_t i = 0; i < output.width; ++i) {
        sum += static_cast<double>(own[i]) * projection[i * dimensions + axis];
      }
      return sum;
    };
  };
  network.from_inputs =
      quantize_matrix(input_steps, largest_input, dimensions, {}, projected_from(0));
  network.from_units =
      quantize_matrix(unit_steps, kLargestShort, dimensions, {}, projected_from(hidden.fan_in));
  return network;
}

}  // namespace

QuantizedEmbedding::QuantizedEmbedding(const Architecture& architecture,
                                       std::span<const float> weights,
                                       std::span<const float> projection, std::size_t dimensions)
    : dimensions_(dimensions) {
  require(weights.size() == architecture.weight_count() && architecture.hidden_layers().size() == 1,
          "A quantized embedding is one network with one hidden layer.");
  require_projection(architecture.output_layer().width, projection, dimensions);
  const auto is_finite = [](float value) { return std::isfinite(value); };
  require(std::ranges::all_of(weights, is_finite) && std::ranges::all_of(projection, is_finite),
          "A weight is not finite.");
  network_ =
      std::make_shared<QuantizedNetwork>(quantize(architecture, weights, projection, dimensions));
}

void QuantizedEmbedding::embed(const StridedTable& cells, std::size_t axes, std::span<float> out,
                               const Execution& execution, SimdLevel widest) const {
  const QuantizedNetwork& network = *network_;
  for (const QuantizedFeature& feature : network.features) require_column(cells, feature.column);
  require_axes(cells, axes, dimensions_, out);
  const SimdLevel level = std::min(widest, best_simd_level());
  EmbedBlock* const kernel = NEARVOTE_FOR_LEVEL(level, embed_block);
  // A task is several blocks, so that a thread reads a long run of each column.
  constexpr std::size_t kTaskRows = 8 * kQuantizedBlockRows;
  const std::size_t block_rows = std::min(kQuantizedBlockRows, cells.rows);

  run_workers(ceil_div(cells.rows, kTaskRows), execution, [&](Worker& worker) {
    Buffer<std::int16_t> inputs(block_rows * network.input_stride(), 0);
    Buffer<std::int16_t> units(block_rows * network.to_units.columns);
    Buffer<float> coordinates(block_rows * padded_width(axes));
    while (const auto task = worker.next_task()) {
      const std::size_t end = std::min(cells.rows, (*task + 1) * kTaskRows);
      for (std::size_t first = *task * kTaskRows; first < end; first += block_rows) {
        kernel(network, {&cells, first, std::min(block_rows, end - first), axes, inputs.data(),
                         units.data(), coordinates.data(), &out[first * axes]});
      }
    }
  });
}

}  // namespace nearvote
