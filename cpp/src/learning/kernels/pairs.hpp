#pragma once

// The two passes over all pairs of a batch. A pair's closeness is symmetric, so a row's sums are
// taken down its column, lane by lane.

#include "learning/kernels.hpp"
#include "search/kernels/simd.hpp"

NEARVOTE_KERNEL_BEGIN

// Added to a squared distance, so that its root has a slope at 0.
inline constexpr float kDistanceSoftening = 1;
// Beyond this distance closeness stays constant, which keeps its products out of the subnormals.
// Its slope there must be 0: Adam would follow even the faintest, and part classes without end.
inline constexpr float kFarthest = 40;

// exp(-x) for x from 0 to kFarthest, to 5 digits.
NEARVOTE_INLINE Floats exp_of_negated(Floats x) {
  constexpr float kRounder =
      0x1.8p23F;  // adding it leaves the nearest whole number in the low bits
  const Floats exponent = x * -1.44269504F;
  const Floats shifted = exponent + kRounder;
  const Floats rest = exponent - (shifted - kRounder);
  Floats power = multiply_add(splat(0.00967077F), rest, splat(0.05587551F));
  power = multiply_add(power, rest, splat(0.24022212F));
  power = multiply_add(power, rest, splat(0.69312726F));
  power = multiply_add(power, rest, splat(1.0F));
  using Bits [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;
  return bits_as<Floats>(bits_as<Bits>(power) + (bits_as<Bits>(shifted) << 23));
}

template <bool kHasClasses>
void weigh_pairs_of(const Panel panel, const float* squared_norms, float* totals, float* agreeing,
                    float* closeness_panel) {
  for (std::size_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const std::size_t first = panel.first + lane;
    const Floats norms = load(squared_norms + first) + kDistanceSoftening;
    const Ints groups = load<Ints>(panel.groups + first);
    const Ints classes = kHasClasses ? load<Ints>(panel.classes + first) : Ints{};
    Floats total{};
    Floats agreement{};  // NOLINT(misc-const-correctness): it changes for classes
    for (std::size_t row = 0; row < panel.rows; ++row) {
      const std::size_t place = row * kPanelWidth + lane;
      const Floats squared = load(panel.values + place) + norms + squared_norms[row];
      const Floats distance = sqrt(max(squared, splat(kDistanceSoftening)));
      const Floats closeness =
          groups == panel.groups[row] ? Floats{} : exp_of_negated(min(distance, splat(kFarthest)));
      store(panel.values + place, distance < kFarthest ? closeness / distance : Floats{});
      const Floats vote = closeness * panel.masses[row];
      total += vote;
      if constexpr (kHasClasses) {
        agreement += classes == panel.classes[row] ? vote : Floats{};
      } else {
        store(closeness_panel + place, closeness);
      }
    }
    store(totals + first, total);
    if constexpr (kHasClasses) store(agreeing + first, agreement);
  }
}

inline void weigh_pairs(const Panel& panel, const float* squared_norms, float* totals,
                        float* agreeing, float* closeness) {
  if (panel.classes) {
    weigh_pairs_of<true>(panel, squared_norms, totals, agreeing, closeness);
  } else {
    weigh_pairs_of<false>(panel, squared_norms, totals, agreeing, closeness);
  }
}

inline void pull_pairs(const Panel& shared_panel, const float* if_same, const float* if_other,
                       const float* slopes, float* sums) {
  const Panel panel = shared_panel;  // a copy that no store can alias
  for (std::size_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const std::size_t first = panel.first + lane;
    Floats sum{};
    const auto pull = [&](std::size_t row, Floats slope) NEARVOTE_INLINE_LAMBDA {
      float* pair = panel.values + row * kPanelWidth + lane;
      const Floats pulled = load(pair) * slope;
      store(pair, pulled);
      sum += pulled;
    };
    if (panel.classes) {
      const Ints classes = load<Ints>(panel.classes + first);
      const Floats masses = load(panel.masses + first);
      const Floats same = load(if_same + first);
      const Floats other = load(if_other + first);
      for (std::size_t row = 0; row < panel.rows; ++row) {
        const Floats mass = splat(panel.masses[row]);
        const Floats when_same = multiply_add(mass, same, masses * if_same[row]);
        const Floats when_other = multiply_add(mass, other, masses * if_other[row]);
        pull(row, classes == panel.classes[row] ? when_same : when_other);
      }
    } else {
      for (std::size_t row = 0; row < panel.rows; ++row) {
        pull(row, load(slopes + row * kPanelWidth + lane));
      }
    }
    store(sums + first, sum);
  }
}

NEARVOTE_KERNEL_END
