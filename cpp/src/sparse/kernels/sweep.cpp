#include "sparse/sweep.hpp"

#include "search/kernels/simd.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

// A sweeper runs one sweep, a block of points at a time.
template <SparseMetric kMetric>
class Sweeper {
 public:
  using Key = SparseKey<kMetric>;

  static void run(Sweep<Key>& sweep, CandidatePool& pool, Worker& worker) {
    Sweeper sweeper(sweep, pool);
    const bool is_thin =
        kIsCosine && sweep.full.empty() && sweep.listed_cells * kThinOneIn < sweep.point_count;
    if (is_thin) std::ranges::fill(sweep.sums, 0);
    for (std::size_t first = 0; first < sweep.point_count; first += kBlock) {
      if (first / kBlock % kBlocksPerCheckpoint == kBlocksPerCheckpoint - 1) worker.checkpoint();
      const std::size_t size = std::min(kBlock, sweep.point_count - first);
      if (is_thin) {
        sweeper.add_lists<false>(first, size);
        sweeper.offer_listed(first, size);
      } else {
        sweeper.start_with_full_columns(first, size);
        sweeper.add_lists<true>(first, size);
        if (first == 0) sweeper.bound_by_stripes(size);
        sweeper.offer_all(first, size);
      }
    }
  }

 private:
  static constexpr bool kIsCosine = kMetric == SparseMetric::cosine;
  using Keys = std::conditional_t<kIsCosine, Floats, Doubles>;
  static constexpr std::size_t kWidth = sizeof(Keys) / sizeof(Key);
  static constexpr std::size_t kVectors = 4;
  static constexpr std::size_t kStep = kVectors * kWidth;
  static constexpr std::size_t kBlock = kSweepBlockBytes / sizeof(Key);
  static constexpr std::size_t kBlocksPerCheckpoint = 16;
  // With fewer cells than one for this many points, reading the lists again beats reading all sums.
  static constexpr std::size_t kThinOneIn = 64;
  static constexpr std::size_t kMostStripes = 512;

  Sweeper(Sweep<Key>& sweep, CandidatePool& pool) : sweep_(&sweep), pool_(&pool) {
    sweep.sums.resize(std::min(kBlock, round_up(sweep.point_count, kSweepTile)));
    sums_ = sweep.sums.data();
  }

  template <class Value>
  NEARVOTE_INLINE static Value magnitude(Value value) {
    return value < 0 ? -value : value;
  }
  NEARVOTE_INLINE static Keys lesser(Keys a, Keys b) { return a < b ? a : b; }

  template <class Value>
  NEARVOTE_INLINE static Value term(Key query, Value value) {
    if constexpr (kMetric == SparseMetric::manhattan) {
      return magnitude(query - value) - magnitude(query) - magnitude(value);
    } else {
      return (kIsCosine ? -query : -2 * query) * value;
    }
  }

  void start_with_full_columns(std::size_t first, std::size_t size)
    requires kIsCosine
  {
    constexpr std::size_t kPointsAhead = 4 * kSweepTile;
    const std::size_t last_tile = round_up(sweep_->point_count, kSweepTile) - kSweepTile;
    constexpr std::size_t kWordVectors = kSweepTile / 2 / kLanes;
    // Each half of a word is read as its high half.
    constexpr auto kFactor = static_cast<float>(-kFullValueStep * 0x1p-16);
    const std::span<const typename Sweep<Key>::FullColumn> columns = sweep_->full;
    Key* sums = sums_;
    for (std::size_t i = 0; i < size; i += kSweepTile) {
      Tile<2 * kWordVectors> tile{};
      for (const auto& column : columns) {
        // The CPU's own prefetcher cannot follow so many columns at once.
        __builtin_prefetch(column.values + std::min(first + i + kPointsAhead, last_tile));
        __builtin_prefetch(column.values + std::min(first + i + kPointsAhead, last_tile) +
                           kSweepTile / 2);
        const Floats factor = splat(column.query_value * kFactor);
        repeat<kWordVectors>([&](std::size_t v) NEARVOTE_INLINE_LAMBDA {
          const auto words = load<Ints>(column.values + first + i + 2 * v * kLanes);
          Floats& high = tile[kWordVectors + v];
          tile[v] = multiply_add(to_floats(words << 16), factor, tile[v]);
          high = multiply_add(to_floats(words & ~0xFFFF), factor, high);
        });
      }
      repeat<tile.size()>([&](std::size_t v)
                              NEARVOTE_INLINE_LAMBDA { store(sums + i + v * kLanes, tile[v]); });
    }
  }

