#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "nearvote/bin_index.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// The voters of one bin, or of several that are equally far, and their weight per unit of mass.
struct Pile {
  std::size_t begin, end;
  double density;
};

double distance_between(const float* first, const float* second, std::size_t axes) {
  double sum = 0;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const double gap = static_cast<double>(first[axis]) - second[axis];
    sum += gap * gap;
  }
  return std::sqrt(sum);
}

// A row picker is one thread's consumer.
struct RowPicker {
  const NeighborhoodSource& source;
  const Rule& rule;
  std::span<const double> class_weights;
  std::size_t most;
  Matrix rows, queries;
  std::vector<std::vector<RowShare>>& by_query;
  Buffer<double> scratch = {};
  std::vector<Pile> piles = {};
  std::vector<VoterRow> members = {};
  std::vector<RowShare> shares = {};

  void operator()(std::size_t query, const Neighborhood& near) {
    const std::span<const double> weights = rule.weigh(query, near, scratch);
    const auto factor_of = [&](std::size_t i) {
      if (class_weights.empty()) return 1.0;
      return class_weights[static_cast<std::size_t>(source.outcomes().labels[near.voters[i]])];
    };
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) total += weights[i] * factor_of(i);
    piles.clear();
    near.for_each_group([&](std::size_t begin, std::size_t end, double, double) {
      if (begin < weights.size()) piles.push_back({begin, end, weights[begin] / near.mass(begin)});
    });
    // Rounding alone must not put a farther bin first, as it would under uniform weights.
    std::ranges::stable_sort(piles, std::greater(),
                             [](const Pile& pile) { return static_cast<float>(pile.density); });
    shares.clear();
    for (const Pile& pile : piles) {
      if (total <= 0 || shares.size() == most) break;
      const auto taken = std::ssize(shares);
      for (std::size_t i = pile.begin; i < pile.end; ++i) {
        const double share_per_mass = pile.density * factor_of(i) / total;
        if (share_per_mass != 0) add_rows(query, near.voters[i], share_per_mass);
      }
      const std::size_t kept = std::min(most, shares.size());
      std::partial_sort(shares.begin() + taken, shares.begin() + static_cast<std::ptrdiff_t>(kept),
                        shares.end(), [](const RowShare& a, const RowShare& b) {
                          return std::tie(a.distance, a.row) < std::tie(b.distance, b.row);
                        });
      shares.resize(kept);
    }
    std::ranges::stable_sort(shares, std::greater(), &RowShare::share);
    by_query[query] = shares;
  }

  void add_rows(std::size_t query, std::uint32_t voter, double share_per_mass) {
    members.clear();
    source.append_rows(query, voter, std::numeric_limits<std::size_t>::max(), members);
    for (const VoterRow& member : members) {
      require(member.row < rows.rows(), "A row has no coordinates.");
      const double distance =
          distance_between(rows.row<float>(member.row), queries.row<float>(query), rows.columns());
      shares.push_back({member.row, share_per_mass * member.mass, distance});
    }
  }
};

}  // namespace

std::vector<std::vector<RowShare>> nearest_binned_rows(const NeighborhoodSource& source,
                                                       const Rule& rule,
                                                       std::span<const double> class_weights,
                                                       std::size_t most, const Matrix& rows,
                                                       const Matrix& queries) {
  require(rows.is_float() && queries.is_float() && rows.columns() == queries.columns() &&
              queries.rows() == source.size(),
          "Each row and each query needs its float32 coordinates.");
  const Task task = source.outcomes().task;
  require(class_weights.empty() || (task.classifies() && class_weights.size() == task.width()),
          "There must be one weight per class.");
  Request request = rule.request_for(source);
  request.rows = true;
  std::vector<std::vector<RowShare>> by_query(source.size());
  source.visit(request, [&]() -> Consumer {
    return RowPicker{source, rule, class_weights, most, rows, queries, by_query};
  });
  return by_query;
}

}  // namespace nearvote
