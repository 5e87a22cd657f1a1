#include "learning/batches.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "learning/network.hpp"

namespace nearvote {
namespace {

// A row's height along a direction in the upper half, in bits that sort as it does, and the row's
// place in the lower half. Even a height that is NaN then has its place in the order.
using Key = std::uint64_t;

Key key_of(float height, std::uint32_t place) {
  const auto bits = std::bit_cast<std::uint32_t>(height);
  return Key{(bits >> 31) != 0 ? ~bits : bits | 1U << 31} << 32 | place;
}

std::uint32_t place_of(Key key) { return static_cast<std::uint32_t>(key); }

// Halves the rows across the line through two of them, which tends to lie along their widest axes.
// NOLINTNEXTLINE(misc-no-recursion): each call halves the rows.
void cut(std::span<Key> keys, const float* points, std::size_t width, std::size_t batch_size,
         std::mt19937_64& random) {
  if (keys.size() <= batch_size) return;
  const float* from = points + place_of(keys[random() % keys.size()]) * width;
  const float* to = points + place_of(keys[random() % keys.size()]) * width;
  std::vector<float> direction(width);
  std::transform(to, to + width, from, direction.begin(), std::minus());
  for (Key& key : keys) {
    key = key_of(dot(points + place_of(key) * width, direction.data(), width), place_of(key));
  }
  const std::size_t half = keys.size() / batch_size / 2 * batch_size;
  std::nth_element(keys.begin(), keys.begin() + static_cast<std::ptrdiff_t>(half), keys.end());
  cut(keys.first(half), points, width, batch_size, random);
  cut(keys.subspan(half), points, width, batch_size, random);
}

}  // namespace

std::span<const std::uint32_t> Deck::deal(std::size_t count, std::mt19937_64& random) {
  if (next_ + count > rows_.size()) next_ = 0;
  for (std::size_t place = next_; place < next_ + count; ++place) {
    std::swap(rows_[place], rows_[place + random() % (rows_.size() - place)]);
  }
  return {&rows_[std::exchange(next_, next_ + count)], count};
}

std::vector<std::uint32_t> neighborhoods_of(std::span<const std::uint32_t> rows,
                                            const float* points, std::size_t width,
                                            std::size_t batch_size, std::mt19937_64& random) {
  std::vector<Key> keys(rows.size());
  std::iota(keys.begin(), keys.end(), Key{0});
  cut(keys, points, width, batch_size, random);

  std::vector<std::uint32_t> numbers(rows.size() / batch_size);
  std::iota(numbers.begin(), numbers.end(), 0U);
  Deck deck(numbers);
  std::vector<std::uint32_t> batches;
  batches.reserve(rows.size());
  for (const std::uint32_t number : deck.deal(numbers.size(), random)) {
    for (const Key key : std::span(keys).subspan(number * batch_size, batch_size)) {
      batches.push_back(rows[place_of(key)]);
    }
  }
  return batches;
}

}  // namespace nearvote
