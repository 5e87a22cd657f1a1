#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "learning/network.hpp"
#include "nearvote/learning.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// Axes of nearly equal variance may stay mixed after this many rounds, which loses next to nothing.
constexpr int kRounds = 10;
// This share of the total is added to every variance, so that the axes stay independent where the
// points are flat.
constexpr float kRidge = 1e-4F;

std::vector<float> product_of(std::size_t rows, const float* left, std::size_t left_row_stride,
                              std::size_t left_depth_stride, std::span<const float> right,
                              std::size_t width) {
  std::vector<float> product(rows * width);
  learning_kernels().multiply({rows, right.size() / width, width, left, left_row_stride,
                               left_depth_stride, right.data(), width, product.data(), width});
  return product;
}

// The covariance times the number of points.
std::vector<float> scatter_of(std::span<const float> points, std::size_t width) {
  std::vector<float> centred(points.begin(), points.end());
  learning_kernels().centre(centred.data(), points.size() / width, width);
  return product_of(width, centred.data(), 1, width, centred, width);
}

// Gram and Schmidt's method, on the rows.
void orthonormalize(std::vector<float>& axes, std::size_t width) {
  for (float* axis = axes.data(); axis != axes.data() + axes.size(); axis += width) {
    for (const float* earlier = axes.data(); earlier != axis; earlier += width) {
      const float shared = dot(axis, earlier, width);
      for (std::size_t i = 0; i < width; ++i) axis[i] -= shared * earlier[i];
    }
    const float length = std::sqrt(dot(axis, axis, width));
    for (std::size_t i = 0; i < width; ++i) axis[i] /= length;
  }
}

}  // namespace

std::vector<float> find_principal_axes(std::span<const float> points, std::size_t width,
                                       std::span<float> axes) {
  require(width > 0 && width % kLayerStep == 0 && !points.empty() && points.size() % width == 0 &&
              axes.size() % width == 0 && axes.size() <= width * width,
          "The points do not match the axes.");
  std::vector<float> scatter = scatter_of(points, width);
  float total = 0;
  for (std::size_t i = 0; i < width; ++i) total += scatter[i * width + i];
  for (float& value : scatter) value = total > 0 ? value / total : 0;
  for (std::size_t i = 0; i < width; ++i) scatter[i * width + i] += kRidge;

  std::vector<float> found(axes.size());
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed,cert-msc*): the same every time
  for (float& value : found) value = static_cast<float>(random()) * 0x1p-30F - 1;
  for (int round = 0; round < kRounds; ++round) {
    orthonormalize(found, width);
    found = product_of(found.size() / width, found.data(), width, 1, scatter, width);
  }
  orthonormalize(found, width);
  std::ranges::copy(found, axes.begin());

  std::vector<float> variances(found.size() / width);
  const auto mapped = product_of(variances.size(), found.data(), width, 1, scatter, width);
  const std::size_t count = points.size() / width;
  for (std::size_t axis = 0; axis < variances.size(); ++axis) {
    const float share = dot(&found[axis * width], &mapped[axis * width], width) - kRidge;
    variances[axis] = std::max(share, 0.0F) * total / static_cast<float>(count);
  }
  return variances;
}

}  // namespace nearvote
