#include "runtime/describe.h"

#include <unordered_map>

#include "ir/prim.h"
#include "ops/table.h"
#include "passes/analysis.h"
#include "runtime/flops.h"

namespace rl::runtime {
namespace {

using Evaluation = ir::ShapeContext::Evaluation;
using Place = Operand::Place;

// No operator looks deeper than a list.
std::vector<Tensor> tensors_in(const Values& values) {
  std::vector<Tensor> tensors;
  for (const Value& value : values) {
    for (const Value& item :
         value.is_sequence() ? std::span(std::as_const(value.items())) : std::span(&value, 1)) {
      if (item.is_tensor()) tensors.push_back(item.tensor());
    }
  }
  return tensors;
}

// Where each storage lies. What it has not been told of is a weight or on the heap.
class Places {
 public:
  void add(const Storage* storage, Place place, size_t buffer = 0) { known_[storage] = {place, buffer}; }

  std::vector<Operand> operands(const Values& values) const {
    std::vector<Operand> operands;
    for (const Tensor& tensor : tensors_in(values)) {
      Operand& operand = operands.emplace_back(Operand{tensor.dtype(), tensor.sizes(), tensor.strides()});
      if (tensor.storage().is_weight()) operand.place = Place::Weight;
      const auto found = known_.find(&tensor.storage());
      if (found != known_.end()) std::tie(operand.place, operand.buffer) = found->second;
    }
    return operands;
  }

 private:
  std::unordered_map<const Storage*, std::pair<Place, size_t>> known_;
};

int64_t bytes_of(const std::vector<Operand>& operands) {
  int64_t bytes = 0;
  for (const Operand& operand : operands) bytes += operand.bytes();
  return bytes;
}

Values bound_values(const ir::Vars& vars, Evaluation& evaluation) {
  Values values;
  for (const ir::Var* var : vars) {
    if (const ir::TensorSpec* spec = var->type->spec()) {
      values.push_back(stand_in(evaluated(*spec, evaluation)));
    } else if (const Value* constant = ir::constant_of(var)) {
      values.push_back(evaluation.resolve(*constant));
    } else {
      values.push_back(Value::list(bound_values(var->node->inputs, evaluation)));
    }
  }
  return values;
}

void add_parts(Step& step, Evaluation& evaluation) {
  for (const ir::Node* part : passes::parts_of(*step.node)) {
    const double flops = kernel_flops(*ops::operator_of(*part), bound_values(part->inputs, evaluation),
                                      bound_values(part->outputs, evaluation));
    step.parts.push_back({part->kind, part->origin, flops});
    step.flops += flops;
  }
}

// `steps_before` has, for each moment, how many steps came before it, and then how many there are.
Allocation counted_in_steps(Allocation allocation, const std::vector<size_t>& steps_before) {
  allocation.first_step = std::min(steps_before[allocation.first_step], steps_before.back() - 1);
  allocation.last_step = std::max(allocation.first_step + 1, steps_before[allocation.last_step + 1]) - 1;
  return allocation;
}

}  // namespace

BoundPlan describe_schedule(const Schedule& schedule, const ScheduleNotes& notes, Evaluation& evaluation) {
  BoundPlan plan{.arena_bytes = schedule.arena_bytes};
  Places places;
  for (const Ref<Storage>& input : schedule.inputs) places.add(input.get(), Place::Input);
  for (const Ref<Storage>& output : schedule.outputs) places.add(output.get(), Place::Result);
  for (size_t i = 0; i < notes.temporaries.size(); ++i)
    places.add(schedule.temporaries[i].storage.get(), Place::Arena, i);

  std::vector<size_t> steps_before = {0};  // moments count from one
  size_t kernels = 0;
  for (const ScheduleNotes::Moment& moment : notes.moments) {
    steps_before.push_back(plan.steps.size());
    if (moment.kernels_so_far == kernels) continue;
    Step step{moment.node, {}, places.operands(moment.arguments), places.operands(moment.results)};
    step.bytes_read = bytes_of(step.inputs);
    step.bytes_written = bytes_of(step.outputs);
    step.kernel_count = moment.kernels_so_far - kernels;
    kernels = moment.kernels_so_far;
    if (step.node) add_parts(step, evaluation);
    plan.steps.push_back(std::move(step));
  }
  steps_before.push_back(plan.steps.size());
  for (const Allocation& each : notes.temporaries)
    plan.buffers.push_back(counted_in_steps(each, steps_before));
  return plan;
}

Step describe_instruction(const interp::Instruction& instruction, const Values& arguments,
                          const Values& results) {
  const ir::Node& node = *instruction.node;
  Step step{&node, {}, Places().operands(arguments), Places().operands(results)};
  if (instruction.op) step.flops = operator_flops(*instruction.op, arguments);
  step.parts.push_back({node.kind, node.origin, step.flops});
  const std::vector<Tensor> inputs = tensors_in(arguments);
  for (const Tensor& output : tensors_in(results)) {
    const auto shares_memory = [&](const Tensor& input) { return &input.storage() == &output.storage(); };
    if (std::ranges::none_of(inputs, shares_memory))
      step.bytes_written += Operand{output.dtype(), output.sizes()}.bytes();
  }
  if (step.flops > 0 || step.bytes_written > 0) step.bytes_read = bytes_of(step.inputs);
  return step;
}

bool has_operands(const Step& step, const Values& arguments, const Values& results) {
  return step.inputs == Places().operands(arguments) && step.outputs == Places().operands(results);
}

}  // namespace rl::runtime
