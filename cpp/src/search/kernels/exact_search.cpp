#include "exact_search.hpp"

#include "angle_filter.hpp"
#include "backoff.hpp"
#include "exact.hpp"
#include "exact_boxes.hpp"
#include "query_mask.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

struct Candidate {
  double distance;
  std::uint32_t point;
  bool operator<(const Candidate& other) const { return distance < other.distance; }
};

// One query's part in the search.
struct Member {
  std::size_t number = 0;
  std::size_t own_point = 0;
  Buffer<double> image;
  std::vector<std::size_t> nonzero_columns;  // under cosine distance
  double bound = 0;
  NearestHeap<double> heap;
  std::vector<Candidate> candidates;
  std::vector<std::uint32_t> at_bound;  // kept apart, since very many may tie there
  std::size_t next_trim = 0;
};

// For each lane, the formula's own result where `is_exact`, and elsewhere no more than that.
struct LaneDistances {
  Doubles values;
  Register is_exact;
};

}  // namespace

// Walks the exact boxes, nearest first, with one query or with a batch.
class ExactSearch::Walk {
 public:
  Walk(const PointSet& set, const SearchJob& job)
      : set_(&set),
        job_(&job),
        boxes_(&set.exact_boxes.get([&] { return make_exact_boxes(set, *job.worker); })),
        columns_(set.points.columns()),
        shrink_(1 - static_cast<double>(columns_ + 1024) * 0x1p-52),
        exact_(set),
        is_wide_(columns_ >= kWideColumns && set.metric.p == 2 && set.metric.weights.empty()),
        lanes_(columns_ * kDoubleLanes) {}

  double cycles() const {
    return static_cast<double>(vectors_measured_ * (30 + 2 * columns_) +
                               rows_measured_ * (30 + columns_));
  }

  // A query that is not done after a few leaves will read much of the data. Such queries start
  // again together, from the bounds that they have reached, so that each leaf is fetched once.
  void search(std::span<const std::size_t> queries) {
    constexpr std::size_t kCandidatesPerBatch = std::size_t{1} << 23;  // if all points tie
    const std::size_t batch_size =
        std::clamp<std::size_t>(kCandidatesPerBatch / set_->placed_count, 1, kBatchSize);
    const std::size_t leaves_alone =
        std::min(12 + job_->demand.count / 4, 2 + set_->placed_count / kLeafSize / kBatchSize);
    members_.resize(std::max(members_.size(), std::min(batch_size, queries.size())));
    std::size_t unfinished = 0;
    for (std::size_t i = 0; i < queries.size(); ++i) {
      load_member(members_[unfinished], queries[i]);
      if (!try_to_finish(QueryMask{1} << unfinished, leaves_alone)) ++unfinished;
      if (unfinished == batch_size || (unfinished > 0 && i + 1 == queries.size())) {
        try_to_finish(~QueryMask{0} >> (kBatchSize - std::exchange(unfinished, 0)), SIZE_MAX);
      }
    }
  }

 private:
  // From here on a row fills enough vectors to be measured by itself, and to be worth a filter.
  static constexpr std::size_t kWideColumns = 16;
  // With fewer queries, it does not pay to lay a leaf out anew.
  static constexpr std::size_t kLeastSharers = 4;
  // The filter does a whole batch for the price of measuring one query in this many.
  static constexpr std::size_t kFilterGain = 5;

  void load_member(Member& member, std::size_t query) {
    const Queries& queries = *job_->queries;
    member.number = query;
    member.own_point = queries.own_points ? queries.row(query) : SIZE_MAX;
    member.image.resize(columns_);
    read_image(*set_, queries.matrix, queries.row(query), member.image.data());
    member.nonzero_columns.clear();
    for (std::size_t j = 0; j < columns_; ++j) {
      require(std::abs(member.image[j]) <= kMaxMagnitude,
              "The queries were changed during the search.");
      if (set_->is_cosine() && member.image[j] != 0) member.nonzero_columns.push_back(j);
    }
    const Demand& demand = job_->demand;
    member.bound =
        demand.has_radius() ? plain_radius(demand.radius(query), set_->metric.form) : HUGE_VAL;
  }

