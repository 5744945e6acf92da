#include "lazy/recorder.h"

#include "interp/composites.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::lazy {
namespace {

using Form = ops::Operator::Form;

const Symbol kCopy{"aten::copy_"};
const Symbol kSet{"aten::set_"};
const Symbol kForgetHistory{"relight::forget_history"};
const Symbol kRaise{"prim::RaiseException"};
const Symbol kIsMostlyKept{"relight::is_mostly_kept"};
const Symbol kIsGradEnabled{"aten::is_grad_enabled"};
const Symbol kSetGradEnabled{"aten::set_grad_enabled"};
const Symbol kUniformLike{"relight::uniform_like"};
const Symbol kNormalLike{"relight::normal_like"};

// The view that an operator such as unsqueeze_ takes in place, or null.
const ops::Operator* view_behind(const ops::Operator& op) {
  static const Symbol kinds[] = {Symbol("aten::squeeze_"), Symbol("aten::unsqueeze_"),
                                 Symbol("aten::transpose_")};
  if (std::ranges::find(kinds, op.kind) == std::end(kinds)) return nullptr;
  const std::string_view name = op.kind.str();
  for (const ops::Operator* view : ops::table().overloads(Symbol(name.substr(0, name.size() - 1)))) {
    if (view->overload == op.overload || (view->overload == "int" && op.overload.empty())) return view;
  }
  return nullptr;
}

class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(++depth) {}
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

Value Recorder::call(const ops::Operator& op, const Values& arguments) {
  try {
    if (op.form == Form::Kernel && !autodiff::differentiable_form(op))
      return dataflow.publish(dataflow.kernel(op, arguments));
    Values own;
    own.reserve(arguments.size());
    for (const Value& argument : arguments) own.push_back(dataflow.enter(argument));
    return dataflow.publish(apply(op, own));
  } catch (Error& error) {
    locate(error, op.kind, *dataflow.origin);
    throw;
  }
}

// Unlike a plan, this goes on through a random operator's body, whose draws happen as it meets them.
Value Recorder::apply(const ops::Operator& op, const Values& arguments) {
  if (op.form != Form::Composite) return apply_core(op, arguments);
  if (op.kind == kIsMostlyKept) return false;  // nothing is written where it lies
  const interp::Program& program = interp::program_of(op);
  passes::Scope scope{&program.constants, /*is_operator_body=*/true};
  const Nesting nesting(depth_);
  return std::move(run_block(program.body, arguments, scope)[0]);
}

Value Recorder::apply_core(const ops::Operator& op, const Values& arguments) {
  if (op.form == Form::Kernel) return apply_kernel(op, arguments);
  if (op.form == Form::View) return dataflow.view(op, arguments);
  if (op.kind == kForgetHistory) {
    static const ops::Operator& detach = ops::table().get("aten::detach");
    dataflow.become(arguments[0], dataflow.view(detach, arguments));
    return arguments[0];
  }
  if (op.takes_stand_ins) return op.function(arguments);
  if (std::optional<Value> result = apply_without_elements(op, arguments)) return std::move(*result);
  const auto has_tensor = [](const Value& argument) { return any_leaf(argument, &is_tensor_like); };
  if (std::ranges::any_of(arguments, has_tensor)) return dataflow.evaluate(op, arguments);
  return dataflow.adopt(ops::invoke(op, arguments));
}

Value Recorder::apply_kernel(const ops::Operator& op, const Values& arguments) {
  const ops::Operator* spelled_out = autodiff::differentiable_form(op);
  if (!spelled_out || !dataflow.may_need_gradient(arguments)) return dataflow.kernel(op, arguments);
  try {
    return apply(*spelled_out, arguments);
  } catch (const Error&) {
    // That form covers fewer cases. Nobody may ever ask for the gradient, and whoever does is refused then.
    return dataflow.kernel(op, arguments);
  }
}

std::optional<Value> Recorder::apply_without_elements(const ops::Operator& op, const Values& arguments) {
  if (op.kind == kCopy) {
    dataflow.write(arguments[0], arguments[1]);
    return arguments[0];
  }
  if (!op.is_impure) return std::nullopt;
  if (const ops::Operator* view = view_behind(op); view || op.kind == kSet) {
    dataflow.become(arguments[0], view ? dataflow.view(*view, arguments) : arguments[1]);
    return arguments[0];
  }
  if (op.kind == kUniformLike || op.kind == kNormalLike) {
    const ir::TensorSpec spec = ir::spec_of(arguments[0]);
    const Sizes sizes = ir::hints(spec.sizes);
    const Tensor zero = ops::scalar_tensor(0, spec.dtype);
    return dataflow.adopt(op.function(Values{zero.view(sizes, Sizes(sizes.size()), 0)}));
  }
  // An operator's body checks its arguments with raise, but the exception's class is no news to a user.
  if (op.kind == kRaise && depth_ > 0) fail("{}", arguments[0].string());
  if (op.kind == kIsGradEnabled) return dataflow.records_gradients;
  if (op.kind != kSetGradEnabled) return std::nullopt;
  dataflow.records_gradients = arguments[0].to_bool();
  return Value();
}

// The backlog is bounded, so a loop need not be.
Values Recorder::loop(const interp::Instruction& instruction, const Values& arguments, passes::Scope& scope) {
  const int64_t most_trips = arguments[0].to_int();
  Values carried(arguments.begin() + 1, arguments.end());
  for (int64_t trip = 0; trip < most_trips && carried[0].to_bool(); ++trip) {
    carried[0] = trip;
    carried = run_block(instruction.blocks[0], carried, scope);
  }
  carried.erase(carried.begin());
  return carried;
}

}  // namespace rl::lazy
