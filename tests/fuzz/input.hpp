#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace nearvote::test {

// Reads the fuzzer's bytes, and zeros once they run out.
class Input {
 public:
  explicit Input(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

  std::uint64_t take(std::size_t count) {
    std::uint64_t bits = 0;
    for (; count > 0 && !bytes_.empty(); --count, bytes_ = bytes_.subspan(1)) {
      bits = bits << 8 | bytes_[0];
    }
    return bits;
  }
  std::size_t below(std::size_t limit) { return take(limit > 256 ? 2 : 1) % limit; }
  bool flag() { return below(2) == 1; }
  double one_of(std::initializer_list<double> values) {
    return values.begin()[below(values.size())];
  }
  double any_double() { return std::bit_cast<double>(take(8)); }

 private:
  std::span<const std::uint8_t> bytes_;
};

}  // namespace nearvote::test
