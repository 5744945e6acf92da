#pragma once

#include <memory>
#include <vector>

#include "runtime/results.h"
#include "runtime/schedule.h"
#include "runtime/statistics.h"

namespace rl::runtime {

class Recorder;
struct BoundPlan;

// What the plans of one session share. They never run inside one another, so one arena serves all.
struct Workspace {
  Memory arena;
  bool is_preparing = false;
  Statistics statistics;
  Recorder* recorder = nullptr;
};

// A session's use of an optimised region, with a binding for each recent set of sizes.
class Plan {
 public:
  explicit Plan(std::shared_ptr<const passes::Region> region);
  ~Plan();

  const std::shared_ptr<const passes::Region>& region() const { return region_; }
  Guard& guard() { return guard_; }
  size_t runs() const { return runs_; }

  // The rest hold once the guard has passed. These two select a binding for the sources' sizes: one
  // from before, or else a new one, provided that the guards on symbols allow it.
  bool find_binding();
  bool bind(Workspace& workspace);
  // After find_binding() failed: the numbers that changed since the last run, if no size did.
  std::vector<const passes::Source*> changed_symbols() const;

  // A number that no other binding of the session has.
  size_t binding_number() const;
  // Schedules the selected binding again, and takes notes this time.
  BoundPlan describe() const;

  // Runs the selected binding. If it throws, nothing has changed.
  void run(interp::Frame& frame, Workspace& workspace);

 private:
  struct Binding;

  void read_signature();
  Values slots_from_sources() const;
  bool derive_slots(Values& slots, ir::ShapeContext::Evaluation& evaluation) const;
  std::vector<Tensor> input_tensors() const;
  void place_inputs(const Schedule& schedule) const;

  std::shared_ptr<const passes::Region> region_;
  Guard guard_;
  std::vector<size_t> inputs_;   // sources
  std::vector<size_t> scalars_;  // sources
  // Each input's sizes and strides, then each scalar's bits.
  std::vector<int64_t> signature_;
  std::vector<std::unique_ptr<Binding>> bindings_;  // the selected one first
  size_t runs_ = 0;
};

}  // namespace rl::runtime
