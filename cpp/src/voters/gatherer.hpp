#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "nearvote/held_out.hpp"
#include "voters/blocs.hpp"

namespace nearvote {

// A gatherer turns rankings of points into neighbourhoods of voters, by applying masses, the tie
// rule and absences. Its scratch memory belongs to one thread.
class Gatherer {
 public:
  Gatherer(const Electorate& electorate, std::size_t ranks)
      : electorate_(&electorate), ranks_(static_cast<double>(ranks)) {}

  // The absences are ordered by voter.
  Neighborhood gather(Ranking ranking, std::span<const Absence> absences = {}) {
    if (!ranking.remainder && (!ranking.tied || electorate_->shares_ties())) {
      const Turnout turnout = electorate_->turnout_of(ranking.points);
      if (turnout != Turnout::any && (absences.empty() || drop_absent_first(ranking, absences))) {
        return turnout == Turnout::one_row ? of_single_rows(ranking) : with_masses(ranking);
      }
    }
    absences_ = absences;
    size_ = 0;
    covered_ = 0;
    if (!electorate_->shares_ties()) {
      add_by_priority(ranking);
    } else if (absences.empty()) {
      add_sharing(ranking, [&](std::uint32_t voter) { return untouched(voter); });
    } else {
      add_sharing(ranking, [&](std::uint32_t voter) { return state_of(voter); });
    }
    if (ranking.remainder && covered_ < ranks_) add_remainder(*ranking.remainder);
    return {std::span(voters_).first(size_), masses_.data(),
            reinterpret_cast<const std::uint8_t*>(tied_.data()),
            ranking.distances || ranking.remainder ? distances_.data() : nullptr};
  }

 private:
  // A store of a plain byte could alias anything, and would have every member read again.
  enum class Mark : std::uint8_t {};

  // Deals with the usual absence, that of the nearest point alone, and says whether it was that.
  static bool drop_absent_first(Ranking& ranking, std::span<const Absence> absences) {
    if (absences.size() > 1 || absences[0].remaining_mass > 0 ||
        absences[0].voter != ranking.points[0] || ranking.end_of_tie(0) > 1) {
      return false;
    }
    ranking = {ranking.points.subspan(1), ranking.tied ? ranking.tied + 1 : nullptr,
               ranking.distances ? ranking.distances + 1 : nullptr};
    return true;
  }

  Neighborhood of_single_rows(const Ranking& ranking) const {
    const auto ranks = static_cast<std::size_t>(ranks_);
    const std::size_t size = ranking.points.size();
    const auto points = ranking.points.first(size > ranks ? ranking.end_of_tie(ranks - 1) : size);
    return {points, nullptr, ranking.tied, ranking.distances};
  }

  // For points with one voter each.
  Neighborhood with_masses(const Ranking& ranking) {
    const std::span<const std::uint32_t> points = ranking.points;
    reserve(points.size());
    std::size_t size = 0;
    for (double covered = 0; size < points.size(); ++size) {
      if (covered >= ranks_ && !ranking.is_tied(size)) break;
      masses_[size] = electorate_->mass(points[size]);
      covered += masses_[size];
    }
    return {points.first(size), masses_.data(), ranking.tied, ranking.distances};
  }

  Absence untouched(std::uint32_t voter) const { return {voter, voter, electorate_->mass(voter)}; }

  Absence state_of(std::uint32_t voter) const {
    const auto found = std::ranges::lower_bound(absences_, voter, {}, &Absence::voter);
    return found != absences_.end() && found->voter == voter ? *found : untouched(voter);
  }

  void reserve(std::size_t size) {
    if (size <= voters_.size()) return;
    voters_.resize(2 * size);
    masses_.resize(2 * size);
    distances_.resize(2 * size);
    tied_.resize(2 * size);
  }

  void add(std::uint32_t voter, double mass, bool tied) {
    reserve(size_ + 1);
    voters_[size_] = voter;
    masses_[size_] = mass;
    distances_[size_] = distance_;
    tied_[size_++] = Mark{tied};
    covered_ += mass;
  }

