#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/sparse_matrix.hpp"
#include "sparse/sweep.hpp"
#include "support/parallel.hpp"

namespace nearvote {

// A column table holds a record for each column in use. It is a hash table, so that columns which
// no row stores take no memory.
class ColumnTable {
 public:
  struct Record {
    std::uint32_t column = 0;
    std::uint32_t count = 0;  // the points that store the column; 0 marks a free slot
    std::size_t start = 0;
  };

  const Record& find(std::uint32_t column) const { return records_[slot_of(column)]; }
  Record& find(std::uint32_t column) { return records_[slot_of(column)]; }
  std::vector<Record>& records() { return records_; }
  std::size_t memory_bytes() const { return bytes_of(records_); }

  void count(std::uint32_t column) {
    Record& record = find(column);
    record.column = column;
    if (record.count++ > 0 || 2 * ++used_ <= records_.size()) return;
    std::vector<Record> old(2 * records_.size());
    old.swap(records_);
    for (const Record& moved : old) {
      if (moved.count > 0) find(moved.column) = moved;
    }
  }

 private:
  std::size_t slot_of(std::uint32_t column) const {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    std::size_t slot = column * kGoldenRatio >> (64 - std::countr_zero(records_.size()));
    while (records_[slot].count > 0 && records_[slot].column != column) {
      slot = (slot + 1) & (records_.size() - 1);
    }
    return slot;
  }

  std::vector<Record> records_ = std::vector<Record>(2);
  std::size_t used_ = 0;
};

// The postings are the points' cells, column by column. A rare column is a list of points and
// values. A common one is stored in full, zeros included, and is added a vector at a time.
template <class Key>
class Postings {
 public:
  // A cell is stored as value_of(point, its value).
  template <class ValueOf>
  Postings(const SparseMatrix& points, ValueOf value_of, const Execution& execution)
      : padded_points_(ceil_div(points.rows(), kSweepTile) * kSweepTile) {
    const std::span<const std::uint32_t> columns = points.cells().columns;
    serial_ranges(columns.size(), 1, execution, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) table_.count(columns[i]);
    });
    make_room();
    // A list is filled from its end, which leaves the record's start where the list begins.
    const auto add_point = [&](std::size_t point) {
      const SparseRow row = points.row(point);
      for (std::size_t j = 0; j < row.size(); ++j) {
        ColumnTable::Record& record = table_.find(row.columns[j]);
        const auto value = static_cast<Key>(value_of(point, row.values[j]));
        if (is_common(record)) {
          full_columns_[record.start + place_in_full_column<Key>(point)] = full_value(value);
        } else {
          listed_points_[--record.start] = static_cast<std::uint32_t>(point);
          listed_values_[record.start] = value;
        }
      }
    };
    serial_ranges(points.rows(), columns.size() / points.rows(), execution,
                  [&](std::size_t begin, std::size_t end) {
                    for (std::size_t i = begin; i < end; ++i) add_point(points.rows() - 1 - i);
                  });
  }

  // Adds a query's cell to its sweep, unless no point stores that column.
  void add_to(Sweep<Key>& sweep, std::uint32_t column, Key value) const {
    const ColumnTable::Record& record = table_.find(column);
    if (record.count == 0 || value == 0) return;
    if (is_common(record)) {
      sweep.full.push_back({value, &full_columns_[record.start]});
    } else {
      sweep.listed.push_back({value, &listed_values_[record.start], &listed_points_[record.start]});
      sweep.listed_cells += record.count;
    }
  }

  std::size_t padded_points() const { return padded_points_; }
  std::size_t memory_bytes() const {
    return table_.memory_bytes() + bytes_of(full_columns_, listed_points_, listed_values_);
  }

 private:
  static constexpr bool kHasSteps = !std::is_same_v<FullValue<Key>, Key>;
  // A column is common if one point in this many stores it. bench/sparse_rows.py times it.
  static constexpr std::size_t kCommonOneIn = 8;

  // A tiny value must not round to 0, which would hide that two rows share its column.
  static FullValue<Key> full_value(Key value) {
    if (!kHasSteps || value == 0) return static_cast<FullValue<Key>>(value);
    const double steps = std::max(std::abs(value) / kFullValueStep + 0.5, 1.0);
    return static_cast<FullValue<Key>>(std::copysign(steps, value));
  }

  bool is_common(const ColumnTable::Record& record) const {
    return record.count * kCommonOneIn >= padded_points_;
  }

  void make_room() {
    std::size_t full = 0;
    std::size_t listed = 0;
    for (ColumnTable::Record& record : table_.records()) {
      if (record.count == 0) continue;
      if (is_common(record)) {
        record.start = full;
        full += padded_points_;
      } else {
        record.start = listed + record.count;
        listed = record.start + 1;
      }
    }
    full_columns_.assign(full, 0);
    listed_points_.assign(listed, kEndOfList);
    listed_values_.resize(listed);
  }

  std::size_t padded_points_;
  ColumnTable table_;
  Buffer<FullValue<Key>> full_columns_;
  Buffer<std::uint32_t> listed_points_;
  Buffer<Key> listed_values_;
};

}  // namespace nearvote
