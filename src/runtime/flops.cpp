#include "runtime/flops.h"

#include <unordered_set>

#include "ops/quantized_forms.h"
#include "passes/specialize/walker.h"

namespace rl::runtime {
namespace {

using Form = ops::Operator::Form;

// Of the largest tensor in the value.
double elements(const Value& value) {
  if (ir::kind_of(value) == Value::Kind::Tensor)
    return static_cast<double>(ir::spec_of(value).numel().hint());
  double most = 0;
  if (!value.is_sequence()) return most;
  for (const Value& item : value.items()) most = std::max(most, elements(item));
  return most;
}

double size(const Value& tensor, int64_t axis) {
  return static_cast<double>(ir::spec_of(tensor).size(axis).hint());
}

// The elements for each index along an axis.
double elements_per(const Value& tensor, int64_t axis) {
  return elements(tensor) / std::max(size(tensor, axis), 1.0);
}

double matrix_elements(const Values& parameters) {
  double total = 0;
  for (const Value& each : parameters) total += ir::spec_of(each).rank() == 2 ? elements(each) : 0;
  return total;
}

std::optional<double> multiply_adds(std::string_view name, const Values& in, const Value& out) {
  if (name == "aten::linear" || name == "aten::bmm" || name == "relight::broadcast_matmul")
    return elements(out) * size(in[0], -1);
  if (name == "aten::convolution") {
    const bool is_transposed = in[6].to_bool();
    return elements(is_transposed ? in[0] : out) * elements_per(in[1], 0);
  }
  if (name == "relight::attention")
    return elements_per(out, -1) * size(in[1], -2) * (size(in[1], -1) + size(in[2], -1));
  if (name == "relight::recurrent") return elements_per(in[1], -1) * matrix_elements(in[4].items());
  if (name == "relight::quantized_recurrence") return elements_per(in[1], -1) * elements(in[5]);
  return std::nullopt;
}

bool only_moves(const ops::Operator& op) {
  static const std::unordered_set<std::string_view> names = {
      "_to_copy", "cat",       "clone",       "concat",     "constant_pad_nd", "from_pairs",
      "full",     "full_like", "gather",      "index",      "index_put",       "index_select",
      "scatter",  "to_pairs",  "materialize", "write_view", "pad_from_inside"};
  return op.form != Form::Kernel || names.contains(op.kind.unqualified());
}

// Expands a composite on stand-ins.
class Counter final : public passes::Walker {
 public:
  double flops = 0;

 private:
  Value apply_core(const ops::Operator& op, const Values& arguments) override {
    static const Symbol copy("aten::copy_");
    if (op.kind == copy) return arguments[0];
    if (op.is_impure) throw passes::Break();
    if (op.form == Form::View) return stand_in(op.view(arguments));
    if (op.form == Form::Function) {
      if (!op.takes_stand_ins && std::ranges::any_of(arguments, ir::is_symbolic)) throw passes::Break();
      return op.function(arguments);
    }
    Values results;
    for (const ir::TensorSpec& spec : op.rule(arguments)) results.push_back(stand_in(spec));
    flops += kernel_flops(op, arguments, results);
    return results.size() == 1 ? results[0] : Value::tuple(std::move(results));
  }
};

Value with_stand_ins(const Value& value) {
  if (value.is_tensor()) return stand_in(ir::TensorSpec(value.tensor()));
  return value.is_sequence() ? map_items(value, &with_stand_ins) : value;
}

}  // namespace

Value stand_in(const ir::TensorSpec& spec) { return Value(Ref<Capsule>(make_ref<ir::SymbolicTensor>(spec))); }

double kernel_flops(const ops::Operator& op, const Values& arguments, const Values& results) {
  if (only_moves(op) || results.empty()) return 0;
  if (const std::optional<double> count = multiply_adds(op.kind.str(), arguments, results[0]))
    return 2 * *count;
  return std::max(elements(Value::list(arguments)), elements(Value::list(results)));
}

double operator_flops(const ops::Operator& op, const Values& arguments) {
  // Only what works on tensors is walked, so that no list or dict of the program's is changed.
  const auto is_container = [](const ir::Parameter& parameter) {
    return parameter.type->is(ir::Type::Kind::Dict) || parameter.type->is(ir::Type::Kind::Variable) ||
           (parameter.type->is(ir::Type::Kind::List) && parameter.aliased);
  };
  if (op.form == Form::Function || std::ranges::any_of(op.parameters, is_container)) return 0;
  Counter counter;
  try {
    counter.apply(ops::form_for(op, arguments), with_stand_ins(Value::list(arguments)).items());
  } catch (const passes::Break&) {
    return counter.flops;
  } catch (const Error&) {
    return counter.flops;  // something wanted a stand-in's elements
  }
  return counter.flops;
}

}  // namespace rl::runtime
