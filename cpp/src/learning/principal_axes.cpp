#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "nearvote/learning.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// Jacobi's method stops when no covariance between two axes exceeds this share of the total
// variance.
constexpr double kTolerance = 1e-5;
constexpr int kMaxSweeps = 20;

std::vector<double> covariance_of(std::span<const float> points, std::size_t size) {
  const std::size_t count = points.size() / size;
  std::vector<double> mean(size);
  for (std::size_t row = 0; row < count; ++row) {
    for (std::size_t i = 0; i < size; ++i) mean[i] += points[row * size + i];
  }
  for (double& value : mean) value /= static_cast<double>(count);
  std::vector<double> centred(size);
  std::vector<double> covariance(size * size);
  for (std::size_t row = 0; row < count; ++row) {
    for (std::size_t i = 0; i < size; ++i) centred[i] = points[row * size + i] - mean[i];
    for (std::size_t i = 0; i < size; ++i) {
      const double factor = centred[i];
      for (std::size_t j = 0; j <= i; ++j) covariance[i * size + j] += factor * centred[j];
    }
  }
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      covariance[j * size + i] = covariance[i * size + j] /= static_cast<double>(count);
    }
  }
  return covariance;
}

// A rotation turns two lines of a matrix, whose values lie `stride` apart, within their plane.
struct Rotation {
  double cosine, sine;

  void apply(double* first, double* second, std::size_t size, std::size_t stride) const {
    for (std::size_t i = 0; i < size * stride; i += stride) {
      const double turned = cosine * first[i] - sine * second[i];
      second[i] = sine * first[i] + cosine * second[i];
      first[i] = turned;
    }
  }
};

}  // namespace

void find_principal_axes(std::span<const float> points, std::span<double> variances,
                         std::span<double> axes) {
  const std::size_t size = variances.size();
  require(size > 0 && !points.empty() && points.size() % size == 0 && axes.size() == size * size,
          "The points do not match the axes.");
  std::vector<double> covariance = covariance_of(points, size);
  const auto at = [&](std::size_t i, std::size_t j) -> double& { return covariance[i * size + j]; };
  std::vector<double> basis(size * size);  // an axis per row
  double total = 0;
  for (std::size_t i = 0; i < size; ++i) {
    basis[i * size + i] = 1;
    total += at(i, i);
  }
  bool turned = true;
  for (int sweep = 0; sweep < kMaxSweeps && turned; ++sweep) {
    turned = false;
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = i + 1; j < size; ++j) {
        if (std::abs(at(i, j)) <= kTolerance * total) continue;
        turned = true;
        const double gap = (at(j, j) - at(i, i)) / (2 * at(i, j));
        const double tangent = std::copysign(1.0, gap) / (std::abs(gap) + std::sqrt(gap * gap + 1));
        const double cosine = 1 / std::sqrt(tangent * tangent + 1);
        const Rotation rotation{cosine, tangent * cosine};
        rotation.apply(&at(i, 0), &at(j, 0), size, 1);
        rotation.apply(&at(0, i), &at(0, j), size, size);
        rotation.apply(&basis[i * size], &basis[j * size], size, 1);
      }
    }
  }
  std::vector<std::size_t> order(size);
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::stable_sort(order,
                           [&](std::size_t i, std::size_t j) { return at(i, i) > at(j, j); });
  for (std::size_t rank = 0; rank < size; ++rank) {
    variances[rank] = std::max(0.0, at(order[rank], order[rank]));
    for (std::size_t i = 0; i < size; ++i) axes[i * size + rank] = basis[order[rank] * size + i];
  }
}

}  // namespace nearvote
