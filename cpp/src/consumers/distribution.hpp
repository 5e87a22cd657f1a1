#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "voters/sorted_piles.hpp"

namespace nearvote {

// A distribution collects one query's targets with their shares, which add up to 1, and selects its
// quantiles without sorting them. Its memory belongs to one thread.
class Distribution {
 public:
  explicit Distribution(std::span<const double> levels);

  void clear() {
    size_ = 0;
    piles_.clear();
  }
  bool is_empty() const { return size_ == 0 && piles_.empty(); }

  void add(double target, double share) {
    if (size_ == targets_.size()) reserve(size_ + 1);
    targets_[size_] = target;
    shares_[size_++] = share;
  }
  // The steps are borrowed.
  void add(std::span<const Step> steps, double share) { piles_.push_back({steps, share}); }

  // One for each level. Call clear() before adding again.
  void write_quantiles(std::span<double> out);

 private:
  struct Level {
    double share;       // that must lie at or below the quantile
    std::size_t place;  // in the output
  };
  // Steps that may be the quantile, with the share of their pile that lies below them all.
  struct Pile {
    std::span<const Step> steps;
    double share;
    double below = 0;
  };

  void reserve(std::size_t size);
  bool is_mostly_piled() const;
  void unpack_piles();
  void select(std::size_t begin, std::size_t end, double below, std::span<const Level> levels,
              std::span<double> out);
  void select_among_few(std::size_t begin, std::size_t end, double below,
                        std::span<const Level> levels, std::span<double> out) const;
  double search_piles(double share);

  std::vector<Level> levels_;  // ascending
  // The loose targets come first, and the subsets that select() narrows them to follow.
  std::size_t size_ = 0;
  Buffer<double> targets_;
  Buffer<double> shares_;
  Buffer<std::int32_t> buckets_;
  std::vector<Pile> piles_;
  std::vector<Step> loose_steps_;
  std::vector<Pile> open_piles_;
  std::vector<std::size_t> cuts_;
};

}  // namespace nearvote
