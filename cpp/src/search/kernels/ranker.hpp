#pragma once

#include "exact.hpp"
#include "key_sorter.hpp"
#include "selector.hpp"

NEARVOTE_KERNEL_BEGIN

// Puts a query's candidates in exact order and hands them to the sink. Keys decide where they
// differ by more than the margin, and the float64 formula decides the rest.
class Ranker {
 public:
  Ranker(const PointSet& set, const SearchJob& job) : set_(&set), job_(&job), exact_(set) {}

  // The sorted keys that met the demand in the last deliver().
  std::span<const float> needed_keys() const { return {sorter_.keys(), needed_}; }

  // Whether the demand's screen dealt with the query, which then needs no ranking.
  NEARVOTE_INLINE bool screens_out(const Query& query, Selector& selector) {
    const Screen* screen = job_->demand.screen;
    KeyList& candidates = selector.candidates();
    return screen && !job_->demand.has_radius() && !is_watched(query, selector) &&
           (*screen)(query.number(), {candidates.points(), candidates.size()});
  }

  [[gnu::noinline]] void deliver(const Query& query, Selector& selector) {
    KeyList& candidates = selector.candidates();
    const std::size_t size = candidates.size();
    if (size == 0) {
      (*job_->sink)(query.number(), {});
      return;
    }
    if (job_->demand.distances) exact_.prefetch({candidates.points(), size});
    sorter_.sort(candidates);
    if (size > distances_.size()) [[unlikely]]
      grow(size);
    needed_ = selector.counts_points()    ? std::min(selector.count(), size)
              : job_->demand.has_radius() ? size
                                          : count_to_meet_mass(query, size);
    std::size_t end = needed_;

    any_tied_ = has_tie_marks_ = false;
    const float* keys = sorter_.keys();
    for (std::size_t i = 0; i < end;) {
      const LaneMask close =
          lanes_at_most(load(keys + i + 1), query.margin().widen(load(keys + i)));
      const std::size_t first = i + static_cast<std::size_t>(std::countr_zero(close));
      if (close == 0 || first >= end) {
        i += kLanes;
        continue;
      }
      i = order_close_keys(query, first, size);
      // In its true order, a run may meet a demand for mass anywhere.
      if (!selector.counts_points()) end = std::max(end, i);
    }
    while (any_tied_ && end < size && tied_[end] != 0) ++end;
    if (job_->demand.has_radius()) end = count_within_radius(query, end);
    hand_over(query, {sorter_.points(), end},
              is_watched(query, selector) || job_->demand.distances);
  }

 private:
  NEARVOTE_INLINE bool is_watched(const Query& query, const Selector& selector) {
    const Watch* watch = job_->demand.watch;
    if (!watch) return false;
    if (std::exchange(last_shown_, query.number()) == query.number()) return is_watched_;
    const Margin& margin = query.margin();
    const float key = margin.widen(selector.bound());
    const double reach = (margin.squares_keys ? std::sqrt(key) : key) / set_->frame.unit;
    is_watched_ = (*watch)(query.number(), key < kUnbounded ? reach : HUGE_VAL);
    return is_watched_;
  }

  // How many of the sorted candidates that takes, or all of them.
  [[gnu::noinline]] std::size_t count_to_meet_mass(const Query& query, std::size_t size) {
    const Demand& demand = job_->demand;
    const std::uint32_t* points = sorter_.points();
    const auto mass_at = [&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
      return points[i] == query.own_point() ? 0 : demand.masses[points[i]];
    };
    std::size_t count = 0;
    double mass = 0;
    // Four at a time at first, since each addition to the total waits for the one before.
    for (; count + 4 <= size; count += 4) {
      const double of_four =
          (mass_at(count) + mass_at(count + 1)) + (mass_at(count + 2) + mass_at(count + 3));
      if (mass + of_four >= demand.mass) break;
      mass += of_four;
    }
    for (; count < size && mass < demand.mass; ++count) mass += mass_at(count);
    return count;
  }

  // Only the margin has let in points beyond the radius, so they are few, and the last in order.
  [[gnu::noinline]] std::size_t count_within_radius(const Query& query, std::size_t count) {
    const double radius = job_->demand.radius(query.number());
    for (; count > 0; --count) {
      double distance = 0;
      exact_.measure(query.values(), {sorter_.points() + count - 1, 1}, &distance);
      if (in_form(distance, set_->metric.form) <= radius) break;
    }
    return count;
  }

