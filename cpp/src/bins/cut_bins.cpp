// Where the bins lie: cuts at the mean of the widest axis, and then a few rounds of Lloyd's method.

#include <algorithm>
#include <numeric>
#include <queue>
#include <utility>

#include "nearvote/arithmetic.hpp"
#include "nearvote/bin_index.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

constexpr int kLloydRounds = 2;

// A cell is a run of the rows' order, and the cut that would divide it.
struct Cell {
  std::size_t begin, end;
  // Its mass times its spread along `axis`. The largest is cut first, which keeps the masses
  // within bounds, as a search needs, and still gives sparse regions finer bins.
  double size = 0;
  std::size_t axis = 0;
  double mean = 0;

  bool operator<(const Cell& other) const {
    return std::pair(size, begin) < std::pair(other.size, other.begin);
  }
};

class Cutter {
 public:
  Cutter(const Matrix& rows, std::span<const double> masses)
      : rows_(rows), masses_(masses), order_(rows.rows()), axes_(rows.columns()) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  // Each row's cell, numbered from 0.
  std::vector<std::int32_t> cut(std::size_t count) {
    std::priority_queue<Cell> cells;
    cells.push(measured(0, order_.size()));
    while (cells.size() < count && cells.top().size > 0) {
      Cell cell = cells.top();
      cells.pop();
      const auto is_low = [&](std::size_t row) {
        return rows_.row<float>(row)[cell.axis] < cell.mean;
      };
      std::size_t* const order = order_.data();
      const auto middle = static_cast<std::size_t>(
          std::stable_partition(order + cell.begin, order + cell.end, is_low) - order);
      if (middle == cell.begin || middle == cell.end) {  // its spread was only rounding
        cell.size = 0;
        cells.push(cell);
      } else {
        cells.push(measured(cell.begin, middle));
        cells.push(measured(middle, cell.end));
      }
    }
    std::vector<std::int32_t> cell_of_row(order_.size());
    for (; !cells.empty(); cells.pop()) {
      for (std::size_t i = cells.top().begin; i < cells.top().end; ++i) {
        cell_of_row[order_[i]] = static_cast<std::int32_t>(cells.size() - 1);
      }
    }
    return cell_of_row;
  }

 private:
  Cell measured(std::size_t begin, std::size_t end) {
    sums_.assign(axes_, 0);
    squares_.assign(axes_, 0);
    const float* origin = rows_.row<float>(order_[begin]);
    double mass = 0;
    for (std::size_t i = begin; i < end; ++i) {
      const float* row = rows_.row<float>(order_[i]);
      const double own = masses_[order_[i]];
      mass += own;
      for (std::size_t axis = 0; axis < axes_; ++axis) {
        const double gap = static_cast<double>(row[axis]) - origin[axis];
        sums_[axis] += own * gap;
        squares_[axis] += own * gap * gap;
      }
    }
    Cell cell{begin, end};
    for (std::size_t axis = 0; axis < axes_; ++axis) {
      const double squared_size = mass * squares_[axis] - sums_[axis] * sums_[axis];
      if (squared_size > cell.size) {
        cell = {begin, end, squared_size, axis, origin[axis] + sums_[axis] / mass};
      }
    }
    return cell;
  }

  Matrix rows_;
  std::span<const double> masses_;
  std::vector<std::size_t> order_;
  std::size_t axes_;
  std::vector<double> sums_, squares_;
};

// The means of the bins that have any row, ascending.
std::vector<float> centres_of(const Matrix& rows, std::span<const double> masses,
                              std::span<const std::int32_t> bins) {
  const std::size_t axes = rows.columns();
  const auto count = static_cast<std::size_t>(std::ranges::max(bins)) + 1;
  std::vector<double> totals(count);
  std::vector<double> sums(count * axes);
  for (std::size_t row = 0; row < bins.size(); ++row) {
    const auto bin = static_cast<std::size_t>(bins[row]);
    totals[bin] += masses[row];
    for (std::size_t axis = 0; axis < axes; ++axis) {
      sums[bin * axes + axis] += masses[row] * rows.row<float>(row)[axis];
    }
  }
  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t bin = 0; bin < count; ++bin) {
    if (totals[bin] > 0) order.emplace_back(sums[bin * axes] / totals[bin], bin);
  }
  std::ranges::sort(order);
  std::vector<float> centres;
  for (const auto& [place, bin] : order) {
    for (std::size_t axis = 0; axis < axes; ++axis) {
      centres.push_back(static_cast<float>(sums[bin * axes + axis] / totals[bin]));
    }
  }
  return centres;
}

}  // namespace

std::vector<float> cut_bins(const Matrix& rows, std::span<const double> masses, std::size_t count,
                            const Execution& execution) {
  require(rows.is_float() && rows.rows() > 0 && rows.columns() > 0 && masses.size() == rows.rows(),
          "Bins are cut from float32 rows with a mass each.");
  require(std::ranges::all_of(masses, [](double mass) { return mass > 0 && mass <= 1; }),
          "The masses must be above 0 and at most 1.");
  require(count > 0 && count <= kMaxBins, "There can be from 1 to 65,536 bins.");
  require_finite(rows, execution);
  const DefaultArithmetic arithmetic;
  std::vector<std::int32_t> bins = Cutter(rows, masses).cut(count);
  std::vector<float> centres = centres_of(rows, masses, bins);
  for (int round = 0; round < kLloydRounds; ++round) {
    std::vector<std::int32_t> own(centres.size() / rows.columns());
    std::iota(own.begin(), own.end(), 0);
    BinIndex({centres.data(), own.size(), rows.columns()}, own).find_bins(rows, bins, execution);
    centres = centres_of(rows, masses, bins);
  }
  return centres;
}

}  // namespace nearvote
