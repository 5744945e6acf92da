#include "runtime/plan.h"

#include <bit>

#include "base/budget.h"
#include "interp/interpreter.h"
#include "runtime/describe.h"
#include "runtime/recorder.h"

namespace rl::runtime {
namespace {

using passes::Source;

constexpr size_t kMaxBindings = 32;
// A step's closure and tensors, and its node.
constexpr size_t kBytesPerStep = 1024;

bool has_same_form(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return false;
  return !a.is_tensor() ||
         (a.tensor().dtype() == b.tensor().dtype() && a.tensor().sizes() == b.tensor().sizes());
}

}  // namespace

struct Plan::Binding {
  std::vector<int64_t> signature;
  Schedule schedule;
  Results results;
  size_t number;
  const std::byte* arena = nullptr;  // where the temporaries were last placed
  std::unique_ptr<Charge> charge = std::make_unique<Charge>(schedule.steps.size() * kBytesPerStep);
};

Plan::Plan(std::shared_ptr<const passes::Region> region) : region_(std::move(region)), guard_(*region_) {
  size_t length = 0;
  for (size_t index = 0; index < region_->sources.size(); ++index) {
    const Source& source = region_->sources[index];
    if (source.check == Source::Check::Scalar) scalars_.push_back(index);
    if (source.check != Source::Check::Tensor) continue;
    inputs_.push_back(index);
    length += 2 * source.count;
  }
  signature_.resize(length + scalars_.size());
}

Plan::~Plan() = default;

void Plan::read_signature() {
  int64_t* next = signature_.data();
  for (const size_t source : inputs_) {
    const Tensor& tensor = guard_.value(source).tensor();
    for (const int64_t size : tensor.sizes()) *next++ = size;
    for (const int64_t stride : tensor.strides()) *next++ = stride;
  }
  for (const size_t source : scalars_) {
    const Value& scalar = guard_.value(source);
    *next++ = scalar.is_int() ? scalar.to_int() : std::bit_cast<int64_t>(scalar.to_float());
  }
}

bool Plan::find_binding() {
  read_signature();
  const auto found =
      std::ranges::find_if(bindings_, [&](const auto& binding) { return binding->signature == signature_; });
  if (found == bindings_.end()) return false;
  std::rotate(bindings_.begin(), found, found + 1);
  return true;
}

std::vector<const Source*> Plan::changed_symbols() const {
  std::vector<const Source*> changed;
  const size_t first_scalar = signature_.size() - scalars_.size();
  if (bindings_.empty()) return changed;
  const std::vector<int64_t>& last = bindings_[0]->signature;
  if (!std::equal(last.data(), last.data() + first_scalar, signature_.data())) return changed;
  for (size_t i = 0; i < scalars_.size(); ++i) {
    if (last[first_scalar + i] != signature_[first_scalar + i])
      changed.push_back(&region_->sources[scalars_[i]]);
  }
  return changed;
}

Values Plan::slots_from_sources() const {
  Values slots(region_->graph->shapes->hints().size());
  const int64_t* next = signature_.data();
  for (const size_t index : inputs_) {
    const Source& source = region_->sources[index];
    for (size_t i = 0; i < 2 * source.count; ++i) slots[source.slot + i] = *next++;
  }
  for (const size_t index : scalars_) slots[region_->sources[index].slot] = guard_.value(index);
  return slots;
}

// Returns whether the guards on symbols hold.
bool Plan::derive_slots(Values& slots, ir::ShapeContext::Evaluation& evaluation) const {
  try {
    for (const passes::Derivation& derivation : region_->derivations) {
      const Value arguments = evaluation.resolve(Value::list(derivation.arguments));
      slots[derivation.slot] = interp::call_operator(*derivation.op, arguments.items());
      if (!has_same_form(slots[derivation.slot], region_->graph->shapes->hints()[derivation.slot]))
        return false;
    }
    return evaluation.guards_hold();
  } catch (const Error&) {
    return false;  // such as a division by a size that another guard says is not zero
  }
}

bool Plan::bind(Workspace& workspace) {
  read_signature();
  Values slots = slots_from_sources();
  ir::ShapeContext::Evaluation evaluation(*region_->graph->shapes, slots);
  if (!derive_slots(slots, evaluation)) return false;
  Binding binding{signature_, make_schedule(*region_, input_tensors(), evaluation),
                  Results(*region_, evaluation), workspace.statistics.bindings};
  if (bindings_.size() == kMaxBindings) bindings_.pop_back();
  bindings_.insert(bindings_.begin(), std::make_unique<Binding>(std::move(binding)));
  ++workspace.statistics.bindings;
  return true;
}

std::vector<Tensor> Plan::input_tensors() const {
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const size_t source : inputs_) inputs.push_back(guard_.value(source).tensor());
  return inputs;
}

size_t Plan::binding_number() const { return bindings_[0]->number; }

BoundPlan Plan::describe() const {
  Values slots = slots_from_sources();
  ir::ShapeContext::Evaluation evaluation(*region_->graph->shapes, slots);
  const bool guards_hold = derive_slots(slots, evaluation);
  RL_ASSERT(guards_hold);
  ScheduleNotes notes;
  const Schedule schedule = make_schedule(*region_, input_tensors(), evaluation, &notes);
  RL_ASSERT(schedule.steps.size() == bindings_[0]->schedule.steps.size());
  BoundPlan plan = describe_schedule(schedule, notes, evaluation);
  plan.region = region_;
  return plan;
}

void Plan::place_inputs(const Schedule& schedule) const {
  // Taking a storage for writing may move it, so that comes before any address is read.
  for (const auto& write : region_->tensor_writes) guard_.value(inputs_[write.input]).tensor().mutable_data();
  for (size_t i = 0; i < inputs_.size(); ++i)
    schedule.inputs[i]->place(guard_.value(inputs_[i]).tensor().data());
}

void Plan::run(interp::Frame& frame, Workspace& workspace) {
  Binding& binding = *bindings_[0];
  const Schedule& schedule = binding.schedule;
  workspace.arena.reserve(schedule.arena_bytes);
  if (std::exchange(binding.arena, workspace.arena.data()) != workspace.arena.data()) {
    for (const auto& [storage, offset] : schedule.temporaries) storage->place(binding.arena + offset);
  }
  if (workspace.is_preparing) binding.results.recycle();
  place_inputs(schedule);
  binding.results.allocate_outputs(schedule.outputs);
  if (workspace.recorder) [[unlikely]] {
    workspace.recorder->run(schedule.steps);
  } else if (Budget::is_watched()) {
    for (const auto& step : schedule.steps) {
      Budget::step();
      step();
    }
  } else {
    for (const auto& step : schedule.steps) step();
  }
  binding.results.deliver(guard_, frame);
  ++runs_;
  ++workspace.statistics.plan_runs;
}

}  // namespace rl::runtime
