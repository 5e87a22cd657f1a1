#pragma once

#include "target.hpp"

NEARVOTE_KERNEL_BEGIN

// The exact search takes the queries whose neighbours float32 cannot tell apart. It works in
// float64 on the images themselves, so no offset, scale or tie can stop it from pruning.
class ExactSearch {
 public:
  ExactSearch(const PointSet& set, const SearchJob& job);
  ExactSearch(const ExactSearch&) = delete;
  ExactSearch& operator=(const ExactSearch&) = delete;
  ~ExactSearch();

  void add(std::size_t query) { waiting_.push_back(query); }

  // Hands the sink a ranking for each query added since the last call.
  void run() {
    if (!waiting_.empty()) run_waiting();
  }

  double cycles() const;

 private:
  class Walk;

  void run_waiting();

  const PointSet* set_;
  const SearchJob* job_;
  std::vector<std::size_t> waiting_;
  std::unique_ptr<Walk> walk_;  // made when first needed
};

NEARVOTE_KERNEL_END