  bool try_to_finish(QueryMask mask, std::size_t leaves) {
    const Demand& demand = job_->demand;
    QueryMask walking = mask;
    for (const std::size_t i : MaskMembers(mask)) {
      Member& member = members_[i];
      member.heap.reset(demand.masses.empty() ? static_cast<double>(demand.count) : demand.mass);
      member.candidates.clear();
      member.at_bound.clear();
      member.next_trim = 4 * demand.count + 256;
      const bool is_zero = set_->is_cosine() && member.nonzero_columns.empty();
      const std::size_t first = is_zero ? 0 : set_->placed_count;
      for (std::size_t point = first; point < set_->points.rows(); ++point) {
        offer(member, kRightAngleChord, point);
      }
      if (is_zero) walking &= ~(QueryMask{1} << i);
    }
    leaves_left_ = leaves;
    batch_size_ = static_cast<std::size_t>(std::bit_width(mask));
    if (is_wide_ && std::cmp_greater_equal(std::popcount(mask), kLeastSharers)) start_filter();
    if (walking != 0) visit_node(boxes_->size() - 1, 0, walking);
    if (leaves_left_ == 0) return false;
    for (const std::size_t i : MaskMembers(mask)) deliver(members_[i]);
    return true;
  }

  void visit_node(std::size_t level, std::size_t node, QueryMask mask) {
    const double* edges = &(*boxes_)[level][node * 2 * columns_ * kDoubleLanes];
    const MaskMembers members(mask);
    std::array<Doubles, kBatchSize> distances;
    Doubles nearest = Doubles{} + HUGE_VAL;
    for (const std::size_t i : members) {
      const double* query = members_[i].image.data();
      const auto gaps = [=](std::size_t j) NEARVOTE_INLINE_LAMBDA {
        const double* lows = edges + 2 * j * kDoubleLanes;
        return max(min(load<Doubles>(lows + kDoubleLanes) - query[j], Doubles{}),
                   load<Doubles>(lows) - query[j]);
      };
      distances[i] = measure_lanes(gaps).values * shrink_;
      nearest = min(nearest, distances[i]);
    }
    const std::size_t children = level == 0
                                     ? ceil_div(set_->placed_count, kLeafSize)
                                     : (*boxes_)[level - 1].size() / (2 * columns_ * kDoubleLanes);
    const std::size_t count = std::min(kDoubleLanes, children - node * kDoubleLanes);
    std::array<double, kDoubleLanes> waiting;
    store(waiting.data(), nearest);
    while (leaves_left_ > 0) {
      const auto lane = static_cast<std::size_t>(
          std::min_element(waiting.data(), waiting.data() + count) - waiting.data());
      if (std::exchange(waiting[lane], HUGE_VAL) == HUGE_VAL) return;
      QueryMask within_reach = 0;
      for (const std::size_t i : members) {
        within_reach |= QueryMask{distances[i][lane] <= members_[i].bound} << i;
      }
      if (within_reach == 0 && members.size() == 1) return;
      if (within_reach == 0) continue;
      const std::size_t child = node * kDoubleLanes + lane;
      level == 0 ? visit_leaf(child, within_reach) : visit_node(level - 1, child, within_reach);
    }
  }

  void visit_leaf(std::size_t leaf, QueryMask mask) {
    constexpr std::size_t kLeavesPerCheckpoint = 16;
    if (++leaves_visited_ % kLeavesPerCheckpoint == 0) job_->worker->checkpoint();
    --leaves_left_;
    const std::size_t first = leaf * kLeafSize;
    const std::size_t size = std::min(kLeafSize, set_->placed_count - first);
    const MaskMembers members(mask);
    const double* images = images_of(first, size);
    if (is_wide_ && members.size() < kLeastSharers) {
      for (std::size_t i = 0; i < size; ++i) measure_row(images + i * columns_, first + i, mask);
      return;
    }
    const bool may_filter = is_wide_ && kFilterGain * members.size() >= batch_size_;
    if (may_filter && filtering_.allows_a_try() &&
        filtering_.record(filter_leaf(first, size, images, mask))) {
      return;
    }
    for (std::size_t i = 0; i < size; i += kDoubleLanes) {
      const std::size_t count = std::min(kDoubleLanes, size - i);
      transpose(images + i * columns_, count);
      for (const std::size_t member : members) measure_points(members_[member], first + i, count);
    }
  }

  const double* images_of(std::size_t first, std::size_t count) {
    if (set_->points.value_bytes() == sizeof(double) && !set_->is_cosine()) {
      return set_->points.row<double>(first);
    }
    images_.resize(std::max(images_.size(), count * columns_));
    for (std::size_t i = 0; i < count; ++i) {
      read_image(*set_, set_->points, first + i, &images_[i * columns_]);
    }
    return images_.data();
  }

