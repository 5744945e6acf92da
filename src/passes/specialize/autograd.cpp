#include "passes/specialize/autograd.h"

#include "ops/table.h"

namespace rl::passes {

Autograd::Autograd(Walker& walker, Dataflow& dataflow, bool& grad_mode, Run run)
    : walker_(walker), dataflow_(dataflow), grad_mode_(grad_mode), run_(std::move(run)) {
  // A region that ended between an operator and its gradient would leave both to the interpreter.
  if (grad_mode) dataflow.keep_small_writes();
}

void Autograd::mark_as_leaf(const Value& tensor, bool requires_grad, Value grad) {
  ops::reset_mark(tensor.capsule<TracedTensor>()->gradient_record, requires_grad, std::move(grad));
}

const ops::GradientMark* Autograd::mark_of(const Value& value) {
  const auto* tensor = value.capsule<TracedTensor>();
  return tensor ? ops::mark_in(tensor->gradient_record) : nullptr;
}

Ref<Counted>& Autograd::record_of(const Value& tensor) {
  auto* traced = tensor.capsule<TracedTensor>();
  if (!traced) throw Break();
  return traced->gradient_record;
}

// In dataflow a clone is no node.
Value Autograd::snapshot(const Value& tensor) {
  static const ops::Operator& clone = ops::table().get("aten::clone");
  return dataflow_.kernel(clone, {tensor, Value()});
}

}  // namespace rl::passes
