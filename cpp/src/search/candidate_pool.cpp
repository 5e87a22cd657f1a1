#include "search/candidate_pool.hpp"

namespace nearvote {
namespace {

constexpr auto kByKey = [](const CandidatePool::Candidate& a, const CandidatePool::Candidate& b) {
  return a.key < b.key;
};

void sort_candidates(std::span<CandidatePool::Candidate> candidates) {
  if (!std::ranges::is_sorted(candidates, kByKey)) std::ranges::sort(candidates, kByKey);
}

}  // namespace

void CandidatePool::offer_all_but(std::span<const std::uint32_t> excluded, std::size_t points,
                                  double key) {
  auto next = excluded.begin();
  for (std::uint32_t point = 0; point < points; ++point) {
    if (next != excluded.end() && *next == point) {
      ++next;
    } else {
      offer(key, point);
    }
  }
}

void CandidatePool::tighten() {
  if (demand_->has_radius()) return;
  if (!demand_->masses.empty()) {
    sort_candidates(candidates_);
    double mass = 0;
    const auto last = std::ranges::find_if(candidates_, [&](const Candidate& candidate) {
      mass += candidate.point == own_point_ ? 0 : demand_->masses[candidate.point];
      return mass >= demand_->mass;
    });
    if (last != candidates_.end()) settle_for(last->key);
  } else if (candidates_.size() >= count_) {
    const auto last = candidates_.begin() + static_cast<std::ptrdiff_t>(count_ - 1);
    std::ranges::nth_element(candidates_, last, kByKey);
    settle_for(last->key);
  }
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.key > bound_; });
  trigger_ = 2 * candidates_.size() + kSpareCandidates;
}

void CandidatePool::sort_by_key() {
  if (wanted() == 0 || candidates_.size() > count_ + kSpareCandidates) tighten();
  sort_candidates(candidates_);
  tied_.assign(candidates_.size(), 0);
}

void CandidatePool::order_by_distance(std::size_t begin, std::size_t end) {
  sort_candidates(std::span(candidates_).subspan(begin, end - begin));
  for (std::size_t i = begin + 1; i < end; ++i) {
    tied_[i] = candidates_[i].key == candidates_[i - 1].key ? 1 : 0;
  }
}

// The first `enough` candidates and all that tie with the last, less any beyond the radius.
Ranking CandidatePool::list(std::size_t enough) {
  std::size_t size = enough;
  while (size < tied_.size() && tied_[size] != 0) ++size;
  while (demand_->has_radius() && size > 0 && in_form(candidates_[size - 1].key, form_) > radius_)
    --size;
  points_.resize(size);
  distances_.resize(size);
  bool any_tied = false;
  for (std::size_t i = 0; i < size; ++i) {
    points_[i] = candidates_[i].point;
    distances_[i] = in_form(candidates_[i].key, form_);
    any_tied = any_tied || tied_[i] != 0;
  }
  return {points_, any_tied ? tied_.data() : nullptr,
          demand_->distances ? distances_.data() : nullptr};
}

}  // namespace nearvote
