// From the shortlists of several shards to the neighbourhoods that one index would give.

#include <algorithm>
#include <functional>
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
    std::ranges::make_heap(heap_, std::greater(), &Cursor::position);
    const bool shares_ties = writer.columns().shares_ties;
    for (double covered = 0; !heap_.empty() && covered < ranks_;) {
      const Position position = heap_.front().position;
      members_.clear();
      do {
        covered += members_.emplace_back(take_nearest()).mass;
      } while (shares_ties && !heap_.empty() && heap_.front().position == position);
      writer.add_group(position, members_);
    }
  }

 private:
  ShortlistWriter::Member take_nearest() {
    std::ranges::pop_heap(heap_, std::greater(), &Cursor::position);
    Cursor& cursor = heap_.back();
    const Shortlists::Columns& columns = cursor.part->columns();
    const std::size_t entry = cursor.entry++;
    if (cursor.entry == cursor.end) {
      heap_.pop_back();
    } else {
      cursor.position = cursor.part->position(cursor.entry);
      std::ranges::push_heap(heap_, std::greater(), &Cursor::position);
    }
    return {&columns.outcomes, entry, columns.masses[entry]};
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
  const Consumer consume = make_consumer();
  std::vector<std::uint32_t> voters;
  std::vector<std::uint8_t> tied;
  std::vector<double> distances;
  for (std::size_t place = 0; place < (request.only ? request.only->size() : count_); ++place) {
    const std::size_t query = request.only ? (*request.only)[place] : place;
    require(query < count_, "A requested query is not in the batch.");
    const std::size_t begin = columns.starts[first_ + query];
    voters.clear();
    tied.clear();
    distances.clear();
    double covered = 0;
    for (std::size_t i = begin; i < columns.starts[first_ + query + 1]; ++i) {
      const bool is_tied =
          columns.shares_ties && i > begin && columns.distances[i] == columns.distances[i - 1];
      if (!is_tied && covered >= static_cast<double>(request.ranks)) break;
      covered += columns.masses[i];
      voters.push_back(static_cast<std::uint32_t>(i));
      tied.push_back(is_tied ? 1 : 0);
      if (request.distances) distances.push_back(in_form(columns.distances[i], form_));
    }
    consume(query, {voters, columns.masses.data() + begin, tied.data(),
                    request.distances ? distances.data() : nullptr});
  }
}

}  // namespace nearvote
