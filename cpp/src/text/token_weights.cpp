// Dual coordinate descent (Hsieh et al., 2008), which needs no learning rate.

#include "nearvote/token_weights.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <vector>

#include "support/parallel.hpp"
#include "support/require.hpp"
#include "text/mix.hpp"

namespace nearvote {
namespace {

constexpr std::size_t kPassesPerPenalty = 3;

// The models that each leave out a fold, and the one of all rows, are fitted in the lanes of a
// vector. So together they cost little more than one.
constexpr std::size_t kLanes = kScoreFolds + 1;
struct alignas(kLanes * sizeof(float)) Lanes : std::array<float, kLanes> {};

// A descent is the fit of one output.
class Descent {
 public:
  Descent(const LinearProblem& problem, std::span<const float> squared_lengths, std::size_t output)
      : problem_(&problem),
        squared_lengths_(squared_lengths),
        targets_(problem.targets.subspan(output * squared_lengths.size(), squared_lengths.size())),
        weights_(problem.token_factors.size()),
        duals_(targets_.size()),
        order_(targets_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  // The rows come in a new order each time, without which the descent is slow.
  void pass(float penalty) {
    for (std::size_t i = order_.size(); i > 1; --i) {
      std::swap(order_[i - 1], order_[mix(mix(++draws_)) % i]);
    }
    for (const std::size_t row : order_) step(row, penalty / problem_->masses[row]);
  }

  // Writes each row's score in its own fold's lane, and returns their loss.
  double validate(std::span<float> scores) const {
    double loss = 0;
    for (std::size_t row = 0; row < scores.size(); ++row) {
      scores[row] = predict(row)[problem_->folds[row]];
      const double error = targets_[row] - scores[row];
      if (!is_beyond(error, row)) loss += problem_->masses[row] * error * error;
    }
    return loss;
  }

  void write_weights(std::span<float> out) const {
    for (std::size_t token = 0; token < out.size(); ++token) out[token] = weights_[token].back();
  }

 private:
  std::span<const std::uint32_t> places(std::size_t row) const {
    const auto starts = problem_->starts;
    return problem_->places.subspan(starts[row], starts[row + 1] - starts[row]);
  }

  bool is_beyond(double error, std::size_t row) const {
    return problem_->is_hinged && error * targets_[row] < 0;
  }

  Lanes predict(std::size_t row) const {
    Lanes sums{};
    for (const std::uint32_t place : places(row)) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) sums[lane] += weights_[place][lane];
    }
    for (float& sum : sums) sum *= problem_->row_factors[row];
    return sums;
  }

  // At the optimum, a row's dual is its error divided by the penalty.
  void step(std::size_t row, float penalty) {
    const Lanes scores = predict(row);
    Lanes changes{};
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      if (lane == problem_->folds[row] && lane < kScoreFolds) continue;
      float& dual = duals_[row][lane];
      const float error = targets_[row] - scores[lane];
      float best = dual + (error - penalty * dual) / (squared_lengths_[row] + penalty);
      if (is_beyond(best, row)) best = 0;
      changes[lane] = (best - dual) * problem_->row_factors[row];
      dual = best;
    }
    if (changes == Lanes{}) return;
    for (const std::uint32_t place : places(row)) {
      const float factor = problem_->token_factors[place];
      Lanes weights = weights_[place];
      for (std::size_t i = 0; i < kLanes; ++i) weights[i] += factor * factor * changes[i];
      weights_[place] = weights;
    }
  }

  const LinearProblem* problem_;
  std::span<const float> squared_lengths_, targets_;
  std::vector<Lanes> weights_, duals_;
  std::vector<std::size_t> order_;
  std::uint64_t draws_ = 0;
};

std::vector<float> checked_squared_lengths(const LinearProblem& problem) {
  const std::size_t rows = problem.masses.size();
  require(rows > 0 && problem.starts.size() == rows + 1 && problem.row_factors.size() == rows &&
              problem.folds.size() == rows && problem.targets.size() % rows == 0,
          "The rows' arrays differ in length.");
  require(std::is_sorted(problem.starts.begin(), problem.starts.end()) &&
              problem.starts.back() <= problem.places.size(),
          "The rows' starts are malformed.");
  std::vector<float> squares(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    require(problem.folds[row] <= kScoreFolds, "There is no such fold.");
    for (std::size_t i = problem.starts[row]; i < problem.starts[row + 1]; ++i) {
      require(problem.places[i] < problem.token_factors.size(), "There is no such token.");
      const float entry = problem.token_factors[problem.places[i]] * problem.row_factors[row];
      squares[row] += entry * entry;
    }
  }
  return squares;
}

}  // namespace

void fit_token_weights(const LinearProblem& problem, std::span<float> weights,
                       std::span<float> scores, const Execution& execution) {
  const std::vector<float> squared_lengths = checked_squared_lengths(problem);
  const std::size_t rows = squared_lengths.size();
  const std::size_t tokens = problem.token_factors.size();
  const std::size_t outputs = problem.targets.size() / rows;
  require(weights.size() == outputs * tokens && scores.size() == outputs * rows,
          "The output has the wrong size.");
  std::fill(weights.begin(), weights.end(), 0.0F);
  std::fill(scores.begin(), scores.end(), 0.0F);
  run_workers(outputs, execution, [&](Worker& worker) {
    std::vector<float> found(rows);
    while (const auto output = worker.next_task()) {
      Descent descent(problem, squared_lengths, *output);
      double best_loss = std::numeric_limits<double>::infinity();
      for (const float penalty : problem.penalties) {
        for (std::size_t pass = 0; pass < kPassesPerPenalty; ++pass) {
          worker.checkpoint();
          descent.pass(penalty);
        }
        const double loss = descent.validate(found);
        if (!(loss < best_loss)) break;
        best_loss = loss;
        std::copy(found.begin(), found.end(), scores.subspan(*output * rows).begin());
        descent.write_weights(weights.subspan(*output * tokens, tokens));
      }
    }
  });
}

}  // namespace nearvote
