#pragma once

// Vectors rounded to bytes, relative to the centre of a block and each on a scale of its own, so
// that neither an offset nor an outlier costs the others precision. docs/exactness.md has the
// bound.

#include "batch.hpp"
#include "leaves.hpp"

NEARVOTE_KERNEL_BEGIN

// One instruction multiplies a "step" of kSumBytes columns, and a sum runs over a chunk of columns.
// It may wrap on the way, but by Cauchy-Schwarz its result fits. In 16 bits, rounding adds at most
// 4 to a chunk's norm and 181^2 < 2^15; in 32 bits, the limit on each code is enough.
inline constexpr bool kHasWideSums = kSumBytes == 4;
inline constexpr std::size_t kChunkColumns = kHasWideSums ? 1 << 16 : 64;
inline constexpr std::size_t kChunkSteps = kChunkColumns / kSumBytes;
inline constexpr float kChunkNorm = 176.9F;  // for 16-bit sums

struct CodeRange {
  float limit;
  std::int32_t offset;
};
inline constexpr CodeRange kPointCodes{127, 0};
// The offset makes a query's codes unsigned, where they must be.
inline constexpr CodeRange kQueryCodes = kBothBytesAreSigned ? kPointCodes
                                         : kHasWideSums      ? CodeRange{127, 128}
                                                             : CodeRange{63, 64};

// A row of a tile holds one Sum per point. With 16-bit sums, each 32-bit lane holds a point in its
// low half and the point kLanes further on in its high half.
inline constexpr std::size_t kTileVectors = 4;
inline constexpr std::size_t kTileSize = kTileVectors * kLanes;

// A squared norm is added up in runs of this many columns, which keeps its rounding error small.
inline constexpr std::size_t kNormRun = 64;
static_assert(kHasWideSums || kNormRun == kChunkColumns);

// The share of the squared norms that covers all float32 rounding in the bound.
inline float rounding_allowance(std::size_t columns) {
  return (static_cast<float>(columns) / 16 + 128) * 0x1p-24F;
}

struct Rounding {
  Floats squared_norm;
  Floats scale;          // the size of one step of the codes
  Floats code_norm;      // in steps
  Floats residual_norm;  // in steps
};

// Here and below there is one vector per lane, laid out [column][lane]. Centred vectors are padded
// with zeros to whole steps.
inline Buffer<float> room_for_centered(std::size_t columns) {
  return Buffer<float>(round_up(columns, kSumBytes) * kLanes, 0.0F);  // NOLINT(*-braced-init-list)
}

template <class Coordinate>
NEARVOTE_INLINE void subtract_center(const Coordinate* vectors, std::span<const double> center,
                                     float* centered) {
  for (std::size_t j = 0; j < center.size(); ++j) {
    store(centered + j * kLanes,
          differences(vectors + j * kLanes, static_cast<Coordinate>(center[j])));
  }
}

