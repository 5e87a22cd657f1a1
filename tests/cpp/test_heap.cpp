#include "check.hpp"
#include "nearvote/heap.hpp"
#include "oracle.hpp"

namespace nearvote::test {
namespace {

TEST(heap_selects_what_a_stable_sort_puts_first) {
  Random random(1);
  for (const std::size_t distinct : {1, 5, 1'000'000}) {
    std::vector<double> values(300);
    for (double& value : values) value = random.whole_below(distinct);
    for (const std::size_t k : {0, 1, 2, 17, 299, 300, 301}) {
      std::vector<std::size_t> expected = oracle::ranked_rows(values);
      expected.resize(std::min(k, values.size()));
      CHECK(select_smallest<double>(values, k) == expected);
    }
  }
}

TEST(heap_keeps_the_fewest_keys_that_reach_the_mass) {
  Random random(2);
  NearestHeap<double> heap;
  for (const double target : {0.25, 1.0, 7.5, 60.0, 1e6}) {
    std::vector<double> keys(200);
    std::vector<double> masses(keys.size());
    heap.reset(target);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      keys[i] = random.uniform();
      masses[i] = random.whole_below(8) / 4;
      heap.offer(keys[i], masses[i]);
    }
    std::vector<double> expected;
    double mass = 0;
    for (const std::size_t i : oracle::ranked_rows(keys)) {
      if (mass >= target || masses[i] == 0) continue;
      expected.push_back(keys[i]);
      mass += masses[i];
    }
    CHECK(heap.full() == (mass >= target));
    CHECK(heap.bound() == expected.back());
    std::vector<double> kept;
    for (const auto& entry : heap.sorted()) kept.push_back(entry.key);
    CHECK(kept == expected);
  }
}

TEST(heap_counts_small_masses_beside_a_huge_one) {
  NearestHeap<int> heap(3);
  heap.offer(9, 1e30);
  heap.offer(1);
  heap.offer(2);
  CHECK(heap.bound() == 9);
  heap.offer(3);
  CHECK(heap.bound() == 3);
}

}  // namespace
}  // namespace nearvote::test
