#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "nearvote/revised_index.hpp"
#include "revised/lookout.hpp"
#include "search/candidate_pool.hpp"
#include "search/stalled.hpp"
#include "support/parallel.hpp"

namespace nearvote {

// A round is the search of a revised index for a run of queries. It has three steps:
//
// 1. The added index gives each query's distance to the nearest added point. Where there
//    is a lookout, that gives a bound on it during the next step instead, which is much faster.
// 2. The base is searched, and searched farther where removed points leave a ranking short. Most
//    rankings end before that distance, and go straight to the sink. The others are set aside.
// 3. For those, the added index is searched in full, and the two rankings are merged.
class RevisedIndex::Round {
 public:
  // A query's place in the round is its number less `first`, and `rows` has its row in the table.
  Round(const RevisedIndex& index, const QueryRows& queries, std::size_t first,
        std::vector<std::size_t> rows, bool is_whole_table, const Demand& demand,
        const RankingSinkFactory& make_sink, const Execution& execution)
      : index_(&index),
        queries_(&queries),
        first_(first),
        rows_(std::move(rows)),
        is_whole_table_(is_whole_table),
        demand_(&demand),
        make_sink_(&make_sink),
        execution_(&execution),
        gaps_(rows_.size(), kUnknown),
        stages_(rows_.size(), Stage::short_of_demand),
        set_aside_(rows_.size()) {}

  void run() {
    const bool measures_gaps = index_->added_ && !index_->lookout_;
    if (measures_gaps) measure_gaps();
    const Watch watch = [&](std::size_t searched, double reach) {
      return look_out(place_of(searched), reach);
    };
    const Screen screen = [&](std::size_t searched, std::span<const std::uint32_t> points) {
      return screens_out(place_of(searched), points);
    };
    // The base is searched by count, so its candidates may fall short of a demand for mass.
    const bool screens = demand_->screen && !measures_gaps && demand_->masses.empty();
    Demand of_base{.count = demand_->count,
                   .distances = demand_->distances || measures_gaps,
                   .screen = screens ? &screen : nullptr,
                   .takes_remainder = demand_->takes_remainder,
                   .watch = index_->lookout_ ? &watch : nullptr};
    while (search(*index_->base_, Stage::short_of_demand, of_base, [&] { return base_sink(); })) {
      of_base.count *= 2;
      of_base.takes_remainder = false;
    }
    if (!index_->added_) return;
    Demand of_added{.count = demand_->count, .distances = true, .mass = demand_->mass};
    if (!demand_->masses.empty())
      of_added.masses = demand_->masses.subspan(index_->first_added_point_);
    search(*index_->added_, Stage::set_aside, of_added, [&] { return merging_sink(); });
  }

 private:
  enum class Stage : std::uint8_t { short_of_demand, set_aside, delivered };

  static constexpr double kUnknown = -1;  // as a gap, it makes every ranking wait for the merge

  // This is the part of a base ranking that is not removed, with the points renumbered.
  struct Kept {
    std::vector<std::uint32_t> points;
    std::vector<std::uint8_t> tied;
    std::vector<double> distances;
    Remainder remainder;
  };

  // This is a base ranking that waits for the added points. A remainder lies outside its points.
  struct SetAside {
    std::vector<CandidatePool::Candidate> points;
    std::optional<double> remainder_distance;
  };

  // Searches a part for the queries at this stage, and says whether there were any.
  bool search(const PointIndex& part, Stage stage, Demand demand,
              const RankingSinkFactory& make_sink) {
    std::vector<std::size_t> rows;
    std::vector<double> radii;
    places_.clear();
    for (std::size_t place = 0; place < rows_.size(); ++place) {
      if (stages_[place] != stage) continue;
      places_.push_back(place);
      stages_[place] = Stage::delivered;  // unless the sink says otherwise
      if (demand.watch) gaps_[place] = kUnknown;
      rows.push_back(rows_[place]);
      if (demand_->has_radius()) radii.push_back(demand_->radius(first_ + place));
    }
    if (rows.empty()) return false;
    demand.radii = radii;
    demand.ceilings = {};
    runs_out_ = demand.count >= part.point_count();
    part.search(*queries_, rows, demand, make_sink, *execution_);
    return true;
  }

  // An index answers its queries in an order of its own, so each look-up here is a cache miss.
  std::size_t place_of(std::size_t searched) const {
    return places_.size() == rows_.size() ? searched : places_[searched];
  }

