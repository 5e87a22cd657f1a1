#pragma once

// Seeded rows of many shapes, and the ways in which an index can search them.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "nearvote/index.hpp"

namespace nearvote::test {

// SplitMix64. Unlike the standard distributions, it gives the same values on every platform.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits();
  std::size_t below(std::size_t limit) { return bits() % limit; }
  double whole_below(std::size_t limit) { return static_cast<double>(below(limit)); }
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

 private:
  std::uint64_t state_;
};

// Owns the values of a Matrix. With `as_float` they are first rounded to float.
class Table {
 public:
  Table(std::vector<double> values, std::size_t columns, bool as_float = false);

  std::size_t rows() const { return values_.size() / columns_; }
  std::span<const double> row(std::size_t index) const {
    return std::span(values_).subspan(index * columns_, columns_);
  }
  Matrix matrix() const;

 private:
  std::vector<double> values_;
  std::vector<float> floats_;
  std::size_t columns_;
};

enum class Shape : std::uint8_t { continuous, lattice, piles, far_clusters, mixed_scales };
inline constexpr std::array kShapes{Shape::continuous, Shape::lattice, Shape::piles,
                                    Shape::far_clusters, Shape::mixed_scales};

struct Sample {
  Table rows;
  Table queries;  // the first is a training row
  std::string name;
};

Sample make_sample(Shape shape, std::size_t rows, std::size_t columns, std::size_t queries,
                   bool as_float = false);

// Both algorithms on every instruction set that this CPU runs.
std::vector<IndexOptions> every_engine(const Metric& metric = {});

std::string describe(const IndexOptions& options);

}  // namespace nearvote::test
