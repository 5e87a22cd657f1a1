#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "nearvote/shortlists.hpp"
#include "support/moments.hpp"
#include "support/require.hpp"

namespace nearvote {

// A shortlist writer fills the columns of Shortlists, one list after another.
class ShortlistWriter {
 public:
  // A member is a voter of a neighbourhood, or an entry of another list.
  struct Member {
    const Outcomes* outcomes;
    std::size_t voter;
    double mass;

    std::int32_t label() const { return outcomes->labels[voter]; }
    Moments moments(std::size_t target) const {
      const std::size_t cell = voter * outcomes->task.targets_per_row() + target;
      return {mass, outcomes->targets[cell],
              outcomes->variances.empty() ? 0 : outcomes->variances[cell]};
    }
  };

  ShortlistWriter(bool shares_ties, const Outcomes& like, std::size_t expected_entries)
      : out_{.shares_ties = shares_ties, .outcomes = {like.task}} {
    out_.distances.reserve(expected_entries);
    out_.priorities.reserve(shares_ties ? 0 : expected_entries);
    out_.outcomes.labels.reserve(like.task.labels_per_row() * expected_entries);
    out_.outcomes.targets.reserve(like.task.targets_per_row() * expected_entries);
    out_.outcomes.variances.reserve(like.task.targets_per_row() * expected_entries);
  }

  const Shortlists::Columns& columns() const { return out_; }

  void add_one(Position position, const Member& member) { add_entry(position, {&member, 1}); }

  // Members that share their ranks. Reorders them.
  void add_group(Position position, std::span<Member> members) {
    if (members.size() == 1 || !out_.outcomes.task.classifies()) {
      add_entry(position, members);
      return;
    }
    std::ranges::sort(members, {}, &Member::label);
    for (std::size_t begin = 0, end = 0; begin < members.size(); begin = end) {
      while (end < members.size() && members[end].label() == members[begin].label()) ++end;
      add_entry(position, members.subspan(begin, end - begin));
    }
  }

  // The first voters of a neighbourhood in which none is tied or has a priority.
  void add_untied(const Neighborhood& near, std::size_t count, const Outcomes& outcomes) {
    const auto gather = [&](auto& column, const auto& source, std::size_t width) {
      auto* out = extend(column, count * width);
      for (std::size_t j = 0; j < width; ++j) {
        for (std::size_t i = 0; i < count; ++i) {
          out[i * width + j] = source.empty() ? 0 : source[near.voters[i] * width + j];
        }
      }
    };
    add_masses(near.masses, count);
    std::copy_n(near.distances, count, extend(out_.distances, count));
    gather(out_.outcomes.labels, outcomes.labels, outcomes.task.labels_per_row());
    gather(out_.outcomes.targets, outcomes.targets, outcomes.task.targets_per_row());
    gather(out_.outcomes.variances, outcomes.variances, outcomes.task.targets_per_row());
  }

  void copy_entries(const Shortlists::Columns& from, std::size_t begin, std::size_t end) {
    const auto copy = [&](auto& column, const auto& source, std::size_t width) {
      const std::size_t count = (end - begin) * width;
      std::copy_n(source.data() + begin * width, count, extend(column, count));
    };
    add_masses(from.masses.empty() ? nullptr : from.masses.data() + begin, end - begin);
    copy(out_.distances, from.distances, 1);
    copy(out_.priorities, from.priorities, out_.shares_ties ? 0 : 1);
    copy(out_.outcomes.labels, from.outcomes.labels, out_.outcomes.task.labels_per_row());
    copy(out_.outcomes.targets, from.outcomes.targets, out_.outcomes.task.targets_per_row());
    copy(out_.outcomes.variances, from.outcomes.variances, out_.outcomes.task.targets_per_row());
  }

  bool is_list_empty() const { return out_.starts.back() == out_.distances.size(); }

  void end_list(std::uint32_t place) {
    require(out_.distances.size() <= kMaxRows, "A batch of shortlists holds too many entries.");
    out_.places.push_back(place);
    out_.starts.push_back(out_.distances.size());
  }

  Shortlists finish() && { return Shortlists(std::move(out_)); }

 private:
  // Returns the new room, which is unset.
  template <class T>
  static T* extend(Buffer<T>& column, std::size_t more) {
    column.resize(column.size() + more);
    return column.data() + column.size() - more;
  }

  // Comes before the entries' distances. Null stands for ones, which take no room until an entry
  // has another mass.
  void add_masses(const double* masses, std::size_t count) {
    if (out_.masses.empty()) {
      if (!masses || std::all_of(masses, masses + count, [](double m) { return m == 1; })) return;
      out_.masses.reserve(out_.distances.capacity());
      out_.masses.assign(out_.distances.size(), 1.0);
    }
    double* out = extend(out_.masses, count);
    for (std::size_t i = 0; i < count; ++i) out[i] = masses ? masses[i] : 1.0;
  }

  [[gnu::always_inline]] void add_entry(Position position, std::span<const Member> members) {
    double mass = 0;
    for (const Member& member : members) mass += member.mass;
    if (mass != 1 || !out_.masses.empty()) add_masses(&mass, 1);
    out_.distances.push_back(position.distance);
    if (!out_.shares_ties) out_.priorities.push_back(position.priority);
    if (out_.outcomes.task.classifies()) out_.outcomes.labels.push_back(members[0].label());
    for (std::size_t j = 0; j < out_.outcomes.task.targets_per_row(); ++j) {
      Moments sum = members[0].moments(j);
      for (const Member& member : members.subspan(1)) sum = sum + member.moments(j);
      out_.outcomes.targets.push_back(sum.mean());
      out_.outcomes.variances.push_back(sum.variance());
    }
  }

  Shortlists::Columns out_;
};

}  // namespace nearvote
