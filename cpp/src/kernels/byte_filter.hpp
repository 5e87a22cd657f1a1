#pragma once

#include "byte_codes.hpp"
#include "exact.hpp"

NEARVOTE_KERNEL_BEGIN

// The scan's filter for Euclidean distance. Byte dot products give a lower bound on each squared
// distance, and the few points that it cannot rule out are measured in float64.
class ByteFilter {
 public:
  using Norm = Euclidean<>;
  using Points = ByteCodes;
  static constexpr std::size_t kBurst = kBlockSize;

  ByteFilter(const PointSet& set, const Norm& /*norm*/, const ByteCodes& codes)
      : set_(&set), codes_(&codes), exact_(set) {}

  void scan(std::size_t block, QueryMask active, Batch& batch) {
    constexpr std::size_t kTilesPerBlock = kBlockSize / kTileSize;
    make_room(batch.queries.size());
    for (std::size_t group = 0; group < kBatchSize / kLanes; ++group) {
      if (Batch::touches_group(active, group)) encode_group(block, group, batch);
    }
    const MaskMembers members(active);
    const std::size_t begin = block * kTilesPerBlock;
    const std::size_t end = std::min(begin + kTilesPerBlock, codes_->tile_count());
    with_survivors_ = 0;
    const std::uint8_t* member = members.begin();
    for (; members.end() - member >= 4; member += 4) scan_tiles<4>(begin, end, member);
    if (members.end() - member >= 2) scan_tiles<2>(begin, end, std::exchange(member, member + 2));
    if (member != members.end()) scan_tiles<1>(begin, end, member);
    tiles_scanned_ += members.size() * (end - begin);

    for (const std::size_t survivor : MaskMembers(with_survivors_)) settle(survivor, batch);
  }

  double cost() const {
    const auto columns = static_cast<double>(set_->points.columns());
    const double per_pair = kLanes > 4 ? 1.2 : 3.5;
    return static_cast<double>(tiles_scanned_) * (10 + per_pair * columns / 2) +
           static_cast<double>(groups_encoded_) * (20 + 2 * columns) +
           static_cast<double>(measured_) * (40 + columns);
  }

 private:
  // Word sums are read as the high halves of 32-bit lanes.
  static constexpr float kPerWordUnit = 0x1p-16F;

  void make_room(std::size_t queries) {
    if (queries <= survivors_.size()) return;
    survivors_.resize(queries);
    for (KeyList& list : survivors_) list.reserve(kBlockSize);
    query_codes_.resize(round_up(queries, kLanes) * codes_->pairs());
  }

  // A query's pair of codes is stored twice over, so that a plain 32-bit broadcast fills a vector.
  void encode_group(std::size_t block, std::size_t group, const Batch& batch) {
    ++groups_encoded_;
    std::int32_t* codes = &query_codes_[group * codes_->pairs() * kLanes];
    const auto emit = [&](std::size_t pair, Ints even, Ints odd) {
      const Ints word = (even + kQueryCodeOffset) | (odd + kQueryCodeOffset) << 8;
      store(codes + pair * kLanes, word | word << 16);
    };
    const Rounding rounding = round_to_bytes(batch.group(group), codes_->center(block),
                                             batch.columns, kQueryCodeLimit, emit);
    const float allowance = rounding_allowance(batch.columns);
    const ByteCodes::BlockLimits& limits = codes_->limits(block);
    const Floats norm = rounding.code_norm + rounding.residual_norm;
    const Floats slack = rounding.residual_norm * limits.code_norm + norm * limits.residual_norm;
    const Floats lowered = rounding.squared_norm * (1 - allowance);
    const std::size_t first = group * kLanes;
    store(&scales_[first], rounding.scale * kPerWordUnit);
    store(&slacks_[first], rounding.scale * slack * (1 + allowance));
    store(&squared_norms_[first], lowered);
    store(&limits_[first], load(&batch.bounds[first]) - lowered);
  }

  template <std::size_t kQueries>
  [[gnu::noinline]] void scan_tiles(std::size_t begin, std::size_t end,
                                    const std::uint8_t* members) {
    const std::size_t pairs = codes_->pairs();
    std::array<const std::int32_t*, kQueries> queries;
    for (std::size_t q = 0; q < kQueries; ++q) {
      queries[q] = &query_codes_[members[q] / kLanes * pairs * kLanes + members[q] % kLanes];
    }
    if (pairs <= kChunkPairs) {
      for (std::size_t tile = begin; tile < end; ++tile) {
        const auto sums = sum_chunk(codes_->codes(tile), queries, 0, pairs);
        NEARVOTE_UNROLL
        for (std::size_t q = 0; q < kQueries; ++q)
          keep_survivors(tile, members[q], widened(sums[q]));
      }
      return;
    }
    for (std::size_t tile = begin; tile < end; ++tile) {
      const std::uint16_t* row = codes_->codes(tile);
      std::array<Tile<kTileVectors>, kQueries> dots{};
      for (std::size_t pair = 0; pair < pairs; pair += kChunkPairs) {
        const auto sums = sum_chunk(row, queries, pair, std::min(pair + kChunkPairs, pairs));
        row += (kChunkPairs + 1) * kTileSize;
        NEARVOTE_UNROLL
        for (std::size_t q = 0; q < kQueries; ++q) dots[q] = added(dots[q], widened(sums[q]));
      }
      NEARVOTE_UNROLL
      for (std::size_t q = 0; q < kQueries; ++q) keep_survivors(tile, members[q], dots[q]);
    }
  }

