// The forward pass of a quantized embedding. No operation here is fused or reordered in floats, and
// sums of integers are exact, so every instruction set gives the same bits.

#include "learning/quantized_network.hpp"
#include "search/kernels/simd.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

using Shorts [[gnu::vector_size(2 * kLanes)]] = std::int16_t;
using SlotFloats [[gnu::vector_size(4 * kCurvesPerSlot)]] = float;
using SlotInts [[gnu::vector_size(4 * kCurvesPerSlot)]] = std::int32_t;
using SlotShorts [[gnu::vector_size(2 * kCurvesPerSlot)]] = std::int16_t;

template <class T>
using PerRow = std::array<T, kQuantizedBlockRows>;

// Each lane holds two 16-bit integers, and receives the sum of their two products.
NEARVOTE_INLINE Ints pair_products(Ints a, Ints b) {
#ifdef NEARVOTE_X86
  return bits_as<Ints>(NEARVOTE_X86(madd_epi16)(bits_as<Register>(a), bits_as<Register>(b)));
#else
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

template <class T>
void copy_cells(const StridedColumn column, const QuantizedBlock& block, double* cells) {
  const std::size_t first = block.first;
  const std::size_t rows = block.rows;
  if (column.stride != sizeof(T)) {
    for (std::size_t row = 0; row < rows; ++row) cells[row] = column.read<T>(first + row);
    return;
  }
  // Hardware follows too few streams to fetch the next block of every column by itself.
  constexpr std::size_t kPerLine = 64 / sizeof(T);
  const std::size_t end = std::min(block.cells->rows, first + 2 * rows);
  for (std::size_t row = first + rows; row < end; row += kPerLine) {
    __builtin_prefetch(column.address(row), 0, 2);
  }
  const StridedColumn packed{column.address(first), sizeof(T)};
  for (std::size_t row = 0; row < rows; ++row) cells[row] = packed.read<T>(row);
}

void read_numbers(const NumberCurves& curves, const double* cells, std::size_t rows,
                  std::int16_t* inputs, std::size_t stride) {
  const Guide& guide = curves.guide;
  const auto offsets_of = [&](const double* first) NEARVOTE_INLINE_LAMBDA {
    // In this order of the arguments, NaN passes through.
    const Doubles raised = max(curves.least - Doubles{}, load<Doubles>(first));
    return (min(curves.greatest - Doubles{}, raised) - curves.centre) * curves.scale;
  };
  PerRow<float> offsets;
  PerRow<std::uint32_t> buckets;
  for (std::size_t row = 0; row < rows; row += kLanes) {
    const Floats offset =
        max(to_floats(offsets_of(cells + row), offsets_of(cells + row + kDoubleLanes)),
            splat(kMissingOffset));
    const Floats softening = splat(guide.softening);
    const Ints size = bits_as<Ints>(abs(offset) + softening) - bits_as<Ints>(softening);
    const Ints key = (offset < 0 ? -size : size) - guide.least_key;
    store(&offsets[row], offset);
    store(&buckets[row], max(key, Ints{}) >> guide.shift);
  }

  const std::uint32_t* starts = guide.starts.data();
  const float* knots = curves.knots.data();
  const Segment* segments = curves.segments.data();
  for (std::size_t row = 0; row < rows; ++row) {
    const float offset = offsets[row];
    std::size_t place = starts[buckets[row]];
    for (std::size_t passed = kLanes; passed == kLanes; place += passed) {
      const LaneMask below = lanes_at_most(load(knots + place + 1), splat(offset));
      passed = static_cast<std::size_t>(__builtin_ctz(below + 1));
    }
    const SlotFloats heights = load<SlotFloats>(&segments[place].slopes) * (offset - knots[place]) +
                               load<SlotFloats>(&segments[place].heights);
    store(inputs + row * stride, __builtin_convertvector(bits_as<SlotInts>(heights), SlotShorts));
  }
}

void read_categories(const CategoryPoints& categories, const double* cells, std::size_t rows,
                     std::int16_t* inputs, std::size_t stride) {
  const auto codes = static_cast<float>(categories.slots.size() - kFirstKnotSlot);
  PerRow<std::uint32_t> places;
  for (std::size_t row = 0; row < rows; row += kLanes) {
    const Floats cell =
        to_floats(load<Doubles>(cells + row), load<Doubles>(cells + row + kDoubleLanes));
    const Ints code = truncated(min(max(cell, Floats{}), splat(codes - 1)));
    const Ints otherwise = cell <= kInfinity ? splat(int{kUnknownSlot}) : splat(int{kMissingSlot});
    store(&places[row], to_floats(code) == cell ? code + int{kFirstKnotSlot} : otherwise);
  }
  const std::uint16_t* slots = categories.slots.data();
  const auto* points = categories.points.data();
  for (std::size_t row = 0; row < rows; ++row) {
    store(inputs + row * stride, points[slots[places[row]]]);
  }
}

void read_inputs(const QuantizedNetwork& network, const QuantizedBlock& block) {
  PerRow<double> cells;
  std::fill(cells.begin() + block.rows, cells.begin() + round_up(block.rows, kLanes), 0);
  // A feature writes a whole slot, and the next one overwrites what it does not use.
  for (const QuantizedFeature& feature : network.features) {
    const StridedColumn& column = block.cells->columns[feature.column];
    (column.is_float ? copy_cells<float> : copy_cells<double>)(column, block, cells.data());
    std::int16_t* inputs = block.inputs + feature.first_input;
    if (feature.categories.slots.empty()) {
      read_numbers(feature.curves, cells.data(), block.rows, inputs, network.input_stride());
    } else {
      read_categories(feature.categories, cells.data(), block.rows, inputs, network.input_stride());
    }
  }
}

// The rows of integers that a matrix multiplies.
struct Operand {
  const std::int16_t* values;
  std::size_t rows, stride;
};

template <std::size_t kRows, std::size_t kVectors, class Finish>
NEARVOTE_INLINE void multiply_tile(const Operand left, const QuantizedMatrix& matrix,
                                   std::size_t row, std::size_t column, Finish finish) {
  std::array<Ints, kRows * kVectors> sums;
  repeat<kRows * kVectors>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
    sums[i] = load<Ints>(&matrix.biases[column + i % kVectors * kLanes]);
  });
  const std::int16_t* weights = &matrix.weights[2 * column];
  const std::int16_t* values = left.values + row * left.stride;
  for (std::size_t pair = 0; pair < matrix.pairs; ++pair, weights += 2 * matrix.columns) {
    repeat<kRows * kVectors>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
      const auto both = load<std::int32_t>(values + i / kVectors * left.stride + 2 * pair);
      sums[i] += pair_products(splat(both), load<Ints>(weights + i % kVectors * 2 * kLanes));
    });
  }
  repeat<kRows * kVectors>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
    finish(row + i / kVectors, column + i % kVectors * kLanes, sums[i]);
  });
}

