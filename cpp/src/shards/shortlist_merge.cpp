// From the shortlists of several shards to the neighbourhoods that one index would give.

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "nearvote/shortlists.hpp"
#include "shards/shortlist_writer.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// A cursor marks the entries of one list that are not yet merged.
struct Cursor {
  Position position;
  const Shortlists* part = nullptr;
  std::size_t entry = 0;
  std::size_t end = 0;
};

// The cursors of query i are those from starts[i] to starts[i + 1].
struct CursorsByQuery {
  std::vector<std::size_t> starts;
  std::vector<Cursor> cursors;
};

CursorsByQuery cursors_by_query(std::span<const Shortlists* const> parts, std::size_t size) {
  const auto for_each_list = [&](auto function) {
    for (const Shortlists* part : parts) {
      const Shortlists::Columns& columns = part->columns();
      for (std::size_t list = 0; list < part->size(); ++list) {
        const std::size_t begin = columns.starts[list];
        const std::size_t end = columns.starts[list + 1];
        if (begin < end) function(columns.places[list], Cursor{{}, part, begin, end});
      }
    }
  };
  // Each query's count becomes the end of its cursors, and then falls to their start.
  std::vector<std::size_t> starts(size + 1);
  for_each_list([&](std::size_t place, const Cursor&) {
    require(place < size, "A shortlist's query is not in the batch.");
    ++starts[place];
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Cursor> cursors(starts.back());
  for_each_list(
      [&](std::size_t place, const Cursor& cursor) { cursors[--starts[place]] = cursor; });
  return {std::move(starts), std::move(cursors)};
}

// A merger writes the nearest entries of one query's lists as one list.
class Merger {
 public:
  explicit Merger(std::size_t ranks) : ranks_(static_cast<double>(ranks)) {}

  void merge(std::span<const Cursor> lists, ShortlistWriter& writer) {
    if (lists.size() == 1) {
      writer.copy_entries(lists[0].part->columns(), lists[0].entry, lists[0].end);
      return;
    }
    heap_.assign(lists.begin(), lists.end());
    for (Cursor& cursor : heap_) cursor.position = cursor.part->position(cursor.entry);
    std::ranges::sort(heap_, {}, &Cursor::position);
    const bool shares_ties = writer.columns().shares_ties;
    for (double covered = 0; !heap_.empty() && covered < ranks_;) {
      const Position position = heap_.front().position;
      const ShortlistWriter::Member nearest = take_nearest();
      const auto is_tied = [&] {
        return shares_ties && !heap_.empty() && heap_.front().position == position;
      };
      covered += nearest.mass;
      if (!is_tied()) {
        writer.add_one(position, nearest);
        continue;
      }
      members_.assign(1, nearest);
      while (is_tied()) covered += members_.emplace_back(take_nearest()).mass;
      writer.add_group(position, members_);
    }
  }

 private:
  ShortlistWriter::Member take_nearest() {
    Cursor cursor = heap_.front();
    const Shortlists& part = *cursor.part;
    const std::size_t entry = cursor.entry++;
    if (cursor.entry == cursor.end) {
      cursor = heap_.back();
      heap_.pop_back();
    } else {
      cursor.position = cursor.part->position(cursor.entry);
    }
    if (!heap_.empty()) replace_front(cursor);
    return {&part.columns().outcomes, entry, part.mass(entry)};
  }

  // One pass down the heap, where the standard library would take two. The front often stays.
  void replace_front(const Cursor& cursor) {
    std::size_t place = 0;
    for (std::size_t child = 1; child < heap_.size(); child = 2 * place + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1].position < heap_[child].position) ++child;
      if (!(heap_[child].position < cursor.position)) break;
      heap_[place] = heap_[child];
      place = child;
    }
    heap_[place] = cursor;
  }

  double ranks_;
  std::vector<Cursor> heap_;
  std::vector<ShortlistWriter::Member> members_;
};

bool are_alike(const Shortlists& one, const Shortlists& other) {
  const Outcomes& outcomes = one.columns().outcomes;
  return one.columns().shares_ties == other.columns().shares_ties &&
         outcomes.task == other.columns().outcomes.task;
}

}  // namespace

Shortlists merge_shortlists(std::span<const Shortlists* const> parts, std::size_t size,
                            std::size_t ranks) {
  require(size <= kMaxRows, "There are too many queries.");
  require(!parts.empty() && std::ranges::count(parts, nullptr) == 0, "A shortlist is missing.");
  const Shortlists& first = *parts[0];
  std::size_t entries = 0;
  for (const Shortlists* part : parts) {
    require(are_alike(*part, first),
            "Shortlists must agree in their outcomes and tie rule to be merged.");
    entries += part->columns().distances.size();
  }
  ShortlistWriter writer(first.columns().shares_ties, first.columns().outcomes,
                         std::min(entries, size * std::min(ranks, entries)));
  const auto [starts, cursors] = cursors_by_query(parts, size);
  Merger merger(ranks);
  for (std::uint32_t query = 0; query < size; ++query) {
    merger.merge({cursors.data() + starts[query], starts[query + 1] - starts[query]}, writer);
    writer.end_list(query);
  }
  return std::move(writer).finish();
}

ShortlistSource::ShortlistSource(const Shortlists& lists, std::size_t first, std::size_t count,
                                 DistanceForm form)
    : lists_(&lists), first_(first), count_(count), form_(form) {
  require(first <= lists.size() && count <= lists.size() - first,
          "The queries are not among those of the shortlists.");
}

void ShortlistSource::visit(const Request& request, const ConsumerFactory& make_consumer) const {
  const Shortlists::Columns& columns = lists_->columns();
  const double* masses = columns.masses.empty() ? nullptr : columns.masses.data();
  const bool shares_ties = columns.shares_ties;
  const auto ranks = static_cast<double>(request.ranks);
  const Consumer consume = make_consumer();
  std::vector<std::uint32_t> voters;
  std::vector<std::uint8_t> tied;
  std::vector<double> reported;
  for (std::size_t place = 0; place < (request.only ? request.only->size() : count_); ++place) {
    const std::size_t query = request.only ? (*request.only)[place] : place;
    require(query < count_, "A requested query is not in the batch.");
    const std::size_t begin = columns.starts[first_ + query];
    const std::size_t listed = columns.starts[first_ + query + 1] - begin;
    const std::size_t room = std::max(listed, voters.size());
    voters.resize(room);
    tied.resize(room);
    reported.resize(room);
    const double* distances = columns.distances.data() + begin;
    std::size_t size = 0;
    bool has_ties = false;
    for (double covered = 0; size < listed; ++size) {
      const bool is_tied = shares_ties && size > 0 && distances[size] == distances[size - 1];
      if (!is_tied && covered >= ranks) break;
      covered += masses ? masses[begin + size] : 1.0;
      tied[size] = static_cast<std::uint8_t>(is_tied);
      has_ties = has_ties || is_tied;
    }
    std::iota(voters.data(), voters.data() + size, static_cast<std::uint32_t>(begin));
    if (request.distances && form_ != DistanceForm::plain) {
      for (std::size_t i = 0; i < size; ++i) reported[i] = in_form(distances[i], form_);
      distances = reported.data();
    }
    consume(query, {{voters.data(), size},
                    masses ? masses + begin : nullptr,
                    has_ties ? tied.data() : nullptr,
                    request.distances ? distances : nullptr});
  }
}

}  // namespace nearvote
