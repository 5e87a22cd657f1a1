#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include <array>

#include "check.hpp"
#include "nearvote/mean.hpp"
#include "nearvote/vote.hpp"

namespace nearvote::test {
namespace {

constexpr std::size_t kWidth = std::size_t{1} << 13;  // a row is a whole number of pages
constexpr std::size_t kQueries = (std::size_t{1} << 19) + 1;

// Of a batch whose output has over 2^32 values, only the last query is ever answered.
class LastOfMany final : public NeighborhoodSource {
 public:
  explicit LastOfMany(const Outcomes& outcomes) : outcomes_(&outcomes) {}

  std::size_t size() const override { return kQueries; }
  const Outcomes& outcomes() const override { return *outcomes_; }
  void visit(const Request& /*request*/, const ConsumerFactory& make_consumer) const override {
    make_consumer()(kQueries - 1, {std::array<std::uint32_t, 1>{0}});
  }

 private:
  const Outcomes* outcomes_;
};

#ifdef _WIN32
void* reserve(std::size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
}
bool back(std::span<double> part) {
  return VirtualAlloc(part.data(), part.size_bytes(), MEM_COMMIT, PAGE_READWRITE) != nullptr;
}
void release(void* memory, std::size_t /*bytes*/) { VirtualFree(memory, 0, MEM_RELEASE); }
#else
void* reserve(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}
bool back(std::span<double> part) {
  return mprotect(part.data(), part.size_bytes(), PROT_READ | PROT_WRITE) == 0;
}
void release(void* memory, std::size_t bytes) { munmap(memory, bytes); }
#endif

// Only the last row is backed by memory, so a write at an offset that wrapped around crashes.
TEST(outputs_past_2_to_the_32_values_are_written_in_place) {
  constexpr std::size_t kBytes = kQueries * kWidth * sizeof(double);
  void* memory = reserve(kBytes);
  CHECK(memory != nullptr);
  const std::span output(static_cast<double*>(memory), kQueries * kWidth);
  const std::span last = output.last(kWidth);
  CHECK(back(last));
  const Rule nearest(std::array{1.0});

  const Outcomes classes{.task = Task::of_classes(kWidth), .labels = {7}};
  predict_probabilities(LastOfMany(classes), nearest, {}, output);
  CHECK(last[7] == 1);

  const Outcomes targets{.task = Task::of_targets(kWidth), .targets = Buffer<double>(kWidth, 2.5)};
  predict_means(LastOfMany(targets), nearest, output);
  CHECK(last.back() == 2.5);
  release(memory, kBytes);
}

}  // namespace
}  // namespace nearvote::test
