#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/sparse_index.hpp"
#include "search/candidate_pool.hpp"
#include "support/parallel.hpp"

namespace nearvote {

// Arrays by point are padded to a multiple of this.
inline constexpr std::size_t kSweepTile = 64;
// The sums of one block of points fill this much of the first-level cache.
inline constexpr std::size_t kSweepBlockBytes = 32768;
inline constexpr std::uint32_t kEndOfList = UINT32_MAX;

// Cosine keys lie between -1 and 1. The others come from a difference of norms, which needs the
// digits and the range of a double.
template <SparseMetric kMetric>
using SparseKey = std::conditional_t<kMetric == SparseMetric::cosine, float, double>;

// Reading the common columns is most of a sweep's traffic, so under cosine distance their values,
// which lie between -1 and 1, are rounded to whole steps of 16 bits.
template <class Key>
using FullValue = std::conditional_t<std::is_same_v<Key, float>, std::int16_t, Key>;
inline constexpr double kFullValueStep = 1.0 / INT16_MAX;

// Where a point's value lies in a common column. With 16 bits, each word of a tile holds one point
// of its first half and then one of its second.
template <class Key>
constexpr std::size_t place_in_full_column(std::size_t point) {
  if (std::is_same_v<FullValue<Key>, Key>) return point;
  constexpr std::size_t kHalf = kSweepTile / 2;
  return point / kSweepTile * kSweepTile + point % kHalf * 2 + point / kHalf % 2;
}

// A sweep is one query's pass over the postings of its columns. It gives each point a key: the
// norms of the query and the point, plus a term for each column that they share.
//
//   metric      norm           term                  key
//   cosine      none           -q x, at length 1     distance - 1
//   euclidean   sum of x^2     -2 q x                distance^2
//   manhattan   sum of |x|     |q - x| - |q| - |x|   distance
template <class Key>
struct Sweep {
  struct FullColumn {
    Key query_value;
    const FullValue<Key>* values;
  };
  struct List {
    Key query_value;
    const Key* values;
    const std::uint32_t* points;  // ascending, up to kEndOfList
  };

  std::vector<FullColumn> full;
  std::vector<List> listed;  // a sweep moves these pointers along
  std::size_t listed_cells = 0;
  double query_norm = 0;
  const Key* point_norms = nullptr;
  std::size_t point_count = 0;
  Buffer<Key> sums;  // scratch memory for one block
};

// Offers the pool every point whose key is within its bound; under cosine distance, only those with
// a negative key.
template <SparseMetric kMetric>
using SweepKernel = void(Sweep<SparseKey<kMetric>>&, CandidatePool&, Worker&);

struct SweepKernels {
  SweepKernel<SparseMetric::cosine>* cosine;
  SweepKernel<SparseMetric::euclidean>* euclidean;
  SweepKernel<SparseMetric::manhattan>* manhattan;
};

namespace baseline {
SweepKernels sweep_kernels();
}
namespace avx2 {
SweepKernels sweep_kernels();
}
namespace avx512 {
SweepKernels sweep_kernels();
}

}  // namespace nearvote
