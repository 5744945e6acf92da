#include "runtime/recorder.h"

#include "base/budget.h"
#include "runtime/describe.h"

namespace rl::runtime {
namespace {

constexpr size_t kMostMarks = 4'000'000;

// Not an Error, which a site would take for a fault of its plan.
[[noreturn, gnu::cold]] void refuse_long_call() {
  throw std::length_error(text("the call takes more than {} steps, which is too many to record", kMostMarks));
}

Values read(const interp::RegisterList& registers, const interp::Frame* frame) {
  Values values;
  if (!frame) return values;
  for (const interp::Register index : registers) values.push_back((*frame)[index]);
  return values;
}

}  // namespace

void Recorder::mark(const void* subject) {
  if (marks_.size() == kMostMarks) refuse_long_call();
  marks_.push_back({subject, Clock::now() - stopped_});
}

void Recorder::note(const Event& event, bool continues_last) {
  if (!trace_) return;
  if (!continues_last) trace_->events.push_back(event);
  event_of_mark_.push_back(trace_->events.size() - 1);
}

void Recorder::untimed(FunctionRef<void()> work) {
  const Clock::time_point start = Clock::now();
  work();
  stopped_ += Clock::now() - start;
}

void Recorder::begin_call() {
  marks_.clear();
  mark(nullptr);
  note({Event::Kind::Entry});
}

void Recorder::end_call() { mark(nullptr); }

void Recorder::before(const interp::Instruction& instruction) {
  mark(&instruction);
  if (!trace_) return;
  // An operator is described once its results are there. No other event comes in between.
  const bool is_operator = instruction.opcode == interp::Opcode::Operator;
  untimed([&] { note({Event::Kind::Instruction, 0, is_operator ? 0 : number_of(instruction, nullptr)}); });
}

void Recorder::after(const interp::Instruction& instruction, const interp::Frame& frame) {
  if (!trace_ || instruction.opcode != interp::Opcode::Operator) return;
  untimed([&] { trace_->events.back().index = number_of(instruction, &frame); });
}

size_t Recorder::number_of(const interp::Instruction& instruction, const interp::Frame* frame) {
  std::vector<Step>& steps = trace_->instructions;
  const Values arguments = read(instruction.inputs, frame);
  const Values results = read(instruction.outputs, frame);
  const auto [known, is_new] = instructions_.try_emplace(&instruction);
  if (is_new || !has_operands(steps[known->second], arguments, results)) {
    known->second = steps.size();
    steps.push_back(describe_instruction(instruction, arguments, results));
  }
  return known->second;
}

void Recorder::begin_guards() {
  mark(nullptr);
  note({Event::Kind::Guards});
}

void Recorder::begin_plan(size_t binding, FunctionRef<BoundPlan(const std::vector<BoundPlan>&)> describe) {
  mark(nullptr);
  if (!trace_) return;
  untimed([&] {
    if (!plans_.contains(binding)) {
      trace_->plans.push_back(describe(trace_->plans));
      plans_[binding] = trace_->plans.size() - 1;
    }
    plan_ = plans_[binding];
    note({Event::Kind::Results, plan_});
  });
}

void Recorder::run(std::span<const std::function<void()>> kernels) {
  size_t next_step = 0;
  size_t left_in_step = 0;
  for (const auto& kernel : kernels) {
    Budget::step();
    mark(&kernel);
    if (trace_) {
      note({Event::Kind::Step, plan_, next_step}, left_in_step > 0);
      if (left_in_step == 0) left_in_step = trace_->plans[plan_].steps.at(next_step++).kernel_count;
      --left_in_step;
    }
    kernel();
  }
  mark(nullptr);
  note({Event::Kind::Results, plan_});
}

bool Recorder::saw_same_steps(const Recorder& other) const {
  return std::ranges::equal(marks_, other.marks_, {}, &Mark::subject, &Mark::subject);
}

std::vector<double> Recorder::event_times(const Recorder& other) const {
  std::vector<double> times(trace_->events.size());
  for (size_t i = 0; i < event_of_mark_.size(); ++i) {
    const std::chrono::duration<double> taken = other.marks_[i + 1].time - other.marks_[i].time;
    times[event_of_mark_[i]] += taken.count();
  }
  return times;
}

}  // namespace rl::runtime
