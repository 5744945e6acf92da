#pragma once

#include <functional>
#include <vector>

#include "passes/region.h"
#include "runtime/arena.h"

namespace rl::runtime {

// A region's graph for one set of sizes: its kernels' steps, over tensors that have no address yet.
struct Schedule {
  struct Placement {
    Ref<Storage> storage;
    size_t offset;
  };

  std::vector<Ref<Storage>> inputs;
  std::vector<Ref<Storage>> outputs;  // one for each Result::Kind::Output, in order
  std::vector<Placement> temporaries;
  size_t arena_bytes = 0;
  std::vector<std::function<void()>> steps;
};

// What went into a schedule. Only a trace asks for it.
struct ScheduleNotes {
  // The binding of one node, or of the copies that follow the last.
  struct Moment {
    const ir::Node* node;
    Values arguments;
    Values results;
    size_t kernels_so_far;  // of Schedule::steps
  };

  std::vector<Moment> moments;
  std::vector<Allocation> temporaries;  // as in the schedule; their lifetimes count moments from one
};

// Runs the shape rules on the inputs' actual sizes and strides, which settles every layout, then has each
// kernel make its choices, and lays out the arena. It reads no input's elements.
Schedule make_schedule(const passes::Region& region, std::span<const Tensor> inputs,
                       ir::ShapeContext::Evaluation& evaluation, ScheduleNotes* notes = nullptr);

// The spec with its symbols' values.
ir::TensorSpec evaluated(const ir::TensorSpec& spec, ir::ShapeContext::Evaluation& evaluation);

}  // namespace rl::runtime
