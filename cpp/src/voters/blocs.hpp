#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/electorate.hpp"

namespace nearvote {

// A bloc is many voters that tie and can speak as one: through the outcome of `voter`, with their
// total mass.
struct Bloc {
  std::uint32_t voter;
  double mass;
};

// A bloc tree gives "every voter but these few" as a short list of blocs, so that a ranking's
// remainder can vote without being visited. It is a binary tree of sums over the voters. Nothing is
// ever subtracted from a total, so an outlier among the few leaves no rounding error behind.
class BlocTree {
 public:
  // For targets, each inner node's outcome is appended to `outcomes`, after those of the voters.
  BlocTree(const Electorate& electorate, Outcomes& outcomes);

  // All voters, by priority where they have one, and else by class.
  std::span<const std::uint32_t> order() const { return order_; }

  // Where ties are shared, the blocs that hold every voter but the `excluded`, which it reorders.
  void list(std::span<std::uint32_t> excluded, std::vector<Bloc>& blocs) const;

 private:
  void add_outcomes(Outcomes& outcomes) const;
  std::uint32_t voter_of(std::size_t node) const;
  template <class Function>
  void for_each_node(std::size_t begin, std::size_t end, Function function) const;

  bool classifies_;
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> places_;    // by voter, in `order_`
  std::vector<std::size_t> class_ends_;  // in `order_`; targets count as one class
  // By node. The children of node i are 2i and 2i + 1, and the second half are the leaves.
  std::vector<double> masses_;
};

}  // namespace nearvote
