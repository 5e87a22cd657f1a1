#include <algorithm>
#include <utility>

#include "nearvote/electorate.hpp"
#include "voters/gatherer.hpp"
#include "voters/landslide.hpp"

namespace nearvote {

QueryBatch::QueryBatch(const Electorate& electorate, QueryRows queries, Execution execution)
    : electorate_(&electorate), queries_(std::move(queries)), execution_(std::move(execution)) {}

void QueryBatch::visit(const Request& request, const ConsumerFactory& make_consumer) const {
  const auto query_at = [&](std::size_t place) {
    return request.only ? (*request.only)[place] : place;
  };
  const auto make_sink = [&]() -> RankingSink {
    return [&, gatherer = Gatherer(*electorate_, request.ranks), consume = make_consumer()](
               std::size_t place, const Ranking& ranking) mutable {
      consume(query_at(place), gatherer.gather(ranking));
    };
  };
  const LandslideScreen landslides(*electorate_, request);
  const Screen screen = [&](std::size_t place, std::span<const std::uint32_t> points) {
    const std::int32_t winner = landslides.winner(points);
    if (winner == LandslideScreen::kNoWinner) return false;
    request.landslide.declare(query_at(place), winner);
    return true;
  };
  Demand demand = electorate_->demand_for(request);
  if (!request.only) demand.ceilings = request.ceilings;
  // Where a pile's rows rank one by one, the vote reads a few of them and the screen would read
  // all.
  const bool has_long_piles = !electorate_->shares_ties() && electorate_->index().has_duplicates();
  if (request.landslide.declare && !has_long_piles) demand.screen = &screen;
  electorate_->index().search(queries_, request.only, demand, make_sink, execution_);
}

void QueryBatch::append_rows(std::size_t /*query*/, std::uint32_t voter, std::size_t most,
                             std::vector<VoterRow>& out) const {
  const std::span<const std::uint32_t> rows = electorate_->rows_of(voter);
  for (const std::uint32_t number : rows.first(std::min(most, rows.size()))) {
    const VoterRow row = electorate_->row_of(voter, number);
    if (row.mass > 0) out.push_back(row);
  }
}

}  // namespace nearvote