  void start_with_full_columns(std::size_t first, std::size_t size)
    requires(!kIsCosine)
  {
    const std::span<const typename Sweep<Key>::FullColumn> columns = sweep_->full;
    const Key* norms = sweep_->point_norms;
    Key* sums = sums_;
    for (std::size_t i = 0; i < size; i += kStep) {
      std::array<Keys, kVectors> tile{};
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v)
        tile[v] = load<Keys>(norms + first + i + v * kWidth);
      for (const auto& column : columns) {
        NEARVOTE_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v) {
          tile[v] += term(column.query_value, load<Keys>(column.values + first + i + v * kWidth));
        }
      }
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) store(sums + i + v * kWidth, tile[v]);
    }
  }

  template <bool kMovesOn>
  void add_lists(std::size_t first, std::size_t size) {
    Key* sums = sums_;
    for (auto& column : sweep_->listed) {
      const auto [query, values, points] = column;
      std::size_t i = 0;
      for (; points[i] - first < size; ++i) sums[points[i] - first] += term(query, values[i]);
      if (kMovesOn) column = {query, values + i, points + i};
    }
  }

  // Leaves the sums at 0, so a point that is in several lists is offered once.
  void offer_listed(std::size_t first, std::size_t size) {
    for (auto& column : sweep_->listed) {
      for (; *column.points - first < size; ++column.points, ++column.values) {
        const Key key = std::exchange(sums_[*column.points - first], 0);
        if (key < 0) pool_->offer(key, *column.points);
      }
    }
  }

  // Deals the points into stripes. The k-th least of the stripes' least keys is a bound close to
  // the k-th key, and spares the pool most of its work.
  void bound_by_stripes(std::size_t size) {
    const std::size_t wanted = pool_->wanted();
    const std::size_t stripes = std::min(round_up(4 * wanted, kWidth), kMostStripes);
    if (wanted == 0 || stripes < 2 * wanted || stripes > size) return;
    std::array<Key, kMostStripes> least;
    std::copy_n(sums_, stripes, least.data());
    for (std::size_t i = stripes; i + stripes <= size; i += stripes) {
      for (std::size_t j = 0; j < stripes; j += kWidth) {
        store(&least[j], lesser(load<Keys>(&least[j]), load<Keys>(sums_ + i + j)));
      }
    }
    pool_->settle_for(loose_kth({least.data(), stripes}, wanted) + sweep_->query_norm);
  }

  // A value with at least `wanted` keys at or below it, by a bisection without branches.
  static Key loose_kth(std::span<const Key> keys, std::size_t wanted) {
    constexpr int kSteps = 10;
    Key low = keys[0];
    Key high = keys[0];
    for (const Key key : keys) {
      low = std::min(low, key);
      high = std::max(high, key);
    }
    for (int step = 0; step < kSteps; ++step) {
      const Key middle = (low + high) / 2;
      std::uint32_t within = 0;
      for (const Key key : keys) within += key <= middle ? 1 : 0;
      (within >= wanted ? high : low) = middle;
    }
    return high;
  }

  // The greatest sum that the pool can want.
  NEARVOTE_INLINE Keys limit() const {
    const auto limit = static_cast<Key>(
        std::min<double>(pool_->bound() - sweep_->query_norm, kIsCosine ? -0x1p-126 : HUGE_VAL));
    return limit - Keys{};
  }

  // The first bit of each key that is within the limit. A double has two lanes.
  NEARVOTE_INLINE static LaneMask keys_within(Keys keys, Keys limit) {
    if constexpr (kIsCosine) {
      return lanes_at_most(keys, limit);
    } else {
      return lanes_at_most(bits_as<Floats>(keys > limit), Floats{}) & 0x5555U;
    }
  }

  void offer_all(std::size_t first, std::size_t size) {
    const Key* sums = sums_;
    Keys within = limit();
    for (std::size_t i = 0; i < size; i += kStep) {
      const auto vector = [&](std::size_t v)
                              NEARVOTE_INLINE_LAMBDA { return load<Keys>(sums + i + v * kWidth); };
      const Keys least = lesser(lesser(vector(0), vector(1)), lesser(vector(2), vector(3)));
      if (keys_within(least, within) == 0) continue;
      std::uint64_t lanes = 0;
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) {
        lanes |= std::uint64_t{keys_within(vector(v), within)} << (v * kLanes);
      }
      for (; lanes != 0; lanes &= lanes - 1) {
        const std::size_t place =
            i + static_cast<std::size_t>(std::countr_zero(lanes)) / (kLanes / kWidth);
        if (place >= size) break;
        pool_->offer(sums[place] + sweep_->query_norm, static_cast<std::uint32_t>(first + place));
      }
      within = limit();
    }
  }

  Sweep<Key>* sweep_;
  CandidatePool* pool_;
  Key* sums_;
};

}  // namespace

SweepKernels sweep_kernels() {
  return {Sweeper<SparseMetric::cosine>::run, Sweeper<SparseMetric::euclidean>::run,
          Sweeper<SparseMetric::manhattan>::run};
}

NEARVOTE_KERNEL_END
