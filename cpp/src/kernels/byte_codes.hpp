#pragma once

// Vectors rounded to bytes, relative to the centre of a block and each on a scale of its own, so
// that neither an offset nor an outlier costs the others precision. docs/exactness.md has the
// bound.

#include "batch.hpp"
#include "leaves.hpp"

NEARVOTE_KERNEL_BEGIN

// Dot products are summed in 16 bits, a chunk of columns at a time. The sums may wrap on the way,
// but by Cauchy-Schwarz the result fits: rounding adds at most 4 to a chunk's norm, and 181^2 <
// 2^15.
inline constexpr std::size_t kChunkPairs = 32;
inline constexpr float kChunkNorm = 176.9F;
inline constexpr float kPointCodeLimit = 127;
inline constexpr float kQueryCodeLimit = 63;
inline constexpr std::int32_t kQueryCodeOffset = 64;  // makes a query's codes unsigned

// A tile is two vectors of words. Word 2i of a vector is point i, and word 2i + 1 point kLanes + i.
inline constexpr std::size_t kTileVectors = 4;
inline constexpr std::size_t kTileSize = kTileVectors * kLanes;

// The share of the squared norms that covers all float32 rounding in the bound.
inline float rounding_allowance(std::size_t columns) {
  return static_cast<float>(columns + 32) * 0x1p-21F;
}

struct Rounding {
  Floats squared_norm;
  Floats scale;          // the size of one step of the codes
  Floats code_norm;      // in steps
  Floats residual_norm;  // in steps
};

// Rounds one vector per lane, given as [column][lane], and calls emit(pair, codes, next codes) for
// each pair of columns.
template <class Emit>
NEARVOTE_INLINE Rounding round_to_bytes(const float* vectors, const float* center,
                                        std::size_t columns, float code_limit, Emit emit) {
  const auto centered = [&](std::size_t j) {
    return j < columns ? load(vectors + j * kLanes) - splat(center[j]) : Floats{};
  };
  Floats squared_norm{};
  Floats greatest{};
  Floats greatest_chunk{};
  for (std::size_t begin = 0; begin < columns; begin += 2 * kChunkPairs) {
    Floats even{};
    Floats odd{};
    for (std::size_t j = begin; j < std::min(begin + 2 * kChunkPairs, columns); j += 2) {
      const Floats first = centered(j);
      const Floats second = centered(j + 1);
      even = multiply_add(first, first, even);
      odd = multiply_add(second, second, odd);
      greatest = max(greatest, max(abs(first), abs(second)));
    }
    squared_norm += even + odd;
    greatest_chunk = max(greatest_chunk, even + odd);
  }
  const Floats scale = max(
      max(greatest * (1 / code_limit), sqrt(greatest_chunk) * (1 / kChunkNorm)), splat(0x1p-55F));
  const Floats inverse = 1.0F / scale;
  Floats code_squares{};
  Floats residual_squares{};
  for (std::size_t j = 0; j < columns; j += 2) {
    const Floats first = centered(j) * inverse;
    const Floats second = centered(j + 1) * inverse;
    const Floats first_code = rounded(first);
    const Floats second_code = rounded(second);
    const Floats first_rest = first - first_code;
    const Floats second_rest = second - second_code;
    code_squares += multiply_add(first_code, first_code, second_code * second_code);
    residual_squares += multiply_add(first_rest, first_rest, second_rest * second_rest);
    emit(j / 2, truncated(first_code), truncated(second_code));
  }
  return {squared_norm, scale, sqrt(code_squares), sqrt(residual_squares)};
}

// The points' codes. For each chunk, a tile holds a row with the start of each point's sum, which
// cancels the queries' offset, and then a row per pair of columns.
class ByteCodes {
 public:
  struct BlockLimits {
    float code_norm;
    float residual_norm;
    float least_scale;  // of a typical vector of points
  };

  ByteCodes(const PointSet& set, const Execution& execution)
      : columns_(set.points.columns()),
        pairs_(ceil_div(columns_, 2)),
        tile_words_((pairs_ + ceil_div(pairs_, kChunkPairs)) * kTileSize),
        tile_count_(ceil_div(set.points.rows(), kTileSize)),
        codes_(tile_count_ * tile_words_),
        terms_(tile_count_ * 2 * kTileSize),
        limits_(ceil_div(set.points.rows(), kBlockSize)),
        centers_(limits_.size() * columns_) {
    const auto encode = [&](std::size_t begin, std::size_t end) {
      Buffer<float> scratch(columns_ * kTileSize);
      for (std::size_t block = begin; block < end; ++block) {
        find_center(set, block, scratch);
        encode_block(set, block, scratch);
      }
    };
    parallel_ranges(limits_.size(), kBlockSize * columns_, execution, encode);
  }

