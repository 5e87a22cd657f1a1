#pragma once

namespace nearvote {

// The mass, mean and variance of some targets. Long, so that the order of a large pile's rows does
// not show in the result.
struct Moments {
  long double mass = 0;
  long double mean = 0;
  long double variance = 0;

  Moments operator+(const Moments& other) const {
    const long double total = mass + other.mass;
    if (total <= 0) return {};
    const long double own_share = mass / total;
    const long double other_share = other.mass / total;
    const long double gap = other.mean - mean;
    return {total, own_share * mean + other_share * other.mean,
            own_share * variance + other_share * (other.variance + own_share * gap * gap)};
  }
};

}  // namespace nearvote
