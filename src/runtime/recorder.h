#pragma once

#include <chrono>
#include <unordered_map>

#include "interp/interpreter.h"
#include "runtime/trace.h"

namespace rl::runtime {

// Reads the clock whenever a call turns from one thing to the next.
class Recorder final : public interp::Watcher {
 public:
  // With a trace, it also describes there what runs, and stops its clock meanwhile.
  explicit Recorder(Trace* trace) : trace_(trace) {}

  void begin_call();
  void end_call();

  void before(const interp::Instruction& instruction) override;
  void after(const interp::Instruction& instruction, const interp::Frame& frame) override;

  void begin_guards();
  // `binding` tells one bound plan from another. `describe` is called for a new one, with the plans so far.
  void begin_plan(size_t binding, FunctionRef<BoundPlan(const std::vector<BoundPlan>&)> describe);
  // Runs the kernels of that plan.
  void run(std::span<const std::function<void()>> kernels);

  bool saw_same_steps(const Recorder& other) const;
  // How long each event of this recorder's trace took in the call that `other` saw.
  std::vector<double> event_times(const Recorder& other) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Mark {
    const void* subject;
    Clock::time_point time;
  };

  void mark(const void* subject);
  // Says which event the last mark belongs to.
  void note(const Event& event, bool continues_last = false);
  void untimed(FunctionRef<void()> work);
  size_t number_of(const interp::Instruction& instruction, const interp::Frame* frame);

  Trace* trace_;
  std::vector<Mark> marks_;
  Clock::duration stopped_{};
  std::vector<size_t> event_of_mark_;
  std::unordered_map<size_t, size_t> plans_;                             // by binding
  std::unordered_map<const interp::Instruction*, size_t> instructions_;  // each one's latest description
  size_t plan_ = 0;
};

}  // namespace rl::runtime