  std::size_t pairs() const { return pairs_; }
  std::size_t tile_count() const { return tile_count_; }
  const std::uint16_t* codes(std::size_t tile) const { return &codes_[tile * tile_words_]; }
  // A row of lowered squared norms, infinite for padding, then a row of -2 * scale.
  const float* terms(std::size_t tile) const { return &terms_[tile * 2 * kTileSize]; }
  const float* center(std::size_t block) const { return &centers_[block * columns_]; }
  const BlockLimits& limits(std::size_t block) const { return limits_[block]; }
  std::size_t memory_bytes() const { return bytes_of(codes_, terms_, limits_, centers_); }

 private:
  // The mean of a sample, taken again without the points that lie far from it.
  void find_center(const PointSet& set, std::size_t block, Buffer<float>& scratch) {
    constexpr std::size_t kSample = 64;
    const std::size_t size = std::min(kBlockSize, set.points.rows() - block * kBlockSize);
    const std::size_t count = std::min(kSample, size);
    scratch.resize(std::max(scratch.size(), count * columns_));
    for (std::size_t i = 0; i < count; ++i) {
      place_point<1>(set, block * kBlockSize + i * size / count, &scratch[i * columns_]);
    }
    float* center = &centers_[block * columns_];
    std::array<float, kSample> squares{};
    float cut = 0;
    for (int rounds_left = 2;; --rounds_left) {
      std::fill_n(center, columns_, 0.0F);
      float kept = 0;
      for (std::size_t i = 0; i < count; ++i) {
        if (squares[i] > cut) continue;
        ++kept;
        for (std::size_t j = 0; j < columns_; ++j) center[j] += scratch[i * columns_ + j];
      }
      for (std::size_t j = 0; j < columns_; ++j) center[j] /= kept;
      if (rounds_left == 0) return;
      squares.fill(0);
      for (std::size_t j = 0; j < columns_; ++j) {
        for (std::size_t i = 0; i < count; ++i) {
          const float gap = scratch[i * columns_ + j] - center[j];
          squares[i] += gap * gap;
        }
      }
      auto sorted = squares;
      std::nth_element(sorted.data(), sorted.data() + count / 2, sorted.data() + count);
      cut = 3 * sorted[count / 2];
    }
  }

  void encode_block(const PointSet& set, std::size_t block, Buffer<float>& scratch) {
    const std::size_t rows = set.points.rows();
    const std::size_t end = std::min((block + 1) * kBlockSize, tile_count_ * kTileSize);
    Floats code_norm{};
    Floats residual_norm{};
    float least_scale = kInfinity;
    for (std::size_t first = block * kBlockSize; first < end; first += kLanes) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        place_point<kLanes>(set, std::min(first + lane, rows - 1), &scratch[lane]);
      }
      const Rounding rounding = encode_vector(scratch.data(), center(block), first);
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

  // Encodes the kLanes points from `first` on: the low or the high words of one vector per row.
  Rounding encode_vector(const float* placed, const float* center, std::size_t first) {
    const std::size_t vector = first % kTileSize / kLanes;
    std::uint16_t* column = &codes_[first / kTileSize * tile_words_ + vector / 2 * 2 * kLanes];
    const auto write_row = [&](std::size_t row, Ints words) {
      std::uint16_t* place = column + row * kTileSize;
      store(place, vector % 2 == 0 ? words & 0xFFFF : load<Ints>(place) | words << 16);
    };
    Ints code_sum{};
    const auto emit = [&](std::size_t pair, Ints even, Ints odd) {
      const std::size_t chunk = pair / kChunkPairs;
      write_row(pair + chunk + 1, (even & 0xFF) | (odd & 0xFF) << 8);
      code_sum += even + odd;
      if ((pair + 1) % kChunkPairs != 0 && pair + 1 != pairs_) return;
      write_row(chunk * (kChunkPairs + 1), -kQueryCodeOffset * code_sum);
      code_sum = Ints{};
    };
    return round_to_bytes(placed, center, columns_, kPointCodeLimit, emit);
  }

  std::size_t columns_;
  std::size_t pairs_;
  std::size_t tile_words_;
  std::size_t tile_count_;
  Buffer<std::uint16_t> codes_;
  Buffer<float> terms_;
  Buffer<BlockLimits> limits_;
  Buffer<float> centers_;
};

NEARVOTE_KERNEL_END
