#include "measured/bit_scan.hpp"

#include "search/kernels/simd.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

using Words [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;

NEARVOTE_INLINE Words popcount(Words x) {
  x -= x >> 1 & 0x55555555U;
  x = (x & 0x33333333U) + (x >> 2 & 0x33333333U);
  x = (x + (x >> 4)) & 0x0F0F0F0FU;
  x += x >> 8;
  return (x + (x >> 16)) & 0x3FU;
}

// This counts the bits that a query has in common with the point in each lane. It is Harley and
// Seal's method: words are added bit by bit into binary digits, and only what carries out of the
// top digit needs a popcount. That takes three to six operations a word, on any instruction set.
class CommonBits {
 public:
  NEARVOTE_INLINE static Words count(const std::uint32_t* points,
                                     std::span<const std::uint32_t> query) {
    CommonBits adder(points, query.data());
    const std::uint32_t* end = query.data() + query.size();
    Words total{};
    if (end - adder.query_ >= kWordsPerCarry) {
      while (end - adder.query_ >= kWordsPerCarry) total += popcount(adder.carry<kDigits>());
      NEARVOTE_UNROLL
      for (std::size_t digit = kDigits; digit-- > 0;)
        total = total + total + popcount(adder.digits_[digit]);
    }
    while (adder.query_ != end) total += popcount(adder.carry<0>());
    return total;
  }

 private:
  static constexpr std::size_t kDigits = 3;
  static constexpr std::ptrdiff_t kWordsPerCarry = 1 << kDigits;

  NEARVOTE_INLINE CommonBits(const std::uint32_t* points, const std::uint32_t* query)
      : points_(points), query_(query) {}

  // Adds the next 2^kDigit words into the digits below kDigit, and returns what carries out.
  template <std::size_t kDigit>
  NEARVOTE_INLINE Words carry() {
    if constexpr (kDigit == 0) {
      return load<Words>(std::exchange(points_, points_ + kBitGroup)) & *query_++;
    } else {
      const Words a = carry<kDigit - 1>();
      const Words b = carry<kDigit - 1>();
      const Words held = digits_[kDigit - 1];
      digits_[kDigit - 1] = held ^ a ^ b;
      return (a & b) | (held & (a ^ b));
    }
  }

  std::array<Words, kDigits> digits_{};
  const std::uint32_t* points_;
  const std::uint32_t* query_;
};

}  // namespace

void scan_bits(const BitBlock& block, std::span<const std::uint32_t> query, CandidatePool& pool) {
  // The counts are exact in float32. This covers the rounding of the bound and of its product.
  constexpr float kSlack = 1 + 0x1p-20F;
  const auto bound = [&] { return static_cast<float>(std::min(pool.bound(), 1.0)) * kSlack; };
  int query_bits = 0;
  for (const std::uint32_t word : query) query_bits += __builtin_popcount(word);

  float limit = bound();
  for (std::size_t first = block.begin; first < block.end; first += kLanes) {
    const std::size_t lane = first % kBitGroup;
    const Words counts =
        CommonBits::count(block.words + (first - lane) * query.size() + lane, query);
    const Floats common = to_floats(bits_as<Ints>(counts));
    const Floats either = load(block.set_bits + first) + static_cast<float>(query_bits) - common;
    const Floats differing = either - common;
    const Floats whole = block.metric == BitMetric::jaccard ? either : splat(block.columns);
    for (LaneMask within = lanes_at_most(differing, whole * limit); within != 0;
         within &= within - 1) {
      const auto i = static_cast<std::size_t>(std::countr_zero(within));
      if (first + i >= block.end) break;
      const double distance = static_cast<double>(differing[i]) / std::max(whole[i], 1.0F);
      pool.offer(distance, static_cast<std::uint32_t>(first + i));
      limit = bound();
    }
  }
}

NEARVOTE_KERNEL_END
