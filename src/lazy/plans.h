#pragma once

#include <memory>

#include "lazy/batch.h"

namespace rl::lazy {

// Runs batches, through a bounded cache of plans that are found by structure: the operators, how they are
// wired, and the inputs' dtypes, sizes and strides. No tensor is ever a constant of a plan. A number is,
// until it is seen to change.
class Plans {
 public:
  Plans();
  ~Plans();

  // One contiguous tensor for each of the batch's outputs. An error names the operation that failed.
  std::vector<Tensor> run(const Batch& batch);

  int64_t compilations() const;
  // Zero means the cores that the process may use.
  void set_threads(int threads);
  void release_arena();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rl::lazy
