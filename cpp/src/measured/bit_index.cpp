#include "nearvote/bit_index.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "measured/bit_scan.hpp"
#include "search/distinct_rows.hpp"
#include "search/for_level.hpp"

namespace nearvote {
namespace {

// A batch of queries takes turns at a block of points, which stays in the first-level cache.
constexpr std::size_t kBlockWords = 6144;
constexpr std::size_t kQueriesPerBatch = 32;

void read_row(std::span<const std::uint8_t> row, std::span<std::uint32_t> words) {
  words.back() = 0;
  std::memcpy(words.data(), row.data(), row.size());
}

std::size_t place_of(std::size_t point, std::size_t word, std::size_t words_per_row) {
  return (point / kBitGroup * words_per_row + word) * kBitGroup + point % kBitGroup;
}

}  // namespace

BitIndex::BitIndex(const BitMatrix& rows, BitMetric metric, const Execution& execution,
                   SimdLevel simd)
    : metric_(metric),
      simd_level_(std::min(simd, best_simd_level())),
      columns_(rows.columns()),
      words_per_row_(ceil_div(rows.row_bytes(), sizeof(std::uint32_t))) {
  require_training_shape(rows.rows(), columns_);
  require(columns_ <= kMaxColumns, "At most 1,048,576 columns are supported.");
  DistinctRows distinct = find_distinct_rows(
      rows.rows(), rows.row_bytes(),
      [&](std::uint32_t row) { return hash_of_bytes(rows.row(row)); },
      [&](std::uint32_t a, std::uint32_t b) {
        return std::ranges::equal(rows.row(a), rows.row(b));
      },
      execution);

  const std::size_t points = distinct.first_rows.size();
  set_bits_.assign(ceil_div(points, kBitGroup) * kBitGroup, 0);
  words_.assign(set_bits_.size() * words_per_row_, 0);
  parallel_ranges(points, words_per_row_, execution, [&](std::size_t begin, std::size_t end) {
    std::vector<std::uint32_t> words(words_per_row_);
    for (std::size_t point = begin; point < end; ++point) {
      read_row(rows.row(distinct.first_rows[point]), words);
      for (std::size_t j = 0; j < words.size(); ++j) {
        words_[place_of(point, j, words_per_row_)] = words[j];
        set_bits_[point] += static_cast<float>(std::popcount(words[j]));
      }
    }
  });
  assign_rows(std::move(distinct.first_rows), distinct.first_equal);
}

std::size_t BitIndex::memory_bytes() const {
  return row_table_bytes() + bytes_of(words_, set_bits_);
}

void BitIndex::read_point(std::size_t point, std::span<std::uint32_t> words) const {
  for (std::size_t j = 0; j < words.size(); ++j)
    words[j] = words_[place_of(point, j, words_per_row_)];
}

void BitIndex::copy_rows(std::uint8_t* out) const {
  const std::size_t row_bytes = ceil_div(columns_, 8);
  std::vector<std::uint32_t> words(words_per_row_);
  for (std::size_t point = 0; point < point_count(); ++point) {
    read_point(point, words);
    for (const std::uint32_t row : rows_of(point))
      std::memcpy(out + row * row_bytes, words.data(), row_bytes);
  }
}

void BitIndex::rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                    const RankingSinkFactory& make_sink, const Execution& execution) const {
  scan(&queries_as<BitMatrix>(queries, columns_), subset, demand, make_sink, execution);
}

void BitIndex::rank_own(std::span<const std::size_t> points, const Demand& demand,
                        const RankingSinkFactory& make_sink, const Execution& execution) const {
  scan(nullptr, points, demand, make_sink, execution);
}

void BitIndex::scan(const BitMatrix* queries, const Subset& subset, const Demand& demand,
                    const RankingSinkFactory& make_sink, const Execution& execution) const {
  constexpr std::size_t kBlocksPerCheckpoint = 16;
  BitScan* const scan_block = NEARVOTE_FOR_LEVEL(simd_level_, scan_bits);
  const std::size_t count = subset ? subset->size() : queries->rows();
  const std::size_t batch =
      std::clamp<std::size_t>(count / thread_count(execution), 1, kQueriesPerBatch);
  const std::size_t block_size = ceil_div(kBlockWords, words_per_row_ * kBitGroup) * kBitGroup;
  // Returns the query's row.
  const auto read_query = [&](std::size_t query, std::span<std::uint32_t> words) {
    const std::size_t row = subset ? (*subset)[query] : query;
    queries ? read_row(queries->row(row), words) : read_point(row, words);
    return row;
  };

  run_workers(ceil_div(count, batch), execution, [&](Worker& worker) {
    const RankingSink sink = make_sink();
    std::vector<CandidatePool> pools(batch, {demand, queries == nullptr});
    std::vector<std::vector<std::uint32_t>> words(batch,
                                                  std::vector<std::uint32_t>(words_per_row_));
    while (const auto task = worker.next_task()) {
      const std::size_t first = *task * batch;
      const std::size_t size = std::min(batch, count - first);
      for (std::size_t i = 0; i < size; ++i) {
        pools[i].start(first + i, read_query(first + i, words[i]));
      }
      for (std::size_t begin = 0; begin < point_count(); begin += block_size) {
        if (begin / block_size % kBlocksPerCheckpoint == 0) worker.checkpoint();
        const BitBlock block{metric_,       static_cast<float>(columns_),
                             words_.data(), set_bits_.data(),
                             begin,         std::min(begin + block_size, point_count())};
        for (std::size_t i = 0; i < size; ++i) scan_block(block, words[i], pools[i]);
      }
      for (std::size_t i = 0; i < size; ++i) sink(first + i, pools[i].rank());
    }
  });
}

}  // namespace nearvote
