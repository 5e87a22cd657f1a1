// The step from a ranking of points to a neighbourhood of voters: masses, tie rules, leave-one-out.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "nearvote/electorate.hpp"
#include "support/moments.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"
#include "voters/landslide.hpp"

namespace nearvote {
namespace {

// A gatherer turns rankings into neighbourhoods, in scratch memory that belongs to one thread.
class Gatherer {
 public:
  Gatherer(const Electorate& electorate, const Request& request)
      : electorate_(&electorate), ranks_(static_cast<double>(request.ranks)) {}

  Neighborhood gather(const Ranking& ranking, const Absence& absence = {}) {
    if (electorate_->is_plain() && (!ranking.tied || electorate_->shares_ties())) {
      if (absence.voter == Absence::kNobody) {
        return {ranking.points, nullptr, ranking.tied, ranking.distances};
      }
      if (absence.remaining_mass <= 0 && ranking.points[0] == absence.voter && !ranking.tied) {
        const double* distances = ranking.distances ? ranking.distances + 1 : nullptr;
        return {ranking.points.subspan(1), nullptr, nullptr, distances};
      }
    }
    return gather_groups(ranking, absence);
  }

 private:
  Neighborhood gather_groups(const Ranking& ranking, const Absence& absence) {
    absence_ = absence;
    size_ = 0;
    covered_ = 0;
    const std::size_t points = ranking.points.size();
    for (std::size_t begin = 0, end = 0; begin < points && covered_ < ranks_; begin = end) {
      end = ranking.end_of_tie(begin);
      const auto group = ranking.points.subspan(begin, end - begin);
      distance_ = ranking.distances ? ranking.distances[begin] : 0;
      if (electorate_->shares_ties()) {
        add_sharing(group);
      } else {
        add_by_priority(group);
      }
    }
    return {std::span(voters_).first(size_), masses_.data(), tied_.data(),
            ranking.distances ? distances_.data() : nullptr};
  }

  double remaining_mass(std::uint32_t voter) const {
    return voter == absence_.voter ? absence_.remaining_mass : electorate_->mass(voter);
  }

  void add(std::uint32_t voter, double mass, bool tied) {
    if (size_ == voters_.size()) grow();
    voters_[size_] = voter;
    masses_[size_] = mass;
    distances_[size_] = distance_;
    tied_[size_++] = tied ? 1 : 0;
    covered_ += mass;
  }

  void grow() {
    const std::size_t capacity = 2 * size_ + 64;
    voters_.resize(capacity);
    masses_.resize(capacity);
    distances_.resize(capacity);
    tied_.resize(capacity);
  }

  void add_sharing(std::span<const std::uint32_t> points) {
    const std::size_t group_start = size_;
    for (const std::uint32_t point : points) {
      const std::uint32_t end = electorate_->first_voter(point + 1);
      for (std::uint32_t voter = electorate_->first_voter(point); voter < end; ++voter) {
        const double mass = remaining_mass(voter);
        if (mass <= 0) continue;
        add(voter == absence_.voter ? absence_.stand_in : voter, mass, size_ > group_start);
      }
    }
  }

  void add_by_priority(std::span<const std::uint32_t> points) {
    queue_.clear();
    for (const std::uint32_t point : points) {
      const std::uint32_t end = electorate_->first_voter(point + 1);
      double covered = covered_;  // a pile's later rows cannot rank once its first ones suffice
      for (auto voter = electorate_->first_voter(point); voter < end && covered < ranks_; ++voter) {
        const double mass = remaining_mass(voter);
        if (mass <= 0) continue;
        queue_.emplace_back(electorate_->priority(voter), voter);
        covered += mass;
      }
    }
    if (points.size() > 1) std::ranges::sort(queue_);
    for (const auto& [priority, voter] : queue_) {
      if (covered_ < ranks_) add(voter, remaining_mass(voter), false);
    }
  }