// Calls finish(row, column, sums) for each vector of the product's first `columns`.
template <class Finish>
void multiply(const Operand left, const QuantizedMatrix& matrix, std::size_t columns,
              Finish finish) {
  constexpr std::size_t kRows = 4;
  const auto strip = [&]<std::size_t kVectors>(std::size_t column) NEARVOTE_INLINE_LAMBDA {
    std::size_t row = 0;
    for (; row + kRows <= left.rows; row += kRows) {
      multiply_tile<kRows, kVectors>(left, matrix, row, column, finish);
    }
    for (; row < left.rows; ++row) multiply_tile<1, kVectors>(left, matrix, row, column, finish);
  };
  std::size_t column = 0;
  for (; column + kLanes < columns; column += 2 * kLanes) strip.template operator()<2>(column);
  if (column < columns) strip.template operator()<1>(column);
}

void embed(const QuantizedNetwork& network, const QuantizedBlock block) {
  read_inputs(network, block);
  const Operand inputs{block.inputs, block.rows, network.input_stride()};
  const std::size_t width = network.to_units.columns;
  multiply(inputs, network.to_units, width,
           [=](std::size_t row, std::size_t unit, Ints sums) NEARVOTE_INLINE_LAMBDA {
             store(block.units + row * width + unit,
                   __builtin_convertvector(max(sums, Ints{}) >> kUnitShift, Shorts));
           });

  const std::size_t stride = round_up(block.axes, kLanes);
  const float* input_steps = network.from_inputs.steps.data();
  multiply(inputs, network.from_inputs, block.axes,
           [=](std::size_t row, std::size_t axis, Ints sums) NEARVOTE_INLINE_LAMBDA {
             store(block.coordinates + row * stride + axis,
                   to_floats(sums) * load(input_steps + axis));
           });
  const float* unit_steps = network.from_units.steps.data();
  multiply({block.units, block.rows, width}, network.from_units, block.axes,
           [=](std::size_t row, std::size_t axis, Ints sums) NEARVOTE_INLINE_LAMBDA {
             float* place = block.coordinates + row * stride + axis;
             store(place, load(place) + to_floats(sums) * load(unit_steps + axis));
           });

  // A row is copied in whole vectors where later rows of the block will overwrite the excess.
  for (std::size_t row = 0; row < block.rows; ++row) {
    const float* from = block.coordinates + row * stride;
    float* to = block.out + row * block.axes;
    if (row * block.axes + stride > block.rows * block.axes) {
      std::copy_n(from, block.axes, to);
      continue;
    }
    for (std::size_t axis = 0; axis < stride; axis += kLanes) store(to + axis, load(from + axis));
  }
}

}  // namespace

NEARVOTE_KERNEL_END

void nearvote::NEARVOTE_LEVEL::embed_block(const QuantizedNetwork& network,
                                           const QuantizedBlock& block) {
  embed(network, block);
}