  void measure_gaps() {
    const auto record = [&](std::size_t place, const Ranking& ranking) {
      gaps_[place] = ranking.points.empty() ? ranking.remainder->distance : ranking.distances[0];
    };
    index_->added_->search(
        *queries_, rows_, {.distances = true, .takes_remainder = true}, [&] { return record; },
        *execution_);
  }

  bool look_out(std::size_t place, double reach) {
    // A search that may run out of base points needs the added ones however far they are.
    if (runs_out_) return true;
    const std::size_t row = is_whole_table_ ? first_ + place : rows_[place];
    const double gap = index_->lookout_->gap(std::get<Matrix>(*queries_), row, reach);
    gaps_[place] = gap;
    return gap < HUGE_VAL;
  }

  // No added point is among the query's neighbours. If no candidate is removed, these are right.
  bool screens_out(std::size_t place, std::span<const std::uint32_t> points) {
    constexpr std::size_t kMostRenumbered = 512;
    std::array<std::uint32_t, kMostRenumbered> renumbered;
    if (!index_->renumbered_.empty()) {
      if (points.size() > renumbered.size()) return false;
      for (std::size_t i = 0; i < points.size(); ++i) {
        renumbered[i] = index_->renumbered_[points[i]];
        if (renumbered[i] == kRemoved) return false;
      }
      points = std::span(renumbered).first(points.size());
    }
    return (*demand_->screen)(first_ + place, points);
  }

  RankingSink base_sink() {
    return [this, sink = (*make_sink_)(), kept = Kept(), outside = std::vector<std::uint32_t>()](
               std::size_t searched, const Ranking& found) mutable {
      const std::size_t place = place_of(searched);
      Ranking ranking = without_removed(found, kept);
      // A remainder with points beyond it may have too few left, so those are listed instead.
      const bool is_short = found.remainder ? found.remainder->outside.size() > found.points.size()
                                            : !meets_demand(ranking.points) && !runs_out_;
      if (is_short) {
        stages_[place] = Stage::short_of_demand;
        return;
      }

      // A ranking has no distances if the lookout saw nothing near.
      const bool may_gain = index_->added_ && (ranking.distances || ranking.points.empty());
      if (may_gain && gaps_[place] <= reach_of(ranking, place)) {
        set_aside(place, ranking);
        return;
      }
      if (ranking.remainder) {
        outside.assign(ranking.points.begin(), ranking.points.end());
        std::ranges::sort(outside);
        kept.remainder = {ranking.remainder->distance, outside};
        ranking.remainder = &kept.remainder;
      }
      if (!demand_->distances) ranking.distances = nullptr;
      sink(first_ + place, ranking);
    };
  }

  Ranking without_removed(const Ranking& ranking, Kept& kept) const {
    if (index_->renumbered_.empty()) return ranking;
    kept.points.resize(ranking.points.size());
    kept.tied.resize(ranking.points.size());
    kept.distances.resize(ranking.points.size());
    std::size_t size = 0;
    bool tied = false;  // with the last point that was kept
    for (std::size_t i = 0; i < ranking.points.size(); ++i) {
      tied = tied && ranking.tied && ranking.tied[i] != 0;
      const std::uint32_t point = index_->renumbered_[ranking.points[i]];
      if (point == kRemoved) continue;
      kept.points[size] = point;
      kept.tied[size] = std::exchange(tied, true) ? 1 : 0;
      kept.distances[size++] = ranking.distances ? ranking.distances[i] : 0;
    }
    return {std::span(kept.points).first(size), ranking.tied ? kept.tied.data() : nullptr,
            ranking.distances ? kept.distances.data() : nullptr, ranking.remainder};
  }

  bool meets_demand(std::span<const std::uint32_t> points) const {
    if (demand_->has_radius()) return true;
    if (demand_->masses.empty()) return points.size() >= demand_->count;
    double mass = 0;
    for (const std::uint32_t point : points) mass += demand_->masses[point];
    return mass >= demand_->mass;
  }

  // No added point beyond this distance belongs in the ranking.
  double reach_of(const Ranking& ranking, std::size_t place) const {
    if (demand_->has_radius()) return demand_->radius(first_ + place);
    const bool is_open = ranking.remainder || !meets_demand(ranking.points);
    return is_open ? HUGE_VAL : ranking.distances[ranking.points.size() - 1];
  }

