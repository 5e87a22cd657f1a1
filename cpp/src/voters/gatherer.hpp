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
  Neighborhood gather(const Ranking& ranking, std::span<const Absence> absences = {}) {
    if (electorate_->is_plain() && !ranking.remainder &&
        (!ranking.tied || electorate_->shares_ties())) {
      if (absences.empty()) return {ranking.points, nullptr, ranking.tied, ranking.distances};
      const bool lacks_only_first = absences.size() == 1 && absences[0].remaining_mass <= 0 &&
                                    absences[0].voter == ranking.points[0];
      if (lacks_only_first && !ranking.tied) {
        const double* distances = ranking.distances ? ranking.distances + 1 : nullptr;
        return {ranking.points.subspan(1), nullptr, nullptr, distances};
      }
    }
    absences_ = absences;
    return gather_groups(ranking);
  }

 private:
  Neighborhood gather_groups(const Ranking& ranking) {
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
    if (ranking.remainder && covered_ < ranks_) add_remainder(*ranking.remainder);
    return {std::span(voters_).first(size_), masses_.data(), tied_.data(),
            ranking.distances || ranking.remainder ? distances_.data() : nullptr};
  }

  Absence state_of(std::uint32_t voter) const {
    const auto found = std::ranges::lower_bound(absences_, voter, {}, &Absence::voter);
    if (found != absences_.end() && found->voter == voter) return *found;
    return {voter, voter, electorate_->mass(voter)};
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
        const Absence state = state_of(voter);
        if (state.remaining_mass > 0)
          add(state.stand_in, state.remaining_mass, size_ > group_start);
      }
    }
  }

  void add_by_priority(std::span<const std::uint32_t> points) {
    queue_.clear();
    for (const std::uint32_t point : points) {
      const std::uint32_t end = electorate_->first_voter(point + 1);
      double covered = covered_;  // a pile's later rows cannot rank once its first ones suffice
      for (auto voter = electorate_->first_voter(point); voter < end && covered < ranks_; ++voter) {
        const double mass = state_of(voter).remaining_mass;
        if (mass <= 0) continue;
        queue_.emplace_back(electorate_->priority(voter), voter);
        covered += mass;
      }
    }
    if (points.size() > 1) std::ranges::sort(queue_);
    for (const auto& [priority, voter] : queue_) {
      if (covered_ < ranks_) add(voter, state_of(voter).remaining_mass, false);
    }
  }

  void add_remainder(const Remainder& remainder) {
    distance_ = remainder.distance;
    excluded_.clear();
    for (const std::uint32_t point : remainder.outside) {
      const std::uint32_t end = electorate_->first_voter(point + 1);
      for (auto voter = electorate_->first_voter(point); voter < end; ++voter)
        excluded_.push_back(voter);
    }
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
  std::vector<std::uint32_t> voters_;
  std::vector<double> masses_;
  std::vector<double> distances_;
  std::vector<std::uint8_t> tied_;
  std::vector<std::pair<double, std::uint32_t>> queue_;
  std::vector<std::uint32_t> excluded_;
  std::vector<Bloc> blocs_;
};

}  // namespace nearvote
