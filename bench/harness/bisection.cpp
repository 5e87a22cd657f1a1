#include "bisection.hpp"

#include "search/kernels/key_sorter.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

std::vector<float> select(std::span<const float> keys, std::size_t k) {
  KeyList list;
  list.reserve(keys.size());
  float bound = kUnbounded;
  for (std::size_t i = 0, trigger = k; i < keys.size(); i += kLanes) {
    list.append(Tile<1>{load(&keys[i])}, i, splat(bound));
    if (list.size() < trigger) continue;
    bound = list.loose_kth(k);
    list.keep_at_most(bound);
    trigger = list.size() + list.size() / 2 + 1;
  }
  KeySorter sorter;
  sorter.sort(list);
  return {sorter.keys(), sorter.keys() + k};
}

}  // namespace

NEARVOTE_KERNEL_END

std::vector<float> nearvote::NEARVOTE_LEVEL::select_by_bisection(std::span<const float> keys,
                                                                 std::size_t k) {
  return select(keys, k);
}