  using WordTile = std::array<Words, 2>;

  template <std::size_t kQueries>
  NEARVOTE_INLINE static std::array<WordTile, kQueries> sum_chunk(
      const std::uint16_t* row, const std::array<const std::int32_t*, kQueries>& queries,
      std::size_t begin, std::size_t end) {
    std::array<WordTile, kQueries> sums;
    NEARVOTE_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) {
      sums[q] = {load<Words>(row), load<Words>(row + 2 * kLanes)};
    }
    for (std::size_t pair = begin; pair < end; ++pair) {
      row += kTileSize;
      const auto first = load<Words>(row);
      const auto second = load<Words>(row + 2 * kLanes);
      NEARVOTE_UNROLL
      for (std::size_t q = 0; q < kQueries; ++q) {
        const auto query = bits_as<Words>(splat(queries[q][pair * kLanes]));
        sums[q][0] += dot_byte_pairs(query, first);
        sums[q][1] += dot_byte_pairs(query, second);
      }
    }
    return sums;
  }

  // A high word is read with the low one still below it, which only raises the dot product a
  // little.
  NEARVOTE_INLINE static Tile<kTileVectors> widened(const WordTile& sums) {
    const auto first = bits_as<Ints>(sums[0]);
    const auto second = bits_as<Ints>(sums[1]);
    return {to_floats(first << 16), to_floats(first), to_floats(second << 16), to_floats(second)};
  }

  NEARVOTE_INLINE static Tile<kTileVectors> added(const Tile<kTileVectors>& a,
                                                  const Tile<kTileVectors>& b) {
    return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]};
  }

  // A survivor's key is its lower bound less the query's squared norm.
  NEARVOTE_INLINE void keep_survivors(std::size_t tile, std::size_t member,
                                      const Tile<kTileVectors>& dots) {
    const float* terms = codes_->terms(tile);
    const Floats scale = splat(scales_[member]);
    const Floats slack = splat(slacks_[member]);
    const Floats limit = splat(limits_[member]);
    Tile<kTileVectors> keys;
    NEARVOTE_UNROLL
    for (std::size_t v = 0; v < kTileVectors; ++v) {
      keys[v] = multiply_add(multiply_add(dots[v], scale, slack),
                             load(terms + kTileSize + v * kLanes), load(terms + v * kLanes));
    }
    if (any_at_most(keys, limit)) [[unlikely]] {
      survivors_[member].append(keys, tile * kTileSize, limit);
      with_survivors_ |= QueryMask{1} << member;
    }
  }

  // Where many survive, the most promising are measured first, and their bound removes the rest.
  void settle(std::size_t member, Batch& batch) {
    KeyList& survivors = survivors_[member];
    Selector& selector = batch.selectors[member];
    if (survivors.size() > selector.count() + selector.count() / 2 + kLanes) {
      const float cut = survivors.loose_kth(selector.count());
      promising_.clear();
      for (std::size_t i = 0; i < survivors.size(); ++i) {
        if (survivors.keys()[i] > cut) continue;
        promising_.push_back(survivors.points()[i]);
        survivors.keys()[i] = kInfinity;
      }
      measure(promising_, batch.queries[member], selector);
      survivors.keep_at_most(selector.bound() - squared_norms_[member]);
    }
    measure({survivors.points(), survivors.size()}, batch.queries[member], selector);
    survivors.truncate(0);
  }

  void measure(std::span<const std::uint32_t> points, const Query& query, Selector& selector) {
    measured_ += points.size();
    exact_.measure(query.values(), points, distances_.data());
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double distance = std::min(distances_[i] * set_->frame.unit, Frame::kEdge);
      selector.candidates().append(static_cast<float>(distance * distance), points[i],
                                   selector.bound());
    }
    selector.settle();
  }

  const PointSet* set_;
  const ByteCodes* codes_;
  ExactDistance exact_;

  // By query of the batch, for the block at hand.
  Buffer<std::int32_t> query_codes_;  // [group][pair][lane]
  std::array<float, kBatchSize> scales_{};
  std::array<float, kBatchSize> slacks_{};
  std::array<float, kBatchSize> squared_norms_{};
  std::array<float, kBatchSize> limits_{};
  std::vector<KeyList> survivors_;
  QueryMask with_survivors_ = 0;

  std::vector<std::uint32_t> promising_;
  std::array<double, kBlockSize> distances_{};
  std::size_t tiles_scanned_ = 0;
  std::size_t groups_encoded_ = 0;
  std::size_t measured_ = 0;
};

NEARVOTE_KERNEL_END
