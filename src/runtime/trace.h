// What one call ran, in order, and where its time went.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "passes/region.h"
#include "runtime/arena.h"
#include "runtime/session.h"

namespace rl::runtime {

// A tensor as a step saw it.
struct Operand {
  // Input and Result are of the plan. The interpreter's tensors are all Heap, but for weights.
  enum class Place : uint8_t { Arena, Input, Result, Weight, Heap };

  DType dtype;
  Sizes sizes;
  Sizes strides;
  Place place = Place::Heap;
  size_t buffer = 0;  // in the arena: which of the plan's buffers

  int64_t bytes() const { return element_count(sizes) * static_cast<int64_t>(element_size(dtype)); }
  bool operator==(const Operand&) const = default;
};

// One of the unfused operators whose work a step does.
struct Part {
  Symbol kind;
  ir::Origin origin;
  double flops = 0;  // see runtime/flops.h
};

// The work of one node: of a plan's graph, or of the inlined graph where the interpreter ran it.
struct Step {
  const ir::Node* node = nullptr;  // null for a plan's copy of a result, or into an argument or the state
  std::vector<Part> parts;         // one, unless it is fused; none without a node
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  double flops = 0;           // the sum over its parts
  int64_t bytes_read = 0;     // the sizes of its inputs
  int64_t bytes_written = 0;  // the sizes of the tensors that it makes; none for a view or a write in place
  size_t kernel_count = 0;    // in a plan: how many loops it takes, with any changes of layout
};

// A region, bound to one set of sizes.
struct BoundPlan {
  std::shared_ptr<const passes::Region> region;  // as it ran
  // The same instructions specialised again, with no pass run. It is the reader's to change, and plans of
  // one region share it.
  std::shared_ptr<passes::Region> unoptimised;
  const ir::Node* ended_by = nullptr;  // the instruction after it; null at the end of a block
  std::vector<Step> steps;             // views and lists take none
  std::vector<Allocation> buffers;     // their lifetimes count in `steps`
  size_t arena_bytes = 0;
};

// A stretch of the call. Events follow one another with no gap.
struct Event {
  enum class Kind : uint8_t {
    Entry,        // before the first instruction
    Guards,       // choosing a plan, or making one
    Step,         // plans[plan].steps[index]
    Results,      // allocating the results of plans[plan], or handing them over
    Instruction,  // instructions[index]
  };

  Kind kind;
  size_t plan = 0;
  size_t index = 0;
  double seconds = 0;
};

// Its nodes live as long as it and the entry both do.
struct Trace {
  // Null unless the event is a step or an instruction.
  const Step* step_of(const Event& event) const {
    if (event.kind == Event::Kind::Step) return &plans[event.plan].steps[event.index];
    return event.kind == Event::Kind::Instruction ? &instructions[event.index] : nullptr;
  }

  std::vector<BoundPlan> plans;    // in the order of their first run; a loop runs one many times
  std::vector<Step> instructions;  // what the interpreter ran, likewise
  std::vector<Event> events;

  size_t timed_calls = 1;
  double unrecorded_seconds = 0;  // what the same call takes when nothing watches it
};

// Makes the call a few times, and then for about `seconds` more to time it, each time from the same state.
// The state and the arguments stay as they are. Times are means over the middle half of the calls.
Trace trace_call(Session& session, Entry& entry, std::span<const Value> arguments, double seconds = 0);

}  // namespace rl::runtime
