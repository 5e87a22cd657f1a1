#include "voters/blocs.hpp"

#include <algorithm>
#include <numeric>

#include "support/moments.hpp"

namespace nearvote {

BlocTree::BlocTree(const Electorate& electorate, Outcomes& outcomes)
    : classifies_(outcomes.task.classifies()), order_(electorate.voter_count()) {
  const std::size_t voters = order_.size();
  std::iota(order_.begin(), order_.end(), 0U);
  if (!electorate.shares_ties()) {
    std::ranges::stable_sort(order_, {},
                             [&](std::uint32_t voter) { return electorate.priority(voter); });
    return;
  }
  const auto class_of = [&](std::uint32_t voter) {
    return classifies_ ? outcomes.labels[voter] : 0;
  };
  if (classifies_) std::ranges::stable_sort(order_, {}, class_of);
  places_.resize(voters);
  masses_.resize(2 * voters);
  for (std::uint32_t place = 0; place < voters; ++place) {
    places_[order_[place]] = place;
    masses_[voters + place] = electorate.mass(order_[place]);
    if (place + 1 == voters || class_of(order_[place + 1]) != class_of(order_[place])) {
      class_ends_.push_back(place + 1);
    }
  }
  for (std::size_t node = voters - 1; node > 0; --node) {
    masses_[node] = masses_[2 * node] + masses_[2 * node + 1];
  }
  if (!classifies_) add_outcomes(outcomes);
}

std::uint32_t BlocTree::voter_of(std::size_t node) const {
  const std::size_t voters = order_.size();
  return node < voters ? static_cast<std::uint32_t>(voters + node) : order_[node - voters];
}

void BlocTree::add_outcomes(Outcomes& outcomes) const {
  const std::size_t width = outcomes.task.targets_per_row();
  outcomes.targets.resize(masses_.size() * width, 0);
  outcomes.variances.resize(outcomes.targets.size(), 0);
  for (std::size_t node = order_.size() - 1; node > 0; --node) {
    for (std::size_t j = 0; j < width; ++j) {
      const auto cell = [&](std::size_t of) { return voter_of(of) * width + j; };
      const auto moments = [&](std::size_t of) {
        return Moments(masses_[of], outcomes.targets[cell(of)], outcomes.variances[cell(of)]);
      };
      const Moments both = moments(2 * node) + moments(2 * node + 1);
      outcomes.targets[cell(node)] = both.mean();
      outcomes.variances[cell(node)] = both.variance();
    }
  }
}

// Calls the function with the few nodes that hold exactly the places from `begin` to `end`.
template <class Function>
void BlocTree::for_each_node(std::size_t begin, std::size_t end, Function function) const {
  for (begin += order_.size(), end += order_.size(); begin < end; begin /= 2, end /= 2) {
    if (begin % 2 == 1) function(begin++);
    if (end % 2 == 1) function(--end);
  }
}

void BlocTree::list(std::span<std::uint32_t> excluded, std::vector<Bloc>& blocs) const {
  std::ranges::sort(excluded, {}, [&](std::uint32_t voter) { return places_[voter]; });
  blocs.clear();
  auto gap = excluded.begin();
  std::size_t begin = 0;
  for (const std::size_t end : class_ends_) {
    // Any voter of a class can speak for all of it.
    Bloc of_class{order_[begin], 0};
    const auto add = [&](std::size_t node) {
      if (classifies_) {
        of_class.mass += masses_[node];
      } else if (masses_[node] > 0) {
        blocs.push_back({voter_of(node), masses_[node]});
      }
    };
    for (; gap != excluded.end() && places_[*gap] < end; ++gap) {
      for_each_node(begin, places_[*gap], add);
      begin = places_[*gap] + 1;
    }
    for_each_node(begin, end, add);
    begin = end;
    if (of_class.mass > 0) blocs.push_back(of_class);
  }
}

}  // namespace nearvote
