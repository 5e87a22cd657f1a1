#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "nearvote/point_index.hpp"

namespace nearvote {

class Lookout;

// A revised index is a large index less a few of its rows, plus the rows of a small one. It costs
// far less to make than a new index of those rows, and ranks new queries in the same way. It cannot
// search for its own points.
//
// Its rows are the remaining ones of `base` in their order, and then those of `added`. Its points
// are numbered likewise.
class RevisedIndex final : public PointIndex {
 public:
  // `removed_rows` ascend. `added` may be null, and else has the kind and metric of `base`.
  RevisedIndex(std::shared_ptr<const PointIndex> base, std::span<const std::size_t> removed_rows,
               std::shared_ptr<const PointIndex> added);

  std::size_t memory_bytes() const override;
  bool has_remainders() const override { return base_->has_remainders(); }

 private:
  class Round;
  static constexpr std::uint32_t kRemoved = UINT32_MAX;

  void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void rank_own(std::span<const std::size_t> points, const Demand& demand,
                const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void keep_rows_of_base(std::span<const std::size_t> removed_rows, RowTable& table);

  std::shared_ptr<const PointIndex> base_;
  std::shared_ptr<const PointIndex> added_;
  std::shared_ptr<const Lookout>
      lookout_;  // over the added points, where they are dense and narrow
  // By point of the base: its number here, or kRemoved. It is empty where no point is gone.
  Buffer<std::uint32_t> renumbered_;
  std::size_t first_added_point_ = 0;
};

}  // namespace nearvote
