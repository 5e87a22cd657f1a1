#pragma once

#include "byte_products.hpp"
#include "refiner.hpp"

NEARVOTE_KERNEL_BEGIN

// The scan's filter for Euclidean distance. Byte dot products give a lower bound on each squared
// distance, and the few points that it cannot rule out are measured.
class ByteFilter {
 public:
  using Norm = Euclidean<>;
  using Points = ByteCodes;
  static constexpr KeySource kKeySource = KeySource::rows;

  ByteFilter(const PointSet& set, const Norm& /*norm*/, const ByteCodes& codes)
      : set_(&set),
        codes_(&codes),
        refiner_(set),
        centered_(room_for_centered(set.width())),
        keys_(kRunTiles * kMostQueries * kTileSize) {}

  void start(std::size_t member, const Demand& demand, Batch& batch) {
    make_room(batch.queries.size());
    Query& query = batch.queries[member];
    refiner_.start(shortlists_[member], query, demand.has_radius());
    // A sketch's key leaves out the angle between two rests, which for neighbours is about 80
    // degrees.
    constexpr float kLossPerSquaredRest = 1.7F;
    const float rest =
        set_->axes && set_->axes->is_sketch ? query.placed<float>()[set_->axes->count] : 0;
    terms_.sketch_slack[member] = kLossPerSquaredRest * rest * rest;
  }

  // The block `next` is fetched meanwhile.
  void scan(std::size_t block, std::size_t next, QueryMask active, Batch& batch) {
    for (std::size_t group = 0; group < kBatchSize / kLanes; ++group) {
      if (Batch::touches_group(active, group)) encode_group(block, group, batch);
    }
    const std::size_t begin = block * kTilesPerBlock;
    const std::size_t end = std::min(begin + kTilesPerBlock, codes_->tile_count());
    const MaskMembers members(active);
    tiles_scanned_ += members.size() * (end - begin);
    const bool fits_the_cache = codes_->memory_bytes() < kCacheBytes;
    to_fetch_ = fits_the_cache ? std::span<const std::byte>() : codes_->bytes_of_block(next);
    fetch_per_tile_ = round_up(
        to_fetch_.size() / (ceil_div(members.size(), kMostQueries) * (end - begin)), kCacheLine);
    for (const std::uint8_t* first = members.begin(); first != members.end();) {
      const auto left = members.end() - first;
      first += left >= 6   ? scan_for<6>(first, begin, end, batch)
               : left >= 4 ? scan_for<4>(first, begin, end, batch)
               : left >= 2 ? scan_for<2>(first, begin, end, batch)
                           : scan_for<1>(first, begin, end, batch);
    }
  }

  // Returns false if the query must go through the blocks again.
  bool finish(std::size_t member, Batch& batch) {
    return refiner_.finish(shortlists_[member], batch.queries[member], batch.selectors[member]);
  }

  double cycles() const {
    const auto columns = static_cast<double>(set_->width());
    const double per_column = kHasWideSums ? 0.6 : kLanes == 8 ? 0.7 : 1.75;
    return static_cast<double>(tiles_scanned_) * (10 + per_column * columns) +
           static_cast<double>(groups_encoded_) * (20 + 2 * columns) +
           static_cast<double>(refiner_.measured()) * (40 + columns / 2);
  }

 private:
  static constexpr std::size_t kTilesPerBlock = kBlockSize / kTileSize;
  static constexpr std::size_t kMostQueries = 6;  // whose sums fit the registers
  static constexpr std::size_t kRunTiles = 8;     // whose slots fit the bits of a word
  static constexpr std::size_t kCacheLine = 64;
  static constexpr std::size_t kCacheBytes = std::size_t{1} << 20;

  // What the bound needs to know of each query of the batch, relative to the block at hand.
  struct QueryTerms {
    std::array<float, kBatchSize> scale;
    std::array<float, kBatchSize> error;
    std::array<float, kBatchSize> squared_norm;
    std::array<float, kBatchSize> limit;  // the query's bound less its squared norm
    std::array<float, kBatchSize> sketch_slack;
  };

  void make_room(std::size_t queries) {
    if (queries <= shortlists_.size()) return;
    shortlists_.resize(queries);
    query_codes_.resize(round_up(queries, kLanes) * codes_->steps());
  }

  void encode_group(std::size_t block, std::size_t group, const Batch& batch) {
    ++groups_encoded_;
    std::int32_t* codes = &query_codes_[group * codes_->steps() * kLanes];
    const auto emit = [codes](std::size_t step, Ints packed, Ints /*sum*/) {
      store(codes + step * kLanes, kHasWideSums ? packed : packed | packed << 16);
    };
    const std::size_t start = group * batch.columns * kLanes;
    if (batch.precise.empty()) {
      subtract_center(&batch.placed[start], codes_->center(block), centered_.data());
    } else {
      subtract_center(&batch.precise[start], codes_->center(block), centered_.data());
    }
    const Rounding rounding = round_to_bytes(centered_, kQueryCodes, emit);
    const float allowance = rounding_allowance(batch.columns);
    const float error_growth = 1 + 8 * static_cast<float>(batch.columns + 32) * kRoundoff<float>;
    const ByteCodes::BlockLimits& limits = codes_->limits(block);
    constexpr float kLostSquares = 0x1p-124F;  // to underflow, over the most columns allowed
    const Floats norm = sqrt(rounding.squared_norm + kLostSquares) / rounding.scale;
    const Floats error = rounding.residual_norm * limits.code_norm + norm * limits.residual_norm;
    const Floats lowered = rounding.squared_norm * (1 - allowance);
    const std::size_t first = group * kLanes;
    store(&terms_.scale[first], rounding.scale * kProductUnit);
    store(&terms_.error[first], rounding.scale * error * error_growth);
    store(&terms_.squared_norm[first], lowered);
    store(&terms_.limit[first], load(&batch.bounds[first]) - lowered);
  }

