#include "nearvote/embedding.hpp"

#include <algorithm>
#include <utility>

#include "learning/network.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// Rows pass through the networks in blocks of this many, which keeps the activations in cache.
constexpr std::size_t kBlockRows = 64;

}  // namespace

Embedding::Embedding(Architecture architecture, std::span<const float> weights,
                     std::span<const float> projection, std::size_t dimensions)
    : architecture_(std::move(architecture)),
      weights_(weights.begin(), weights.end()),
      dimensions_(dimensions) {
  require(!weights.empty() && weights.size() % architecture_.weight_count() == 0,
          "The weights do not match the layers.");
  const std::size_t outputs =
      weights.size() / architecture_.weight_count() * architecture_.output_layer().width;
  require_projection(outputs, projection, dimensions);
  const std::size_t stride = padded_width(dimensions);
  projection_.resize(outputs * stride);
  for (std::size_t output = 0; output < outputs; ++output) {
    std::copy_n(&projection[output * dimensions], dimensions, &projection_[output * stride]);
  }
}

void Embedding::embed(const StridedTable& cells, std::size_t axes, std::span<float> out,
                      const Execution& execution) const {
  architecture_.require_columns(cells);
  require_axes(cells, axes, dimensions_, out);
  const auto multiply = learning_kernels().multiply_portably;
  const std::size_t features = architecture_.features().size();
  const std::size_t networks = weights_.size() / architecture_.weight_count();
  const std::size_t width = architecture_.output_layer().width;
  const std::size_t stride = padded_width(dimensions_);
  const std::size_t block_rows = std::min(kBlockRows, cells.rows);

  run_workers(ceil_div(cells.rows, kBlockRows), execution, [&](Worker& worker) {
    std::vector<float> positions(block_rows * features);
    std::vector<float> activations(block_rows * activation_stride(architecture_));
    std::vector<float> outputs(block_rows * networks * width);
    std::vector<float> projected(block_rows * stride);
    while (const auto block = worker.next_task()) {
      const std::size_t first = *block * kBlockRows;
      const std::size_t rows = std::min(kBlockRows, cells.rows - first);
      for (std::size_t row = 0; row < rows; ++row) {
        architecture_.locate(cells, first + row, &positions[row * features]);
      }
      for (std::size_t network = 0; network < networks; ++network) {
        const float* weights = &weights_[network * architecture_.weight_count()];
        read_curves(architecture_, weights, positions.data(), rows, activations.data());
        for (const auto& layer : architecture_.hidden_layers()) {
          multiply(hidden_product(architecture_, layer, weights, rows, activations.data()));
        }
        multiply(output_product(architecture_, weights, rows, activations.data(),
                                &outputs[network * width], networks * width));
      }
      multiply({.rows = rows,
                .depth = networks * width,
                .columns = stride,
                .left = outputs.data(),
                .left_row_stride = networks * width,
                .left_depth_stride = 1,
                .right = projection_.data(),
                .right_stride = stride,
                .out = projected.data(),
                .out_stride = stride});
      for (std::size_t row = 0; row < rows; ++row) {
        std::copy_n(&projected[row * stride], axes, &out[(first + row) * axes]);
      }
    }
  });
}

}  // namespace nearvote