  const Electorate* electorate_;
  double ranks_;
  Absence absence_;
  std::size_t size_ = 0;
  double covered_ = 0;
  double distance_ = 0;
  std::vector<std::uint32_t> voters_;
  std::vector<double> masses_;
  std::vector<double> distances_;
  std::vector<std::uint8_t> tied_;
  std::vector<std::pair<double, std::uint32_t>> queue_;
};

std::size_t query_number(const Request& request, std::size_t place) {
  return request.only ? (*request.only)[place] : place;
}

}  // namespace

QueryBatch::QueryBatch(const Electorate& electorate, const QueryRows& queries, Execution execution)
    : electorate_(&electorate), queries_(queries), execution_(std::move(execution)) {}

void QueryBatch::visit(const Request& request, const ConsumerFactory& make_consumer) const {
  const auto make_sink = [&]() -> RankingSink {
    return [&, gatherer = Gatherer(*electorate_, request), consume = make_consumer()](
               std::size_t place, const Ranking& ranking) mutable {
      consume(query_number(request, place), gatherer.gather(ranking));
    };
  };
  const LandslideScreen landslides(*electorate_, request);
  const Screen screen = [&](std::size_t place, std::span<const std::uint32_t> points) {
    const std::int32_t winner = landslides.winner(points);
    if (winner == LandslideScreen::kNoWinner) return false;
    request.landslide.classes[query_number(request, place)] = winner;
    return true;
  };
  Demand demand = electorate_->demand_for(request);
  // Where a pile's rows rank one by one, the vote reads a few of them and the screen would read
  // all.
  const bool has_long_piles = !electorate_->shares_ties() && electorate_->index().has_duplicates();
  if (!request.landslide.classes.empty() && !has_long_piles) demand.screen = &screen;
  electorate_->index().search(queries_, request.only, demand, make_sink, execution_);
}

LeaveOneOut::LeaveOneOut(const Electorate& electorate, std::vector<std::size_t> rows,
                         std::vector<double> removed_masses, Execution execution)
    : electorate_(&electorate),
      rows_(std::move(rows)),
      removed_masses_(std::move(removed_masses)),
      execution_(std::move(execution)) {
  require(removed_masses_.size() == rows_.size(), "There must be one removed mass per row.");
  const std::vector<std::size_t> point_of_row = electorate.index().point_of_each_row();
  points_.reserve(rows_.size());
  absences_.reserve(rows_.size());
  serial_ranges(rows_.size(), 1, execution_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      require(rows_[i] < point_of_row.size(), "A left-out row is not a training row.");
      require(std::isfinite(removed_masses_[i]) && removed_masses_[i] >= 0,
              "A removed mass must be finite and not negative.");
      points_.push_back(point_of_row[rows_[i]]);
      const std::uint32_t voter = electorate.voter_of(rows_[i], points_[i]);
      absences_.push_back({voter, voter, electorate.mass(voter) - removed_masses_[i]});
    }
  });
  if (electorate.blends_targets()) blend_the_rest_of_piles();
}

void LeaveOneOut::blend_the_rest_of_piles() {
  blended_ = electorate_->outcomes();
  std::vector<std::size_t> queries(rows_.size());
  std::iota(queries.begin(), queries.end(), 0);
  std::erase_if(queries, [&](std::size_t query) {
    return electorate_->index().rows_of(points_[query]).size() == 1;
  });
  std::ranges::sort(queries, {}, [&](std::size_t query) { return points_[query]; });
  for (std::size_t begin = 0, end = 0; begin < queries.size(); begin = end) {
    while (end < queries.size() && points_[queries[end]] == points_[queries[begin]]) ++end;
    blend_the_rest_of_pile(std::span(queries).subspan(begin, end - begin));
  }
}

// Adds the rows before a query's to those after it. Subtracting the row from the whole pile would
// leave the rounding error of an outlier behind.
void LeaveOneOut::blend_the_rest_of_pile(std::span<const std::size_t> queries) {
  const auto pile = electorate_->index().rows_of(points_[queries[0]]);
  const std::size_t width = blended_.target_count;
  const std::size_t first_stand_in = blended_.targets.size() / width;
  blended_.targets.resize((first_stand_in + queries.size()) * width);
  blended_.variances.resize(blended_.targets.size());
  std::vector<Moments> before(pile.size() + 1);
  std::vector<Moments> from(pile.size() + 1);
  for (std::size_t j = 0; j < width; ++j) {
    const auto of_row = [&](std::size_t place, double removed = 0) {
      return Moments{electorate_->row_mass(pile[place]) - removed,
                     electorate_->row_target(pile[place], j)};
    };
    for (std::size_t i = 0; i < pile.size(); ++i) before[i + 1] = before[i] + of_row(i);
    for (std::size_t i = pile.size(); i-- > 0;) from[i] = from[i + 1] + of_row(i);
    for (std::size_t i = 0; i < queries.size(); ++i) {
      const std::size_t query = queries[i];
      const auto place =
          static_cast<std::size_t>(std::ranges::lower_bound(pile, rows_[query]) - pile.begin());
      const Moments rest = before[place] + from[place + 1] + of_row(place, removed_masses_[query]);
      const std::size_t stand_in = first_stand_in + i;
      blended_.targets[stand_in * width + j] = static_cast<double>(rest.mean);
      blended_.variances[stand_in * width + j] = static_cast<double>(rest.variance);
      absences_[query].stand_in = static_cast<std::uint32_t>(stand_in);
      absences_[query].remaining_mass = static_cast<double>(rest.mass);
    }
  }
}

void LeaveOneOut::visit(const Request& request, const ConsumerFactory& make_consumer) const {
  std::vector<std::size_t> chosen_points;
  if (request.only) {
    for (const std::size_t query : *request.only) chosen_points.push_back(points_[query]);
  }
  const auto make_sink = [&]() -> RankingSink {
    return [&, gatherer = Gatherer(*electorate_, request), consume = make_consumer()](
               std::size_t place, const Ranking& ranking) mutable {
      const std::size_t query = query_number(request, place);
      consume(query, gatherer.gather(ranking, absences_[query]));
    };
  };
  electorate_->index().search_own(request.only ? chosen_points : points_,
                                  electorate_->demand_for(request), make_sink, execution_);
}

}  // namespace nearvote
