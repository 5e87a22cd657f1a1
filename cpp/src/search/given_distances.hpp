#pragma once

#include "nearvote/point_index.hpp"

namespace nearvote {

// Ranks the points of any index by the distances that the caller gives to their first rows. With
// `own_points`, row i of `distances` belongs to point i.
void rank_given_distances(const PointIndex& index, const DistanceRows& distances,
                          const Subset& subset, bool own_points, const Demand& demand,
                          const RankingSinkFactory& make_sink, const Execution& execution);

}  // namespace nearvote
