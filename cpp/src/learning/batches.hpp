#pragma once

// How the rows of a training step are chosen.

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace nearvote {

// A deck deals rows at random, so that none comes twice before most have come once.
class Deck {
 public:
  explicit Deck(std::span<const std::uint32_t> rows) : rows_(rows.begin(), rows.end()) {}

  std::size_t size() const { return rows_.size(); }
  // `count` is at most size(). The result is valid until the next deal.
  std::span<const std::uint32_t> deal(std::size_t count, std::mt19937_64& random);

 private:
  std::vector<std::uint32_t> rows_;
  std::size_t next_ = 0;
};

// Sorts some rows into batches that are neighbourhoods, and returns one batch after another, in
// random order. `points` has `width` coordinates for each row, and `batch_size` divides the rows.
std::vector<std::uint32_t> neighborhoods_of(std::span<const std::uint32_t> rows,
                                            const float* points, std::size_t width,
                                            std::size_t batch_size, std::mt19937_64& random);

}  // namespace nearvote
