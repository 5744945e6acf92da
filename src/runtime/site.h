#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "interp/interpreter.h"
#include "passes/specialize.h"
#include "runtime/plan.h"

namespace rl::runtime {

// The plans that start at one instruction, and what has been learnt there of which values change.
class Site {
 public:
  Site(const interp::Code& code, size_t begin) : code_(code), begin_(begin) { history_.last_end = begin; }
  // For another session: it shares the regions, and binds them anew.
  Site(const Site& other);

  // Runs as far as a plan reaches, making one if need be. Returns the next instruction's index.
  size_t run(interp::Interpreter& interpreter, Workspace& workspace);

 private:
  static constexpr int kCompileCost = 64;
  static constexpr int kMaxCredit = 32 * kCompileCost;

  bool select(const interp::Frame& frame, Workspace& workspace);
  bool select_first(const interp::Frame& frame, FunctionRef<bool(Plan&)> has_binding);
  void learn_from_symbols(const interp::Frame& frame);
  void learn_from_constants(const interp::Frame& frame);
  bool add_plan(const interp::Frame& frame);
  void announce_plan(const interp::Frame& frame, Recorder& recorder) const;
  size_t interpret(interp::Interpreter& interpreter, size_t end, Workspace& workspace) const;

  const interp::Code& code_;
  size_t begin_;
  std::vector<std::unique_ptr<Plan>> plans_;  // the selected one first

  struct History {
    passes::Stabilities stabilities;
    std::unordered_map<uint64_t, int> changes;  // by Source::path
    size_t last_end = 0;
    bool is_worth_planning = true;
    // Whether the specialiser met an error, and whether the interpreter has always met those too.
    bool expects_error = false;
    bool errors_are_real = true;
    // A call earns one, so a site that never settles spends little of its time compiling.
    int credit = kMaxCredit;
  } history_;
};

}  // namespace rl::runtime
