// Finds what an operator gives, writes and aliases, by walking it on stand-ins.
#include <algorithm>

#include "api/capture/tape.h"
#include "autodiff/rule.h"
#include "ops/rules.h"
#include "passes/specialize/walker.h"

namespace rl::api::capture {
namespace {

using ir::TensorSpec;
using OperatorForm = ops::Operator::Form;

const Symbol kCopy{"aten::copy_"};
const Symbol kScatterInPlace{"relight::scatter_in_place"};
const Symbol kIsGradEnabled{"aten::is_grad_enabled"};
const Symbol kRaise{"prim::RaiseException"};

bool any_stand_in(const Value& value, FunctionRef<bool(const StandIn&)> test) {
  if (const auto* tensor = value.capsule<StandIn>()) return test(*tensor);
  const auto inside = [&](const Value& item) { return any_stand_in(item, test); };
  return value.is_sequence() && std::ranges::any_of(value.items(), inside);
}

Value fresh(const TensorSpec& spec, bool requires_grad) {
  auto memory = std::make_shared<Memory>();
  memory->requires_grad = requires_grad && autodiff::can_have_gradient(spec.dtype);
  return Value(Ref<Capsule>(make_ref<StandIn>(spec, std::move(memory))));
}

// Gives the tensors that a function made their stand-ins.
Value adopted(const Value& value) {
  if (value.is_sequence()) return map_items(value, &adopted);
  return value.is_tensor() ? fresh(TensorSpec(value.tensor()), false) : value;
}

bool name_has(const ops::Operator& op, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return op.name.find(word) != std::string::npos; });
}

// An index may be out of range, a divisor zero, or a matrix singular.
bool can_refuse_elements(const ops::Operator& op, const Values& arguments) {
  const auto is_integer = [](const StandIn& tensor) { return is_integral(tensor.spec.dtype); };
  if (name_has(op, {"linalg", "cholesky", "inverse", "quantile", "binary_cross_entropy"})) return true;
  return name_has(op, {"index", "gather", "scatter", "embedding", "take", "put", "loss", "one_hot", "div",
                       "remainder", "fmod"}) &&
         any_stand_in(Value::list(arguments), is_integer);
}

bool has_repeated_elements(const TensorSpec& spec) {
  for (int64_t axis = 0; axis < spec.rank(); ++axis) {
    if (spec.size(axis) > 1 && spec.stride(axis) == 0) return true;
  }
  return false;
}

// PyTorch refuses to write over a part of what an operator reads, where it can tell.
bool overlap_in_part(const StandIn& a, const StandIn& b) {
  const TensorSpec& x = a.spec;
  const TensorSpec& y = b.spec;
  if (a.memory != b.memory || !x.is_dense() || !y.is_dense() || ir::same_geometry(x, y)) return false;
  return x.offset < y.offset + y.numel() && y.offset < x.offset + x.numel();
}

class Inference : public passes::Walker {
 public:
  Inference(const Values& arguments, bool grad_enabled, Outcome& outcome)
      : arguments_(Value::list(arguments)), grad_enabled_(grad_enabled), outcome_(outcome) {}

 private:
  Value apply_core(const ops::Operator& op, const Values& arguments) override {
    if (op.kind == kIsGradEnabled) return false;
    if (op.kind == kRaise) fail("{}", arguments[0].string());
    if (op.form == OperatorForm::Function && (op.kind == kCopy || op.kind == kScatterInPlace)) {
      return write(op, arguments);
    }
    if (op.is_impure) fail("it is random, or has an effect that a graph cannot hold");
    if (op.form == OperatorForm::Kernel) return kernel(op, arguments);
    if (op.form == OperatorForm::View) return view(op, arguments);
    if (op.takes_stand_ins) return op.function(arguments);
    if (!op.function || std::ranges::any_of(arguments, ir::is_symbolic)) {
      fail("what it gives depends on a tensor's elements");
    }
    return adopted(op.function(arguments));
  }

  bool passes_gradient(const ops::Operator& op, const Values& arguments) const {
    if (!grad_enabled_) return false;
    const autodiff::Mask mask = autodiff::differentiable_arguments(op);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if ((mask & autodiff::bit(i)) && any_stand_in(arguments[i], &requires_grad)) return true;
    }
    return false;
  }

  static bool requires_grad(const StandIn& tensor) { return tensor.requires_grad(); }

  static void check_rule(const ops::Operator& op, const Value& result) {
    if (any_stand_in(result, &requires_grad) && !autodiff::has_rule(op) &&
        !autodiff::differentiable_form(op)) {
      throw MissingGradient(text("Relight has no gradient for {}", op.name));
    }
  }

  Value kernel(const ops::Operator& op, const Values& arguments) const {
    const bool tracked = passes_gradient(op, arguments);
    Values results;
    for (const TensorSpec& spec : op.rule(arguments)) results.push_back(fresh(spec, tracked));
    Value result = results.size() == 1 ? results[0] : Value::tuple(std::move(results));
    check_rule(op, result);
    return result;
  }

  Value view(const ops::Operator& op, const Values& arguments) const {
    const auto view = make_ref<StandIn>(op.view(arguments), arguments[0].capsule<StandIn>()->memory);
    const bool stops_gradient = !grad_enabled_ || autodiff::differentiable_arguments(op) == 0;
    view->is_detached = arguments[0].capsule<StandIn>()->is_detached || stops_gradient;
    Value result{Ref<Capsule>(view)};
    check_rule(op, result);
    return result;
  }

  Value write(const ops::Operator& op, const Values& arguments) {
    const StandIn& target = *arguments[0].capsule<StandIn>();
    if (op.kind == kCopy) ops::check_broadcasts_to(ir::spec_of(arguments[1]).sizes, target.spec.sizes);
    const auto overlaps = [&](const StandIn& other) { return overlap_in_part(target, other); };
    if (has_repeated_elements(target.spec) || any_stand_in(arguments_, overlaps)) {
      fail("it writes to a tensor that overlaps itself or an operand");
    }
    if (grad_enabled_ && any_stand_in(Value::list(arguments), &requires_grad)) track_write(target);
    if (!grad_enabled_ && target.memory->requires_grad && !target.memory->is_input) refuse_write();
    target.memory->is_written = true;
    outcome_.written.push_back(target.memory);
    return arguments[0];
  }

  // Running statistics are written on the side, and no gradient flows through them.
  void track_write(const StandIn& target) const {
    const auto is_target = [&](const StandIn& tensor) { return tensor.memory == target.memory; };
    const bool is_statistic = target.memory->is_input && !any_stand_in(arguments_.items()[0], is_target);
    if (is_statistic || !autodiff::can_have_gradient(target.spec.dtype)) return;
    if (target.memory->is_input || target.is_detached) refuse_write();
    target.memory->requires_grad = true;
  }

  [[noreturn]] static void refuse_write() { fail("it writes to a tensor whose gradient PyTorch tracks"); }

  Value arguments_;
  bool grad_enabled_;
  Outcome& outcome_;
};

}  // namespace

Outcome infer(const ops::Operator& op, const Values& arguments, bool grad_enabled) {
  Outcome outcome{.may_refuse_elements = can_refuse_elements(op, arguments)};
  try {
    outcome.result = Inference(arguments, grad_enabled, outcome).apply(op, arguments);
  } catch (const passes::Break&) {
    fail("{}: it takes too many steps", op.kind.unqualified());
  } catch (const Error& error) {
    fail("{}: {}", op.kind.unqualified(), error.what());
  }
  return outcome;
}

}  // namespace rl::api::capture