// Calls emit(step, the step's codes packed into bytes, their sum) for each step.
template <class Emit>
NEARVOTE_INLINE Rounding round_to_bytes(std::span<const float> vectors, CodeRange range,
                                        Emit emit) {
  const std::size_t columns = vectors.size() / kLanes;
  const auto centered = [&](std::size_t j) { return load(&vectors[j * kLanes]); };
  Floats squared_norm{};
  Floats greatest{};
  Floats greatest_run{};
  for (std::size_t begin = 0; begin < columns; begin += kNormRun) {
    Floats even{};
    Floats odd{};
    for (std::size_t j = begin; j < std::min(begin + kNormRun, columns); j += 2) {
      const Floats first = centered(j);
      const Floats second = centered(j + 1);
      even = multiply_add(first, first, even);
      odd = multiply_add(second, second, odd);
      greatest = max(greatest, max(abs(first), abs(second)));
    }
    squared_norm += even + odd;
    greatest_run = max(greatest_run, even + odd);
  }
  Floats scale = max(greatest * (1 / range.limit), splat(0x1p-55F));
  if (!kHasWideSums) scale = max(scale, sqrt(greatest_run) * (1 / kChunkNorm));
  const Floats inverse = 1.0F / scale;
  // Adding this rounds a value, and leaves its code with the offset in the lowest byte.
  const float shift = 0x1.8p23F + static_cast<float>(range.offset);
  Floats code_squares{};
  Floats residual_squares{};
  for (std::size_t j = 0; j < columns; j += kSumBytes) {
    Ints packed{};
    Floats sum{};
    Floats step_codes{};
    Floats step_residuals{};
    NEARVOTE_UNROLL
    for (std::size_t i = 0; i < kSumBytes; ++i) {
      const Floats value = centered(j + i) * inverse;
      const Floats shifted = value + shift;
      const Floats code = shifted - shift;
      step_codes = multiply_add(code, code, step_codes);
      step_residuals = multiply_add(value - code, value - code, step_residuals);
      packed |= (bits_as<Ints>(shifted) & 0xFF) << (8 * i);
      sum += code;
    }
    code_squares += step_codes;
    residual_squares += step_residuals;
    emit(j / kSumBytes, packed, truncated(sum));
  }
  return {squared_norm, scale, sqrt(code_squares), sqrt(residual_squares)};
}

// The points' codes. For each chunk, a tile holds a row with the start of each point's sum, which
// cancels the queries' offset, and then a row per step.
class ByteCodes {
 public:
  struct BlockLimits {
    float code_norm;
    float residual_norm;
    float least_scale;  // of a typical vector of points
  };

  ByteCodes(const PointSet& set, const Execution& execution)
      : columns_(set.width()),
        steps_(ceil_div(columns_, kSumBytes)),
        tile_sums_((steps_ + ceil_div(steps_, kChunkSteps)) * kTileSize),
        tile_count_(ceil_div(set.placed_count, kTileSize)),
        codes_(tile_count_ * tile_sums_),
        terms_(tile_count_ * 2 * kTileSize),
        limits_(ceil_div(set.placed_count, kBlockSize)),
        centers_(limits_.size() * columns_) {
    const auto encode = [&](std::size_t begin, std::size_t end) {
      Buffer<double> placed(columns_ * kCenterSample);
      Buffer<float> centered = room_for_centered(columns_);
      for (std::size_t block = begin; block < end; ++block) {
        find_center(set, block, placed.data());
        encode_block(set, block, placed.data(), centered);
      }
    };
    parallel_ranges(limits_.size(), kBlockSize * columns_, execution, encode);
  }

  std::size_t steps() const { return steps_; }
  std::size_t tile_count() const { return tile_count_; }
  const Sum* codes(std::size_t tile) const { return &codes_[tile * tile_sums_]; }
  // A row of lowered squared norms, infinite for padding, then a row of -2 * scale.
  const float* terms(std::size_t tile) const { return &terms_[tile * 2 * kTileSize]; }
  std::span<const double> center(std::size_t block) const {
    return {&centers_[block * columns_], columns_};
  }
  std::span<const std::byte> bytes_of_block(std::size_t block) const {
    const std::size_t first = block * kBlockSize / kTileSize;
    const std::size_t tiles = std::min(kBlockSize / kTileSize, tile_count_ - first);
    return std::as_bytes(std::span(codes(first), tiles * tile_sums_));
  }
  const BlockLimits& limits(std::size_t block) const { return limits_[block]; }
  std::size_t memory_bytes() const { return bytes_of(codes_, terms_, limits_, centers_); }

 private:
  static constexpr std::size_t kCenterSample = 32;

