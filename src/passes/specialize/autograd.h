// Autograd on stand-ins. A gradient becomes ordinary nodes, each with the origin of the node that it is of.
#pragma once

#include "autodiff/tape.h"
#include "passes/specialize/dataflow.h"

namespace rl::passes {

// For a Walker whose tensors are TracedTensors. Its apply_core() calls record(), which calls `run` back for
// what apply_core() would otherwise do. Flag the inputs and weights that require a gradient with
// mark_as_leaf().
class Autograd final : private autodiff::Driver {
 public:
  using Run = std::function<Value(const ops::Operator&, const Values&)>;

  // `grad_mode` is the walker's own, which it keeps for is_grad_enabled and set_grad_enabled. It starts as
  // true in a method whose interp::autograd_use() is Gradients.
  Autograd(Walker& walker, Dataflow& dataflow, bool& grad_mode, Run run);

  Value record(const ops::Operator& op, const Values& arguments) { return tape_.apply(op, arguments); }
  bool has_recorded() const { return tape_.has_recorded(); }

  static void mark_as_leaf(const Value& tensor, bool requires_grad = true, Value grad = {});
  // Null unless the value is a tensor that has one.
  static const ops::GradientMark* mark_of(const Value& value);

 private:
  Value apply(const ops::Operator& op, const Values& arguments) override {
    return walker_.apply(op, arguments);
  }
  Value run(const ops::Operator& op, const Values& arguments) override { return run_(op, arguments); }
  Ref<Counted>& record_of(const Value& tensor) override;
  Value snapshot(const Value& tensor) override;
  bool& grad_mode() override { return grad_mode_; }
  const ir::Origin& origin() const override { return dataflow_.origin(); }
  void set_origin(const ir::Origin& origin) override { dataflow_.set_origin(origin); }

  Walker& walker_;
  Dataflow& dataflow_;
  bool& grad_mode_;
  Run run_;
  autodiff::Tape tape_{*this};
};

}  // namespace rl::passes
