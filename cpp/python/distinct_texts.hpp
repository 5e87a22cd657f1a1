#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace nearvote::python {

// Numbers byte strings in the order in which they first come. It keeps views of them, not copies.
class DistinctTexts {
 public:
  std::int64_t code_of(std::string_view text) {
    const std::uint64_t hash = hash_of(text);
    std::size_t at = hash >> shift_;
    for (; slots_[at].code >= 0; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.hash != hash) continue;
      const std::string_view known = texts_[static_cast<std::size_t>(slot.code)];
      if (text.size() <= kWord ? known.size() == text.size() : known == text) return slot.code;
    }
    const auto code = static_cast<std::int64_t>(texts_.size());
    slots_[at] = {hash, code};
    texts_.push_back(text);
    if (kSlotsPerText * texts_.size() > slots_.size()) grow();
    return code;
  }

  const std::vector<std::string_view>& texts() const { return texts_; }

 private:
  static constexpr std::size_t kWord = 8;
  static constexpr std::size_t kSlotsPerText = 4;
  static constexpr int kFirstBits = 6;

  struct Slot {
    std::uint64_t hash = 0;
    std::int64_t code = -1;
  };

  template <class T>
  static std::uint64_t load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  // Each step can be undone, so texts of one length up to a word differ in their hashes.
  static std::uint64_t mixed(std::uint64_t value) {
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
    value *= kOdd;
    return (value ^ (value >> 32)) * kOdd;
  }

  static std::uint64_t hash_of(std::string_view text) {
    const char* bytes = text.data();
    const std::size_t size = text.size();
    if (size == 0) return 0;
    if (size < 4) {
      return mixed(load<std::uint8_t>(bytes) | load<std::uint8_t>(bytes + size / 2) << 8 |
                   load<std::uint8_t>(bytes + size - 1) << 16);
    }
    if (size <= kWord) {
      return mixed(load<std::uint32_t>(bytes) | load<std::uint32_t>(bytes + size - 4) << 32);
    }
    std::uint64_t hash = size;
    for (std::size_t at = 0; at + kWord < size; at += kWord) {
      hash = mixed(hash ^ load<std::uint64_t>(bytes + at));
    }
    return mixed(hash ^ load<std::uint64_t>(bytes + size - kWord));
  }

  void grow() {
    std::vector<Slot> larger(2 * slots_.size());
    --shift_;
    for (const Slot& slot : slots_) {
      if (slot.code < 0) continue;
      std::size_t at = slot.hash >> shift_;
      while (larger[at].code >= 0) at = (at + 1) & (larger.size() - 1);
      larger[at] = slot;
    }
    slots_.swap(larger);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(std::size_t{1} << kFirstBits);
  int shift_ = 64 - kFirstBits;
  std::vector<std::string_view> texts_;
};

}  // namespace nearvote::python