  // The mean of a sample, taken again without the points that lie far from it.
  void find_center(const PointSet& set, std::size_t block, double* sample) {
    const std::size_t size = std::min(kBlockSize, set.placed_count - block * kBlockSize);
    PointReader reader(set);
    const std::size_t count = std::min(kCenterSample, size);
    for (std::size_t i = 0; i < count; ++i) {
      reader.read<1>(block * kBlockSize + i * size / count, &sample[i * columns_]);
    }
    const std::span center(&centers_[block * columns_], columns_);
    std::array<double, kCenterSample> squares{};
    double cut = 0;
    for (int rounds_left = 2;; --rounds_left) {
      std::ranges::fill(center, 0.0);
      double kept = 0;
      for (std::size_t i = 0; i < count; ++i) {
        if (squares[i] > cut) continue;
        ++kept;
        for (std::size_t j = 0; j < columns_; ++j) center[j] += sample[i * columns_ + j];
      }
      for (double& value : center) value /= kept;
      if (rounds_left == 0) break;
      squares.fill(0);
      for (std::size_t j = 0; j < columns_; ++j) {
        for (std::size_t i = 0; i < count; ++i) {
          const double gap = sample[i * columns_ + j] - center[j];
          squares[i] += gap * gap;
        }
      }
      auto sorted = squares;
      std::nth_element(sorted.data(), sorted.data() + count / 2, sorted.data() + count);
      cut = 3 * sorted[count / 2];
    }
    if (set.outgrows_float32) return;
    // Queries will subtract it in float32, and must use the very same centre as the points.
    for (double& value : center) value = static_cast<float>(value);
  }

  void encode_block(const PointSet& set, std::size_t block, double* placed,
                    std::span<float> centered) {
    const std::size_t rows = set.placed_count;
    const std::size_t end = std::min((block + 1) * kBlockSize, tile_count_ * kTileSize);
    PointReader reader(set);
    Floats code_norm{};
    Floats residual_norm{};
    float least_scale = kInfinity;
    for (std::size_t first = block * kBlockSize; first < end; first += kLanes) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        reader.read<kLanes>(std::min(first + lane, rows - 1), placed + lane);
      }
      subtract_center(placed, center(block), centered.data());
      const Rounding rounding = encode_vector(centered, first);
      code_norm = max(code_norm, rounding.code_norm);
      residual_norm = max(residual_norm, rounding.residual_norm);
      least_scale = std::min(least_scale, fold<Fold::sum>(rounding.scale)[0] / kLanes);

      const auto left = static_cast<std::int32_t>(std::min(rows - std::min(first, rows), kLanes));
      const Floats lowered = rounding.squared_norm * (1 - rounding_allowance(columns_));
      float* terms = &terms_[first / kTileSize * 2 * kTileSize + first % kTileSize];
      store(terms, lane_numbers() < left ? lowered : splat(kInfinity));
      store(terms + kTileSize, -2.0F * rounding.scale);
    }
    limits_[block] = {fold<Fold::greatest>(code_norm)[0], fold<Fold::greatest>(residual_norm)[0],
                      least_scale};
  }

  // Encodes the kLanes points from `first` on.
  Rounding encode_vector(std::span<const float> centered, std::size_t first) {
    const bool is_high_half = !kHasWideSums && first / kLanes % 2 == 1;
    Sum* column =
        &codes_[first / kTileSize * tile_sums_ + first % kTileSize - (is_high_half ? kLanes : 0)];
    const auto write_row = [&](std::size_t row, Ints values) {
      Sum* place = column + row * kTileSize;
      store(place, is_high_half ? (load<Ints>(place) & 0xFFFF) | values << 16 : values);
    };
    Ints code_sum{};
    const auto emit = [&](std::size_t step, Ints packed, Ints sum) {
      const std::size_t chunk = step / kChunkSteps;
      write_row(step + chunk + 1, packed);
      code_sum += sum;
      if ((step + 1) % kChunkSteps != 0 && step + 1 != steps_) return;
      write_row(chunk * (kChunkSteps + 1), -kQueryCodes.offset * code_sum);
      code_sum = Ints{};
    };
    return round_to_bytes(centered, kPointCodes, emit);
  }

  std::size_t columns_;
  std::size_t steps_;
  std::size_t tile_sums_;
  std::size_t tile_count_;
  Buffer<Sum> codes_;
  Buffer<float> terms_;
  Buffer<BlockLimits> limits_;
  Buffer<double> centers_;
};

NEARVOTE_KERNEL_END
