#include "learning/soft_vote.hpp"

#include <algorithm>
#include <cmath>

#include "support/parallel.hpp"

namespace nearvote {
namespace {

// Added to a row's total vote, for a row that nobody may vote for. Slopes are divided by the
// total, so with less they could overflow at the largest masses and targets.
constexpr float kLeastTotal = 1e-20F;
// The closeness of a row to a repeat of itself: exp(-1), as distances are softened to at least 1.
constexpr float kOwnCloseness = 0.36787944F;
// Added to the share of the right class, so that no wrongly labelled row can rule the loss.
constexpr float kLeastShare = 0.015F;
// Added to the mean squared error, so that a perfect fit has a finite loss.
constexpr double kLeastSquaredError = 1e-4;

}  // namespace

SoftVote::SoftVote(const LocatedRows& data, std::size_t dimensions)
    : data_(data), dimensions_(dimensions), target_count_(data.target_count()) {}

double SoftVote::differentiate(std::span<const std::uint32_t> rows, const float* points,
                               float* gradient) {
  gather(rows, points);
  pairs_.resize(rows_ * padded_);
  for (std::size_t first = 0; first < rows_; first += kPanelWidth) {
    weigh(panel_at(first, &pairs_[first * rows_]));
  }
  add_own_votes(rows);
  const double loss = target_count_ == 0 ? score_classes(rows)
                                         : std::log(score_targets(rows) + kLeastSquaredError) / 2;
  for (std::size_t first = 0; first < rows_; first += kPanelWidth) {
    pull(panel_at(first, &pairs_[first * rows_]));
  }
  // A row's gradient is the sum over its pairs of pull x (its point - the other's point).
  float* pulled = points_by_axis_.data();  // no longer needed
  kernels_.transpose(pulled_points_.data(), dimensions_, padded_, pulled);
  for (std::size_t row = 0; row < rows_; ++row) {
    const float pull_sum = pull_sums_[row];
    for (std::size_t i = row * dimensions_; i < (row + 1) * dimensions_; ++i) {
      gradient[i] = pull_sum * points_[i] - pulled[i];
    }
  }
  return loss;
}

double SoftVote::validate(std::span<const std::uint32_t> rows, std::size_t scored,
                          const float* points) {
  gather(rows, points);
  pairs_.resize(rows_ * kPanelWidth);
  for (std::size_t first = 0; first < scored; first += kPanelWidth) {
    weigh(panel_at(first, pairs_.data()));
  }
  add_own_votes(rows.first(scored));
  return target_count_ == 0 ? score_classes(rows.first(scored)) : score_targets(rows.first(scored));
}

void SoftVote::gather(std::span<const std::uint32_t> rows, const float* points) {
  rows_ = rows.size();
  padded_ = ceil_div(rows_, kPanelWidth) * kPanelWidth;
  for (auto* column :
       {&masses_, &squared_norms_, &totals_, &agreeing_, &if_same_, &if_other_, &pull_sums_}) {
    column->assign(padded_, 0);
  }
  classes_.assign(padded_, 0);
  groups_.assign(padded_, 0);
  points_.resize(padded_ * dimensions_);
  points_by_axis_.resize(dimensions_ * padded_);
  pulled_points_.resize(dimensions_ * padded_);
  if (target_count_ > 0) {
    scratch_panel_.resize(rows_ * kPanelWidth);
    voter_then_query_.assign(2 * (target_count_ + 1) * padded_, 0);
    query_then_voter_.resize(voter_then_query_.size());
    target_sums_.resize(target_count_ * padded_);
  }

  for (std::size_t row = 0; row < rows_; ++row) {
    const std::size_t place = rows[row];
    masses_[row] = data_.masses[place];
    groups_[row] = data_.groups[place];
    if (target_count_ == 0) {
      classes_[row] = data_.classes[place];
    } else {
      voter_then_query_[target_count_ * padded_ + row] = masses_[row];
    }
    for (std::size_t target = 0; target < target_count_; ++target) {
      voter_then_query_[target * padded_ + row] =
          masses_[row] * data_.targets[place * target_count_ + target];
    }
  }

  // Distances come from dot products, which lose least to rounding near the origin.
  std::fill(std::copy_n(points, rows_ * dimensions_, points_.begin()), points_.end(), 0.0F);
  kernels_.centre(points_.data(), rows_, dimensions_);
  kernels_.transpose(points_.data(), padded_, dimensions_, points_by_axis_.data());
  float* norms = squared_norms_.data();
  for (std::size_t axis = 0; axis < dimensions_; ++axis) {
    float* values = &points_by_axis_[axis * padded_];
    for (std::size_t row = 0; row < padded_; ++row) {
      norms[row] += values[row] * values[row];
      values[row] *= -2;
    }
  }
}

Panel SoftVote::panel_at(std::size_t first, float* values) const {
  const std::int32_t* classes = target_count_ == 0 ? classes_.data() : nullptr;
  return {values, rows_, first, masses_.data(), classes, groups_.data()};
}

void SoftVote::weigh(const Panel& panel) {
  kernels_.multiply({.rows = rows_,
                     .depth = dimensions_,
                     .columns = kPanelWidth,
                     .left = points_.data(),
                     .left_row_stride = dimensions_,
                     .left_depth_stride = 1,
                     .right = &points_by_axis_[panel.first],
                     .right_stride = padded_,
                     .out = panel.values,
                     .out_stride = kPanelWidth});
  kernels_.weigh_pairs(panel, squared_norms_.data(), totals_.data(), agreeing_.data(),
                       scratch_panel_.data());
  if (target_count_ == 0) return;
  kernels_.multiply({.rows = target_count_,
                     .depth = rows_,
                     .columns = kPanelWidth,
                     .left = voter_then_query_.data(),
                     .left_row_stride = padded_,
                     .left_depth_stride = 1,
                     .right = scratch_panel_.data(),
                     .right_stride = kPanelWidth,
                     .out = &target_sums_[panel.first],
                     .out_stride = padded_});
}

void SoftVote::add_own_votes(std::span<const std::uint32_t> scored) {
  // A batch holds only this share of the other rows, so it gets the same share of the repeats.
  const float share = static_cast<float>(rows_) / static_cast<float>(data_.masses.size());
  for (std::size_t row = 0; row < scored.size(); ++row) {
    const float vote = kOwnCloseness * share * data_.repeat_masses[scored[row]];
    totals_[row] += vote;
    agreeing_[row] += vote;
    for (std::size_t target = 0; target < target_count_; ++target) {
      target_sums_[target * padded_ + row] +=
          vote * data_.targets[scored[row] * target_count_ + target];
    }
  }
}

double SoftVote::score_classes(std::span<const std::uint32_t> scored) {
  double all_mass = 0;
  for (const std::uint32_t place : scored) all_mass += data_.masses[place];
  double loss = 0;
  for (std::size_t row = 0; row < scored.size(); ++row) {
    const auto weight = static_cast<float>(data_.masses[scored[row]] / all_mass);
    const float total = totals_[row] + kLeastTotal;
    const float right = agreeing_[row] / total;
    loss -= weight * std::log((right + kLeastShare) / (1 + kLeastShare));
    const float slope = weight / (total * (right + kLeastShare));
    if_same_[row] = slope * (1 - right);
    if_other_[row] = -slope * right;
  }
  return loss;
}

double SoftVote::score_targets(std::span<const std::uint32_t> scored) {
  const auto mean_of = [&](std::size_t row, std::size_t target) {
    return target_sums_[target * padded_ + row] / (totals_[row] + kLeastTotal);
  };
  const auto error_of = [&](std::size_t row, std::size_t target) {
    return mean_of(row, target) - data_.targets[scored[row] * target_count_ + target];
  };
  double all_mass = 0;
  double squared_error = 0;
  for (std::size_t row = 0; row < scored.size(); ++row) {
    const float mass = data_.masses[scored[row]];
    for (std::size_t target = 0; target < target_count_; ++target) {
      all_mass += mass;
      squared_error += mass * error_of(row, target) * error_of(row, target);
    }
  }
  squared_error /= all_mass;

  const std::size_t half = (target_count_ + 1) * padded_;
  float* as_query = &voter_then_query_[half];
  const double scale = -1 / (all_mass * (squared_error + kLeastSquaredError));
  for (std::size_t row = 0; row < scored.size(); ++row) {
    const float weight =
        static_cast<float>(scale * data_.masses[scored[row]]) / (totals_[row] + kLeastTotal);
    for (std::size_t target = 0; target < target_count_; ++target) {
      const float slope = weight * error_of(row, target);
      as_query[target * padded_ + row] = slope;
      as_query[target_count_ * padded_ + row] -= slope * mean_of(row, target);
    }
  }
  std::copy_n(as_query, half, query_then_voter_.begin());
  std::copy_n(voter_then_query_.begin(), half, &query_then_voter_[half]);
  return squared_error;
}

void SoftVote::pull(const Panel& panel) {
  if (target_count_ > 0) {
    kernels_.multiply({.rows = rows_,
                       .depth = 2 * (target_count_ + 1),
                       .columns = kPanelWidth,
                       .left = voter_then_query_.data(),
                       .left_row_stride = 1,
                       .left_depth_stride = padded_,
                       .right = &query_then_voter_[panel.first],
                       .right_stride = padded_,
                       .out = scratch_panel_.data(),
                       .out_stride = kPanelWidth});
  }
  kernels_.pull_pairs(panel, if_same_.data(), if_other_.data(), scratch_panel_.data(),
                      pull_sums_.data());
  kernels_.multiply({.rows = dimensions_,
                     .depth = rows_,
                     .columns = kPanelWidth,
                     .left = points_.data(),
                     .left_row_stride = 1,
                     .left_depth_stride = dimensions_,
                     .right = panel.values,
                     .right_stride = kPanelWidth,
                     .out = &pulled_points_[panel.first],
                     .out_stride = padded_});
}

}  // namespace nearvote
