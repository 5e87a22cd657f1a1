#pragma once

#include "support/compensated_sum.hpp"

namespace nearvote {

// Moments are the mass, mean and variance of some rows' targets. They are compensated, so that the
// order of a large pile's rows does not show in the result.
class Moments {
 public:
  Moments() = default;
  Moments(double mass, double mean, double variance = 0)
      : mass_(mass), mean_(mean), variance_(variance) {}

  double mass() const { return mass_.value(); }
  double mean() const { return mean_.value(); }
  double variance() const { return variance_.value() > 0 ? variance_.value() : 0; }

  // The lighter side moves the heavier one, so a row without mass leaves no trace.
  Moments operator+(const Moments& other) const {
    const bool is_heavier = mass() >= other.mass();
    Moments sum = is_heavier ? *this : other;
    const Moments& lighter = is_heavier ? other : *this;
    const double heavier_mass = sum.mass();
    sum.mass_ += lighter.mass_;
    if (sum.mass() <= 0) return {};
    const double share = lighter.mass() / sum.mass();
    const double gap = lighter.mean() - sum.mean();
    const double between = heavier_mass / sum.mass() * gap * gap;
    sum.variance_ += share * (lighter.variance() + between - sum.variance());
    sum.mean_ += share * gap;
    return sum;
  }

 private:
  CompensatedSum mass_;
  CompensatedSum mean_;
  CompensatedSum variance_;
};

}  // namespace nearvote