  void start_filter() {
    if (!filter_) filter_ = std::make_unique<AngleFilter>(columns_);
    std::array<const double*, kBatchSize> images{};
    for (std::size_t i = 0; i < batch_size_; ++i) images[i] = members_[i].image.data();
    filter_->start({images.data(), batch_size_});
  }

  // Returns false, and measures nothing, if the filter leaves most of the pairs.
  bool filter_leaf(std::size_t first, std::size_t size, const double* images, QueryMask mask) {
    filter_->read(images, size);
    vectors_measured_ += batch_size_ * size / kDoubleLanes / kFilterGain;
    std::array<double, kBatchSize> reaches{};
    for (std::size_t i = 0; i < batch_size_; ++i) reaches[i] = members_[i].bound / shrink_;
    std::array<QueryMask, kLeafSize> left{};  // by point
    int pairs_left = 0;
    for (std::size_t i = 0; i < size; ++i) {
      left[i] = mask & ~filter_->beyond(i, reaches);
      pairs_left += std::popcount(left[i]);
    }
    if (2 * pairs_left > std::popcount(mask) * static_cast<int>(size)) return false;
    for (std::size_t i = 0; i < size; ++i) measure_row(images + i * columns_, first + i, left[i]);
    return true;
  }

  void measure_row(const double* image, std::size_t point, QueryMask mask) {
    for (const std::size_t i : MaskMembers(mask)) {
      ++rows_measured_;
      offer(members_[i], exact_.measure_image(image, members_[i].image.data()), point);
    }
  }

  // Puts one point's image in each lane of `lanes_`.
  void transpose(const double* images, std::size_t count) {
    double* lanes = lanes_.data();
    for (std::size_t j = 0, columns = columns_; j < columns; ++j) {
      Doubles column{};
      repeat<kDoubleLanes>([&](std::size_t lane) NEARVOTE_INLINE_LAMBDA {
        column[lane] = images[std::min(lane, count - 1) * columns + j];
      });
      store(lanes + j * kDoubleLanes, column);
    }
  }

  void measure_points(Member& member, std::size_t first, std::size_t count) {
    const double* query = member.image.data();
    const auto column = [values = lanes_.data()](std::size_t j) NEARVOTE_INLINE_LAMBDA {
      return load<Doubles>(values + j * kDoubleLanes);
    };
    auto [distances, is_exact] =
        measure_lanes([=](std::size_t j) NEARVOTE_INLINE_LAMBDA { return column(j) - query[j]; });
    LaneMask near_enough = lanes_at_most(distances * shrink_, member.bound) & ((1U << count) - 1);
    if (near_enough != 0 && set_->is_cosine()) {
      Register shares_a_column{};
      for (const std::size_t j : member.nonzero_columns) shares_a_column |= column(j) != 0;
      distances = shares_a_column != 0 ? distances : Doubles{} + kRightAngleChord;
    }
    for (; near_enough != 0; near_enough &= near_enough - 1) {
      const int lane = std::countr_zero(near_enough);
      const auto point = static_cast<std::uint32_t>(first) + static_cast<std::uint32_t>(lane);
      double distance = distances[lane];
      if (is_exact[lane] == 0) exact_.measure(query, {&point, 1}, &distance);
      offer(member, distance, point);
    }
  }

  // The formula of exact.hpp, for one point or box in each lane. Where that is not a plain sum, the
  // greatest gap stands in for it, which no Minkowski distance is below.
  template <class Gaps>
  NEARVOTE_INLINE LaneDistances measure_lanes(Gaps gaps) {
    ++vectors_measured_;
    const double p = set_->metric.p;
    const std::vector<double>& weights = set_->metric.weights;
    Doubles sums{};
    if (p == 2 && weights.empty()) {
      sums = pairwise_sums([=](std::size_t j) NEARVOTE_INLINE_LAMBDA { return gaps(j) * gaps(j); },
                           columns_);
    } else if (p == 1 || p == 2) {
      const auto terms = [&](std::size_t j) NEARVOTE_INLINE_LAMBDA {
        const Doubles powers = p == 2 ? gaps(j) * gaps(j) : abs(gaps(j));
        return weights.empty() ? powers : weights[j] * powers;
      };
      sums = pairwise_sums(terms, columns_);
    }
    const Register is_safe = (sums >= kLeastSafeSum) & (sums <= kGreatestSafeSum);
    const Doubles distances = p == 2 ? sqrt(sums) : sums;
    if (lanes_at_most(is_safe != 0 ? Doubles{} + 1 : Doubles{}, 0) == 0)
      return {distances, is_safe};
    Doubles greatest{};
    const double* stretches = set_->frame.stretches.data();
    for (std::size_t j = 0; j < columns_; ++j)
      greatest = max(greatest, abs(gaps(j)) * stretches[j]);
    return {is_safe != 0 ? distances : greatest, std::isinf(p) ? ~Register{} : is_safe};
  }