  // This is the hot path among piles, so it does the work of add() in local variables.
  template <class StateOf>
  void add_sharing(const Ranking ranking, StateOf state_of_voter) {
    reserve(electorate_->most_voters_at(ranking.points.size()));
    std::uint32_t* voters = voters_.data();
    double* masses = masses_.data();
    double* distances = distances_.data();
    Mark* tied = tied_.data();
    std::size_t size = 0;
    double covered = 0;
    for (std::size_t i = 0, group_start = 0; i < ranking.points.size(); ++i) {
      if (!ranking.is_tied(i)) {
        if (covered >= ranks_) break;
        group_start = size;
      }
      const double distance = ranking.distances ? ranking.distances[i] : 0;
      electorate_->for_each_voter(ranking.points[i], [&](std::uint32_t voter) {
        const Absence state = state_of_voter(voter);
        voters[size] = state.stand_in;
        masses[size] = state.remaining_mass;
        distances[size] = distance;
        tied[size] = Mark{size > group_start};
        covered += state.remaining_mass;
        size += state.remaining_mass > 0 ? 1 : 0;
      });
    }
    size_ = size;
    covered_ = covered;
  }

  void add_by_priority(const Ranking& ranking) {
    const std::span<const std::uint32_t> points = ranking.points;
    for (std::size_t begin = 0, end = 0; begin < points.size() && covered_ < ranks_; begin = end) {
      end = ranking.end_of_tie(begin);
      distance_ = ranking.distances ? ranking.distances[begin] : 0;
      queue_.clear();
      for (std::size_t i = begin; i < end; ++i) queue_voters(points[i]);
      if (end - begin > 1) std::ranges::sort(queue_);
      for (const auto& [priority, voter] : queue_) {
        if (covered_ < ranks_) add(voter, state_of(voter).remaining_mass, false);
      }
    }
  }

  // A pile's later rows cannot rank once its first ones suffice.
  void queue_voters(std::uint32_t point) {
    double covered = covered_;
    const auto queue = [&](std::uint32_t voter) {
      const double mass = state_of(voter).remaining_mass;
      if (mass > 0) queue_.emplace_back(electorate_->priority(voter), voter);
      covered += mass;
    };
    queue(point);
    const std::uint32_t end = electorate_->first_further(point + 1);
    for (auto voter = electorate_->first_further(point); voter < end && covered < ranks_; ++voter) {
      queue(voter);
    }
  }

  void add_remainder(const Remainder& remainder) {
    distance_ = remainder.distance;
    excluded_.clear();
    for (const std::uint32_t point : remainder.outside) {
      electorate_->for_each_voter(point, [&](std::uint32_t voter) { excluded_.push_back(voter); });
    }
    std::ranges::sort(excluded_);
    electorate_->shares_ties() ? add_blocs() : add_first_by_priority();
  }

  // An absence changes its voter, which therefore speaks alone.
  void add_blocs() {
    const std::size_t group_start = size_;
    const auto outside = std::ssize(excluded_);
    for (const Absence& absence : absences_) {
      if (std::binary_search(excluded_.begin(), excluded_.begin() + outside, absence.voter))
        continue;
      excluded_.push_back(absence.voter);
      if (absence.remaining_mass > 0)
        add(absence.stand_in, absence.remaining_mass, size_ > group_start);
    }
    electorate_->blocs()->list(excluded_, blocs_);
    for (const Bloc& bloc : blocs_) add(bloc.voter, bloc.mass, size_ > group_start);
  }

  void add_first_by_priority() {
    for (const std::uint32_t voter : electorate_->blocs()->order()) {
      if (covered_ >= ranks_) break;
      const double mass = state_of(voter).remaining_mass;
      if (mass > 0 && !std::ranges::binary_search(excluded_, voter)) add(voter, mass, false);
    }
  }

  const Electorate* electorate_;
  double ranks_;
  std::span<const Absence> absences_;
  std::size_t size_ = 0;
  double covered_ = 0;
  double distance_ = 0;
  Buffer<std::uint32_t> voters_;
  Buffer<double> masses_;
  Buffer<double> distances_;
  Buffer<Mark> tied_;
  std::vector<std::pair<double, std::uint32_t>> queue_;
  std::vector<std::uint32_t> excluded_;
  std::vector<Bloc> blocs_;
};

}  // namespace nearvote
