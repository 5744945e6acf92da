// The operators of torch.autograd.
#include "autodiff/backward.h"
#include "ops/table.h"

namespace rl::autodiff {
namespace {

using ir::TensorSpec;

// Both grad and backward list the outputs' gradients, retain_graph and create_graph, from `first` on.
struct Options {
  Options(const Values& arguments, size_t first)
      : creates_graph(arguments[first + 2].to_bool()),
        keeps_graph(arguments[first + 1].is_none() ? creates_graph : arguments[first + 1].to_bool()) {}

  bool creates_graph;
  bool keeps_graph;
};

Values as_list(const Value& value) { return value.is_list() ? value.items() : Values{value}; }

Value seed_for(Driver& driver, const TensorSpec& output, const Value& given, size_t index) {
  static const ops::Operator& full = ops::table().get("aten::full");
  static const ops::Operator& to = ops::table().get("relight::to");
  if (given.is_none()) {
    if (output.numel() != 1)
      fail("output {} has shape {}, and so needs its gradient given", index, output.sizes);
    return driver.apply(full, {ir::to_value(output.sizes), 1.0, output.dtype, Value(), Value(), Value()});
  }
  const TensorSpec spec = ir::spec_of(given);
  if (spec.sizes != output.sizes)
    fail("output {} has shape {}, but its gradient has shape {}", index, output.sizes, spec.sizes);
  return driver.apply(to, {given, output.dtype, false, Value()});
}

Edge required_edge(Driver& driver, const Value& tensor, const char* role, size_t index) {
  ir::spec_of(tensor);  // throws for None
  Edge edge = edge_of(ops::mark_in(driver.record_of(tensor)));
  if (!edge) {
    fail(
        "{} {} does not require a gradient: it does not come from a tensor that does, or was computed under no_grad",
        role, index);
  }
  return edge;
}

void add_outputs(Driver& driver, Backward& pass, const Value& outputs, const Value& gradients) {
  const Values tensors = as_list(outputs);
  const Values given = gradients.is_none() ? Values(tensors.size()) : as_list(gradients);
  if (given.size() != tensors.size()) fail("{} outputs have {} gradients", tensors.size(), given.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Edge edge = required_edge(driver, tensors[i], "output", i);
    pass.add_output(edge, seed_for(driver, ir::spec_of(tensors[i]), given[i], i));
  }
}

}  // namespace

Tape::~Tape() {
  for (const Ref<GradientMark>& mark : cycles_) {
    if (!mark->grad.is_none()) driver_.record_of(mark->grad) = {};
  }
}

Value Tape::grad(const ops::Operator& /*op*/, const Values& arguments) {
  const Options options(arguments, 2);
  const Override mode(driver_.grad_mode(), options.creates_graph);
  std::vector<Edge> inputs;
  for (const Value& input : arguments[1].items())
    inputs.push_back(required_edge(driver_, input, "input", inputs.size()));
  Backward pass(driver_, options.keeps_graph);
  add_outputs(driver_, pass, arguments[0], arguments[2]);
  pass.run(inputs);
  Values found;
  for (const Edge& input : inputs) {
    found.push_back(pass.gradient_of(input));
    if (found.back().is_none() && !arguments[5].to_bool())
      fail("no output depends on input {}; pass allow_unused=True to get None for it", found.size() - 1);
  }
  return Value::list(std::move(found));
}

Value Tape::backward(const ops::Operator& /*op*/, const Values& arguments) {
  const Options options(arguments, 1);
  const Override mode(driver_.grad_mode(), options.creates_graph);
  Backward pass(driver_, options.keeps_graph);
  add_outputs(driver_, pass, arguments[0], arguments[1]);
  for (const auto& [mark, gradient] : pass.run_to_leaves()) add_to_grad(*mark, gradient);
  return {};
}

void Tape::add_to_grad(GradientMark& mark, const Value& gradient) {
  static const ops::Operator& clone = ops::table().get("aten::clone");
  static const ops::Operator& add = ops::table().get("aten::add.Tensor");
  static const ops::Operator& add_in_place = ops::table().get("aten::add_.Tensor");
  if (driver_.grad_mode()) cycles_.emplace_back(&mark);
  if (mark.grad.is_none()) {
    mark.grad = driver_.apply(clone, {gradient, 0});
  } else {
    mark.grad = driver_.apply(driver_.grad_mode() ? add : add_in_place, {mark.grad, gradient, 1});
  }
}

Value Tape::query(const ops::Operator& op, const Values& arguments) {
  ir::spec_of(arguments[0]);  // throws for None
  const GradientMark* mark = find_mark(arguments[0]);
  const std::string_view name = op.kind.unqualified();
  if (name == "grad") return mark ? mark->grad : Value();
  return name == "is_leaf" ? !is_derived(mark) : is_derived(mark) || (mark && mark->requires_grad);
}

Value Tape::require_grad(const ops::Operator& op, const Values& arguments) {
  const DType dtype = ir::spec_of(arguments[0]).dtype;
  const bool required = arguments[1].to_bool();
  const GradientMark* mark = find_mark(arguments[0]);
  if (is_derived(mark)) {
    if (!required) fail("only a leaf can stop requiring a gradient; use detach()");
    return arguments[0];
  }
  if (required == (mark && mark->requires_grad)) return arguments[0];
  if (!required) return forget_history(op, arguments);
  if (!can_have_gradient(dtype)) fail("a {} tensor cannot require a gradient", dtype);
  ops::reset_mark(driver_.record_of(arguments[0]), true, mark ? mark->grad : Value());
  return arguments[0];
}

Value Tape::forget_history(const ops::Operator& /*op*/, const Values& arguments) {
  ir::spec_of(arguments[0]);  // throws for None
  GradientMark* mark = find_mark(arguments[0]);
  if (!mark) return arguments[0];
  mark->requires_grad = false;
  ops::reset_mark(driver_.record_of(arguments[0]), false, mark->grad);
  return arguments[0];
}

Value Tape::retain_grad(const ops::Operator& /*op*/, const Values& arguments) {
  const Edge edge = required_edge(driver_, arguments[0], "argument", 0);
  GradientMark& mark = mark_for(arguments[0]);
  if (mark.requires_grad || history_for(mark).retains) return {};
  history_for(mark).retains = &mark;
  history_for(mark).set_edge(edge);
  return {};
}

Value Tape::make_tensor(const ops::Operator& op, const Values& arguments) {
  Value tensor = driver_.run(op, arguments);
  return arguments.back().to_bool() ? require_grad(op, {tensor, true}) : tensor;
}

}  // namespace rl::autodiff
