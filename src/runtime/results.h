#pragma once

#include <vector>

#include "runtime/guard.h"

namespace rl::runtime {

// Builds the values that outlive a region, for one set of sizes, and stores them where the program
// expects them.
class Results {
 public:
  Results(const passes::Region& region, ir::ShapeContext::Evaluation& evaluation);

  // From now on keeps what it builds, and uses it again once everyone else has let go, so that calls
  // stop allocating.
  void recycle() { recycles_ = true; }

  // Gives each of the schedule's outputs its memory.
  void allocate_outputs(std::span<const Ref<Storage>> outputs);
  // Once the steps have run.
  void deliver(const Guard& guard, interp::Frame& frame);

 private:
  struct Item {
    Value scalar;
    Sizes sizes;
    Sizes strides;
    int64_t offset = 0;
    Values pool;
  };

  void release_idle();
  Value build(size_t index, const Guard& guard);
  Value make_output(Item& item, DType dtype);
  Value make_view(Item& item, const Tensor& base);
  Value make_sequence(Item& item, const passes::Result& result);
  Value remember(Item& item, Value value) const;

  const passes::Region& region_;
  std::vector<Item> items_;
  Values built_;
  Values receivers_;
  bool recycles_ = false;
};

}  // namespace rl::runtime