  template <std::size_t kQueries>
  std::size_t scan_for(const std::uint8_t* members, std::size_t begin, std::size_t end,
                       Batch& batch) {
    for (std::size_t first = begin; first < end; first += kRunTiles) {
      const std::size_t last = std::min(first + kRunTiles, end);
      const std::uint64_t hits = codes_->steps() > kChunkSteps
                                     ? scan_tiles<kQueries, true>(members, first, last)
                                     : scan_tiles<kQueries, false>(members, first, last);
      take_hits(hits, members, first);
    }
    refine({members, kQueries}, begin / kTilesPerBlock, batch);
    return kQueries;
  }

  [[gnu::noinline]] void refine(std::span<const std::uint8_t> members, std::size_t block,
                                Batch& batch) {
    // A key lies about 2 * scale * error below the truth. With half as much again, points that tie
    // with the bound are left waiting.
    const float point_scale = codes_->limits(block).least_scale;
    for (const std::size_t member : members) {
      refiner_.update(shortlists_[member],
                      3 * point_scale * terms_.error[member] + terms_.sketch_slack[member],
                      batch.queries[member], batch.selectors[member]);
    }
  }

  // Writes each query's keys of each tile to their slot of `keys_`, and returns a bit for each slot
  // with a key within the limit. Which those are cannot be predicted, so no branch depends on it.
  // Not inlined: compilers keep the sums in registers only in a small function.
  template <std::size_t kQueries, bool kSeveralChunks>
  [[gnu::noinline]] std::uint64_t scan_tiles(const std::uint8_t* members, std::size_t begin,
                                             std::size_t end) {
    const std::size_t steps = codes_->steps();
    QueryCodes<kQueries> queries;
    std::array<float, kQueries> scales;
    std::array<float, kQueries> errors;
    std::array<float, kQueries> limits;
    for (std::size_t q = 0; q < kQueries; ++q) {
      queries[q] = &query_codes_[members[q] / kLanes * steps * kLanes + members[q] % kLanes];
      scales[q] = terms_.scale[members[q]];
      errors[q] = terms_.error[members[q]];
      limits[q] = terms_.limit[members[q]];
    }
    std::uint64_t hits = 0;
    for (std::size_t tile = begin; tile < end; ++tile) {
      const std::size_t first_slot = (tile - begin) * kMostQueries;
      float* slots = &keys_[first_slot * kTileSize];
      std::uint64_t hits_in_tile = 0;
      const std::size_t fetched = std::min(fetch_per_tile_, to_fetch_.size());
      for (std::size_t i = 0; i < fetched; i += kCacheLine) __builtin_prefetch(&to_fetch_[i], 0, 2);
      to_fetch_ = to_fetch_.subspan(fetched);
      const float* squared_norms = codes_->terms(tile);
      const float* factors = squared_norms + kTileSize;
      const auto keep = [&](std::size_t q, Tile<kTileVectors> keys) NEARVOTE_INLINE_LAMBDA {
        NEARVOTE_UNROLL
        for (std::size_t v = 0; v < kTileVectors; ++v) {
          const Floats greatest_product = multiply_add(keys[v], splat(scales[q]), splat(errors[q]));
          keys[v] = multiply_add(greatest_product, load(factors + v * kLanes),
                                 load(squared_norms + v * kLanes));
          store(slots + q * kTileSize + v * kLanes, keys[v]);
        }
        const bool is_hit = lanes_at_most(least_of(keys), splat(limits[q])) != 0;
        hits_in_tile |= std::uint64_t{is_hit} << q;
      };
      multiply_tile<kSeveralChunks>(codes_->codes(tile), steps, queries, keep);
      hits |= hits_in_tile << first_slot;
    }
    return hits;
  }

  [[gnu::noinline]] void take_hits(std::uint64_t hits, const std::uint8_t* members,
                                   std::size_t first_tile) {
    for (; hits != 0; hits &= hits - 1) {
      const auto slot = static_cast<std::uint32_t>(std::countr_zero(hits));
      const std::size_t member = members[slot % kMostQueries];
      Tile<kTileVectors> keys;
      repeat<kTileVectors>([&](std::size_t v) NEARVOTE_INLINE_LAMBDA {
        keys[v] = load(&keys_[slot * kTileSize + v * kLanes]);
      });
      KeyList& fresh = shortlists_[member].fresh;
      fresh.reserve(fresh.size() + kTileSize);
      fresh.append(keys, (first_tile + slot / kMostQueries) * kTileSize,
                   splat(terms_.limit[member]), splat(terms_.squared_norm[member]));
    }
  }

  const PointSet* set_;
  const ByteCodes* codes_;
  Refiner refiner_;
  Buffer<float> centered_;            // one group of queries
  Buffer<std::int32_t> query_codes_;  // [group][step][lane]
  QueryTerms terms_{};
  Buffer<float> keys_;  // [tile of the run][query][point], less the query's squared norm
  std::vector<Shortlist> shortlists_;    // by query of the batch
  std::span<const std::byte> to_fetch_;  // what is left of the next block
  std::size_t fetch_per_tile_ = 0;
  std::size_t tiles_scanned_ = 0;
  std::size_t groups_encoded_ = 0;
};

NEARVOTE_KERNEL_END
