#include "runtime/site.h"

#include "ir/verifier.h"
#include "passes/passes.h"
#include "runtime/diagnostics.h"
#include "runtime/recorder.h"

namespace rl::runtime {
namespace {

using passes::Source;
using passes::Stability;

constexpr size_t kMaxPlans = 16;
// Below this many instructions with no tensor work, checking a guard costs as much as interpreting.
constexpr size_t kShortestScalarPlan = 8;
constexpr int kChangesUntilVariable = 2;
constexpr int kChangesUntilVolatile = 8;
// A weight that lasted this many calls was replaced by the user, and is no sign of state.
constexpr size_t kRunsOfASettledWeight = 8;

bool is_trivial(const passes::Region& region, const interp::Code& code) {
  const auto instructions = std::span(code.instructions).subspan(region.begin, region.end - region.begin);
  const auto is_plain = [](const interp::Instruction& instruction) { return instruction.blocks.empty(); };
  return region.graph->body().outputs.empty() && instructions.size() < kShortestScalarPlan &&
         std::ranges::all_of(instructions, is_plain);
}

}  // namespace

Site::Site(const Site& other) : code_(other.code_), begin_(other.begin_), history_(other.history_) {
  for (const auto& plan : other.plans_) plans_.push_back(std::make_unique<Plan>(plan->region()));
}

size_t Site::run(interp::Interpreter& interpreter, Workspace& workspace) {
  if (!history_.is_worth_planning) return interpret(interpreter, history_.last_end, workspace);
  history_.credit = std::min(history_.credit + 1, kMaxCredit);
  if (workspace.recorder) workspace.recorder->begin_guards();
  try {
    if (select(interpreter.frame(), workspace) && plans_[0]->guard().writes_are_isolated()) {
      if (workspace.recorder) announce_plan(interpreter.frame(), *workspace.recorder);
      plans_[0]->run(interpreter.frame(), workspace);
      return plans_[0]->region()->end;
    }
  } catch (const Error&) {
    // Nothing has changed, so the interpreter can raise the error in its place, after the same effects.
    interpret(interpreter, history_.last_end, workspace);
    if (kStrict) throw;
    return history_.last_end;
  }
  const size_t end = interpret(interpreter, history_.last_end, workspace);
  if (std::exchange(history_.expects_error, false)) history_.errors_are_real = false;
  return end;
}

// Leaves in last_end how far to go, with a plan or without.
bool Site::select(const interp::Frame& frame, Workspace& workspace) {
  history_.expects_error = false;
  if (select_first(frame, [](Plan& plan) { return plan.find_binding(); })) return true;
  learn_from_symbols(frame);
  const auto bind = [&](Plan& plan) { return plan.bind(workspace); };
  if (select_first(frame, bind)) return true;
  learn_from_constants(frame);
  if (history_.credit < kCompileCost) return false;
  history_.credit -= kCompileCost;
  ++workspace.statistics.specialisations;
  if (!add_plan(frame)) return false;
  RL_ASSERT(plans_[0]->guard().passes(frame) && bind(*plans_[0]));
  return true;
}

bool Site::select_first(const interp::Frame& frame, FunctionRef<bool(Plan&)> has_binding) {
  for (auto plan = plans_.begin(); plan != plans_.end(); ++plan) {
    if (!(*plan)->guard().passes(frame)) continue;
    history_.last_end = (*plan)->region()->end;
    if (!has_binding(**plan)) continue;
    std::rotate(plans_.begin(), plan, plan + 1);
    return true;
  }
  return false;
}

// A loop's counter would call for a new binding on every trip.
void Site::learn_from_symbols(const interp::Frame& frame) {
  if (plans_.empty() || !plans_[0]->guard().passes(frame)) return;
  bool is_outdated = false;
  for (const Source* source : plans_[0]->changed_symbols()) {
    if (++history_.changes[source->path] < kChangesUntilVolatile) continue;
    history_.stabilities[source->path] = Stability::Volatile;
    is_outdated = true;
  }
  if (is_outdated) plans_.clear();
}

void Site::learn_from_constants(const interp::Frame& frame) {
  for (auto plan = plans_.begin(); plan != plans_.end(); ++plan) {
    const auto changed = (*plan)->guard().changed_constants(frame);
    if (!changed) continue;
    bool holds_old_weights = false;
    for (const Source* source : *changed) {
      const bool is_weight = source->check == Source::Check::Weight;
      holds_old_weights |= is_weight;
      if (is_weight && (*plan)->runs() >= kRunsOfASettledWeight) continue;
      if (++history_.changes[source->path] < kChangesUntilVariable) continue;
      history_.stabilities.try_emplace(source->path, Stability::Variable);
    }
    if (holds_old_weights) plans_.erase(plan);
    return;
  }
}

bool Site::add_plan(const interp::Frame& frame) {
  auto region =
      std::make_shared<passes::Region>(passes::specialize(code_, begin_, frame, history_.stabilities));
  history_.last_end = region->end;
  // A plan that stopped at a bad argument would later cut good calls in two, so none is kept.
  if (region->ends_at_error && history_.errors_are_real) {
    history_.expects_error = true;
    ++history_.last_end;
    return false;
  }
  if (is_trivial(*region, code_)) {
    history_.is_worth_planning = !plans_.empty();
    return false;
  }
  passes::optimize(*region->graph);
  if (kStrict) ir::verify(*region->graph);
  if (prints_plans()) print_region(*region, code_);
  if (plans_.size() == kMaxPlans) plans_.pop_back();
  plans_.insert(plans_.begin(), std::make_unique<Plan>(std::move(region)));
  return true;
}

void Site::announce_plan(const interp::Frame& frame, Recorder& recorder) const {
  recorder.begin_plan(plans_[0]->binding_number(), [&](const std::vector<BoundPlan>& earlier) {
    BoundPlan plan = plans_[0]->describe();
    if (plan.region->end < code_.instructions.size())
      plan.ended_by = code_.instructions[plan.region->end].node;
    const auto same = std::ranges::find(earlier, plan.region, &BoundPlan::region);
    passes::Stabilities stabilities = history_.stabilities;
    plan.unoptimised =
        same != earlier.end()
            ? same->unoptimised
            : std::make_shared<passes::Region>(passes::specialize(code_, begin_, frame, stabilities));
    return plan;
  });
}

size_t Site::interpret(interp::Interpreter& interpreter, size_t end, Workspace& workspace) const {
  workspace.statistics.interpreted += std::max<size_t>(end - begin_, 1);
  interpreter.run_unaided(code_, begin_, end);
  return end;
}

}  // namespace rl::runtime