  void set_aside(std::size_t place, const Ranking& ranking) {
    stages_[place] = Stage::set_aside;
    auto& waiting = set_aside_[place] = std::make_unique<SetAside>();
    waiting->points.reserve(ranking.points.size());
    for (std::size_t i = 0; i < ranking.points.size(); ++i)
      waiting->points.push_back({ranking.distances[i], ranking.points[i]});
    if (ranking.remainder) waiting->remainder_distance = ranking.remainder->distance;
  }

  RankingSink merging_sink() {
    return [this, sink = (*make_sink_)(), pool = CandidatePool(*demand_, false),
            outside = std::vector<std::uint32_t>()](std::size_t searched,
                                                    const Ranking& found) mutable {
      const std::size_t place = place_of(searched);
      const SetAside& waiting = *set_aside_[place];
      const double nearer_than = waiting.remainder_distance.value_or(HUGE_VAL);
      const auto offer_added = [&](auto is_wanted) {
        for (std::size_t i = 0; i < found.points.size(); ++i) {
          if (is_wanted(found.distances[i]))
            pool.offer(found.distances[i], added_point(found.points[i]));
        }
      };
      pool.start(first_ + place, 0);
      for (const auto& [distance, point] : waiting.points) pool.offer(distance, point);
      offer_added([&](double distance) { return distance < nearer_than; });
      if (waiting.remainder_distance) pool.tighten();
      if (!waiting.remainder_distance || pool.bound() < nearer_than) {
        sink(first_ + place, pool.rank());
        return;
      }

      list_outside(waiting, found, outside);
      if (found.distances[found.points.size() - 1] <= nearer_than) {
        const Remainder remainder{nearer_than, outside};
        Ranking ranking = pool.rank();
        ranking.remainder = &remainder;
        sink(first_ + place, ranking);
        return;
      }
      // The search may have to go past the remainder, which must then be listed.
      pool.offer_all_but(outside, index_->point_count(), nearer_than);
      offer_added([&](double distance) { return distance > nearer_than; });
      sink(first_ + place, pool.rank());
    };
  }

  // The points that are not at the distance of the base's remainder.
  void list_outside(const SetAside& waiting, const Ranking& found,
                    std::vector<std::uint32_t>& outside) const {
    outside.clear();
    for (const auto& candidate : waiting.points) outside.push_back(candidate.point);
    std::ranges::sort(outside);
    std::vector<bool> joins(index_->added_->point_count());
    for (std::size_t i = 0; i < found.points.size(); ++i)
      joins[found.points[i]] = found.distances[i] == waiting.remainder_distance;
    for (std::uint32_t point = 0; point < joins.size(); ++point) {
      if (!joins[point]) outside.push_back(added_point(point));
    }
  }

  std::uint32_t added_point(std::uint32_t point) const {
    return static_cast<std::uint32_t>(index_->first_added_point_ + point);
  }

  const RevisedIndex* index_;
  const QueryRows* queries_;
  std::size_t first_;
  std::vector<std::size_t> rows_;
  bool is_whole_table_;  // whether a query's number is its row
  const Demand* demand_;
  const RankingSinkFactory* make_sink_;
  const Execution* execution_;
  std::vector<double> gaps_;  // by place: the distance to the nearest added point
  bool runs_out_ = false;     // whether the search under way asks for every point
  std::vector<Stage> stages_;
  std::vector<std::unique_ptr<SetAside>> set_aside_;
  std::vector<std::size_t> places_;  // of the queries in the search under way
};

void RevisedIndex::rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                        const RankingSinkFactory& make_sink, const Execution& execution) const {
  // This bounds the memory of the rankings that are set aside.
  constexpr std::size_t kPointsPerRound = std::size_t{1} << 22;
  constexpr std::size_t kOverheadInPoints = 8;
  const std::size_t total = subset ? subset->size() : row_count_of(queries);
  const std::size_t per_round = ceil_div(kPointsPerRound, demand.count + kOverheadInPoints);
  for (std::size_t first = 0; first < total; first += per_round) {
    std::vector<std::size_t> rows(std::min(per_round, total - first));
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i] = subset ? (*subset)[first + i] : first + i;
    Round(*this, queries, first, std::move(rows), !subset, demand, make_sink,
          stalled_at(first, total, execution))
        .run();
  }
}

}  // namespace nearvote