  NEARVOTE_INLINE void offer(Member& member, double distance, std::size_t point) const {
    if (distance == member.bound) member.at_bound.push_back(static_cast<std::uint32_t>(point));
    if (distance < member.bound) take(member, distance, point);
  }

  void take(Member& member, double distance, std::size_t point) const {
    member.candidates.push_back({distance, static_cast<std::uint32_t>(point)});
    const Demand& demand = job_->demand;
    if (demand.has_radius() || point == member.own_point) return;
    member.heap.offer(distance, demand.masses.empty() ? 1 : demand.masses[point]);
    if (member.heap.full() && member.heap.bound() < member.bound) {
      member.bound = member.heap.bound();
      member.at_bound.clear();
    }
    if (member.candidates.size() >= member.next_trim) trim(member);
  }

  static void trim(Member& member) {
    std::erase_if(member.candidates,
                  [&](const Candidate& each) { return each.distance > member.bound; });
    member.next_trim = std::max(member.next_trim, 2 * member.candidates.size());
  }

  void deliver(Member& member) {
    trim(member);
    std::vector<Candidate>& candidates = member.candidates;
    std::sort(candidates.begin(), candidates.end());
    // The first point at the bound goes through the loop, and the others follow it.
    if (!member.at_bound.empty()) candidates.push_back({member.bound, member.at_bound[0]});
    const Demand& demand = job_->demand;
    const double radius = demand.has_radius() ? demand.radius(member.number) : HUGE_VAL;
    points_.resize(candidates.size() + member.at_bound.size());
    distances_.resize(points_.size());
    tied_.resize(points_.size());
    std::size_t size = 0;
    for (; size < candidates.size(); ++size) {
      distances_[size] = in_form(candidates[size].distance, set_->metric.form);
      if (distances_[size] > radius) break;
      points_[size] = candidates[size].point;
      tied_[size] = size > 0 && candidates[size].distance == candidates[size - 1].distance ? 1 : 0;
    }
    if (size == candidates.size() && member.at_bound.size() > 1) {
      const std::size_t others = member.at_bound.size() - 1;
      std::copy_n(&member.at_bound[1], others, &points_[size]);
      std::fill_n(&distances_[size], others, distances_[size - 1]);
      std::fill_n(&tied_[size], others, 1);
      size += others;
    }
    const bool any_tied = std::find(tied_.data(), tied_.data() + size, 1) != tied_.data() + size;
    (*job_->sink)(member.number, {std::span(points_).first(size), any_tied ? tied_.data() : nullptr,
                                  demand.distances || demand.watch ? distances_.data() : nullptr});
  }

  const PointSet* set_;
  const SearchJob* job_;
  const ExactBoxes* boxes_;
  std::size_t columns_;
  double shrink_;  // turns a lane's distance into a safe lower bound
  ExactDistance exact_;
  bool is_wide_;
  std::unique_ptr<AngleFilter> filter_;  // made when first needed
  Backoff filtering_;
  Buffer<double> images_;
  Buffer<double> lanes_;  // a vector of points, laid out [column][point]
  std::vector<Member> members_;
  std::size_t batch_size_ = 0;
  std::size_t leaves_left_ = 0;
  std::size_t leaves_visited_ = 0;
  std::size_t vectors_measured_ = 0;
  std::size_t rows_measured_ = 0;
  Buffer<std::uint32_t> points_;
  Buffer<double> distances_;
  Buffer<std::uint8_t> tied_;
};

ExactSearch::ExactSearch(const PointSet& set, const SearchJob& job) : set_(&set), job_(&job) {}

ExactSearch::~ExactSearch() = default;

double ExactSearch::cycles() const { return walk_ ? walk_->cycles() : 0; }

void ExactSearch::run_waiting() {
  if (!walk_) walk_ = std::make_unique<Walk>(*set_, *job_);
  walk_->search(waiting_);
  waiting_.clear();
}

NEARVOTE_KERNEL_END