  // Orders the run of keys from `first` on that the margin cannot tell apart. Returns its end.
  [[gnu::noinline]] std::size_t order_close_keys(const Query& query, std::size_t first,
                                                 std::size_t size) {
    const float* keys = sorter_.keys();
    std::size_t end = first + 2;
    while (end < size && keys[end] <= query.margin().widen(keys[end - 1])) ++end;
    const std::span<std::uint32_t> points(sorter_.points() + first, end - first);
    exact_.prefetch(points);
    exact_.measure(query.values(), points, distances_.data());
    order_by_distance(points);
    mark_ties(first, points.size(), size);
    return end;
  }

  // Sorts the points together with the front of `distances_`.
  void order_by_distance(std::span<std::uint32_t> points) {
    const std::span<double> distances(distances_.data(), points.size());
    if (std::is_sorted(distances.begin(), distances.end())) return;
    measured_.resize(points.size());
    for (std::size_t i = 0; i < points.size(); ++i) measured_[i] = {distances[i], points[i]};
    const auto put = [&](std::size_t place, std::size_t i) {
      distances[place] = measured_[i].first;
      points[place] = measured_[i].second;
    };
    if (points.size() > kLanes) {
      // Rounded data give long runs that differ in the last bits, which float32 offsets can hold.
      offsets_.truncate(0);
      offsets_.reserve(points.size());
      const double least = *std::min_element(distances.begin(), distances.end());
      for (std::uint32_t i = 0; i < points.size(); ++i) {
        const double offset = std::min((distances[i] - least) * set_->frame.unit, Frame::kEdge);
        offsets_.append(static_cast<float>(offset), i, kUnbounded);
      }
      offset_sorter_.sort(offsets_);
      for (std::size_t i = 0; i < points.size(); ++i) put(i, offset_sorter_.points()[i]);
      if (std::is_sorted(distances.begin(), distances.end())) return;
    }
    std::sort(measured_.begin(), measured_.end());
    for (std::size_t i = 0; i < points.size(); ++i) put(i, i);
  }

  // The front of `distances_` belongs to `count` places from `first` on, in a ranking of `size`.
  void mark_ties(std::size_t first, std::size_t count, std::size_t size) {
    if (!std::exchange(has_tie_marks_, true)) std::fill_n(tied_.data(), size, 0);
    const double* distances = distances_.data();
    std::uint8_t* tied = &tied_[first];
    bool any_tied = any_tied_;
    for (std::size_t i = 1; i < count; ++i) {
      tied[i] = distances[i] == distances[i - 1] ? 1 : 0;
      any_tied = any_tied || tied[i] != 0;
    }
    any_tied_ = any_tied;
  }

  NEARVOTE_INLINE void hand_over(const Query& query, std::span<const std::uint32_t> points,
                                 bool with_distances) {
    Ranking ranking{points, any_tied_ ? tied_.data() : nullptr};
    if (with_distances) {
      exact_.measure(query.values(), points, distances_.data());
      if (set_->metric.form != DistanceForm::plain) {
        for (std::size_t i = 0; i < points.size(); ++i)
          distances_[i] = in_form(distances_[i], set_->metric.form);
      }
      ranking.distances = distances_.data();
    }
    (*job_->sink)(query.number(), ranking);
  }

  [[gnu::noinline]] void grow(std::size_t size) {
    distances_.resize(size + size / 2);
    tied_.resize(distances_.size());
  }

  const PointSet* set_;
  const SearchJob* job_;
  ExactDistance exact_;
  KeySorter sorter_;
  Buffer<double> distances_;
  Buffer<std::uint8_t> tied_;
  std::size_t needed_ = 0;
  bool has_tie_marks_ = false;
  bool any_tied_ = false;
  std::size_t last_shown_ = SIZE_MAX;  // to the watch, which answered `is_watched_`
  bool is_watched_ = false;
  KeyList offsets_;
  KeySorter offset_sorter_;
  std::vector<std::pair<double, std::uint32_t>> measured_;
};

NEARVOTE_KERNEL_END
