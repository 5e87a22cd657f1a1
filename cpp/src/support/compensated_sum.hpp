#pragma once

namespace nearvote {

// A compensated sum is a running total that also keeps what its additions rounded away (Knuth's
// TwoSum). A million terms then add up as accurately as two, in any order.
class CompensatedSum {
 public:
  explicit CompensatedSum(double first = 0) : rounded_(first) {}

  double value() const { return rounded_ + lost_; }

  CompensatedSum& operator+=(double term) {
    const double sum = rounded_ + term;
    const double taken = sum - rounded_;
    lost_ += (rounded_ - (sum - taken)) + (term - taken);
    rounded_ = sum;
    return *this;
  }

  CompensatedSum& operator+=(const CompensatedSum& other) {
    lost_ += other.lost_;
    return *this += other.rounded_;
  }

 private:
  double rounded_;
  double lost_ = 0;
};

}  // namespace nearvote
