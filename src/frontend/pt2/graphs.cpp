#include "frontend/pt2/graphs.h"

#include <algorithm>
#include <limits>

#include "base/budget.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::pt2 {
namespace {

using ir::Type;
using Inputs = std::span<const Json>;

constexpr std::string_view kOperators = "torch.ops.";
constexpr std::string_view kHigherOrder = "torch.ops.higher_order.";
constexpr int64_t kPositional = 1;

struct Target {
  Symbol kind;
  std::string_view overload;
};

// "torch.ops.aten.add.Tensor". Any other name, and any that could pass for a node of the language or
// for one of our inner operators, is Python's.
Target target_of(std::string_view name) {
  const std::string_view rest = name.starts_with(kOperators) ? name.substr(kOperators.size()) : "";
  const size_t first = rest.find('.');
  if (first == std::string_view::npos || rest.starts_with("prim.") || rest.starts_with("prim:") ||
      rest.starts_with("relight.")) {
    return {Symbol(text("python::{}", name))};
  }
  const size_t second = std::min(rest.find('.', first + 1), rest.size());
  const std::string_view overload = rest.substr(std::min(second + 1, rest.size()));
  return {Symbol(text("{}::{}", rest.substr(0, first), rest.substr(first + 1, second - first - 1))),
          overload == "default" ? "" : overload};
}

const Json& argument_at(Inputs inputs, size_t index) {
  if (index >= inputs.size()) malformed("a higher-order operator has only {} arguments", inputs.size());
  return inputs[index].at("arg");
}

class GraphLowering {
 public:
  GraphLowering(const Json& graph, const Surroundings& surroundings)
      : graph_(graph), surroundings_(surroundings), emitter_(surroundings.emitter) {
    if (++surroundings_.depth > kMaxDepth) malformed("graphs nest more than {} deep", kMaxDepth);
  }

  Vars run(const Vars& inputs) {
    const Json::array_t& names = list_of(graph_.at("inputs"));
    if (names.size() != inputs.size())
      malformed("a graph has {} inputs but is given {}", names.size(), inputs.size());
    for (size_t i = 0; i < names.size(); ++i) define_one(names[i], inputs[i]);
    const ir::Origin outer = emitter_.origin;
    for (const Json& node : list_of(graph_.at("nodes"))) {
      Budget::check();
      emitter_.origin = surroundings_.origins.of(node, outer);
      lower(node);
    }
    emitter_.origin = outer;
    Vars outputs;
    for (const Json& output : list_of(graph_.at("outputs")))
      outputs.push_back(emitter_.emit(names_.operand(output)));
    return outputs;
  }

 private:
  void lower(const Json& node) {
    const std::string_view target = string_of(node.at("target"));
    const Inputs inputs = list_of(node.at("inputs"));
    std::optional<Vars> results;
    if (target.starts_with(kHigherOrder)) {
      results = higher_order(target.substr(kHigherOrder.size()), inputs);
    } else {
      results = target.starts_with(kOperators) ? operator_call(node) : python_call(target, inputs);
    }
    define(node, results ? *results : opaque(node), target.starts_with(kHigherOrder) && results);
  }

  // `is_flat`: the results hold the items of each list of tensors, in place of the list.
  void define(const Json& node, const Vars& results, bool is_flat) {
    size_t used = 0;
    const auto next = [&] {
      if (used == results.size()) malformed("{} has too many results", quote(string_of(node.at("target"))));
      return results[used++];
    };
    for (const Json& output : list_of(node.at("outputs"))) {
      const Json* tensors = find(output, "as_tensors");
      if (!tensors) {
        if (!results.empty() || name_of(output)) define_one(output, next());
        continue;
      }
      const ir::Types types(list_of(*tensors).size(), Type::of(Kind::Tensor));
      const Vars items = is_flat ? Vars() : emitter_.add(ir::prim::ListUnpack, {next()}, types)->outputs;
      for (size_t i = 0; i < types.size(); ++i) {
        names_.define(string_of((*tensors)[i].at("name")), is_flat ? next() : items[i]);
      }
    }
  }

  void define_one(const Json& argument, Var* value) {
    const std::string* name = name_of(argument);
    if (!name) return;
    const ir::TypePtr type = declared_type(argument);
    if (type->is(Kind::Float) && value->type->is(Kind::Int)) value = emitter_.apply("aten::Float", {value});
    names_.define(*name, emitter_.cast(value, type));
  }

  // Its results have no known type, so no overload can claim it.
  Vars opaque(const Json& node) {
    Vars inputs;
    for (const Json& input : list_of(node.at("inputs"))) {
      if (const auto operand = names_.find_operand(input.at("arg")))
        inputs.push_back(emitter_.emit(*operand));
    }
    const ir::Types types(std::max<size_t>(list_of(node.at("outputs")).size(), 1), Type::of(Kind::Unknown));
    return emitter_.add(target_of(string_of(node.at("target"))).kind, std::move(inputs), types)->outputs;
  }

  std::optional<Vars> python_call(std::string_view function, Inputs inputs) {
    const auto is_unsupported = [&](const Json& input) { return !names_.find_operand(input.at("arg")); };
    if (std::ranges::any_of(inputs, is_unsupported)) return std::nullopt;
    Var* result = apply_to_numbers(emitter_, function, flat_arguments(inputs));
    return result ? std::optional(Vars{result}) : std::nullopt;
  }

  std::optional<Vars> operator_call(const Json& node) {
    const auto [kind, overload] = target_of(string_of(node.at("target")));
    std::vector<Argument> arguments;
    for (const Json& input : list_of(node.at("inputs"))) {
      std::optional<Operand> operand = names_.find_operand(input.at("arg"));
      if (!operand) return std::nullopt;
      const Json* passing = find(input, "kind");
      arguments.push_back(
          {string_of(input.at("name")), std::move(*operand), passing && *passing == kPositional});
    }
    if (surroundings_.in_autocast) cast_as_autocast_did(node, kind, arguments);
    if (kind.str().starts_with("aten::as_strided") && !arguments.empty())
      expect_recorded_strides(node, arguments[0]);
    const ir::Node* call = emitter_.call(kind, overload, arguments);
    return call ? std::optional(call->outputs) : std::nullopt;
  }

  // Null unless the argument is a tensor.
  const Json* meta_of(const Json& argument) const {
    const std::string* name = name_of(argument);
    return name ? find(graph_.at("tensor_values"), *name) : nullptr;
  }

  std::optional<DType> floating_dtype_of(const Json& argument) const {
    const Json* meta = meta_of(argument);
    const std::optional<DType> dtype = meta ? dtype_of(meta->at("dtype")) : std::nullopt;
    return dtype && is_floating(*dtype) ? dtype : std::nullopt;
  }

  // The graph leaves out autocast's conversions, but records the dtype in which each operator then ran.
  void cast_as_autocast_did(const Json& node, Symbol kind, std::vector<Argument>& arguments) {
    const Json::array_t& outputs = list_of(node.at("outputs"));
    if (outputs.empty()) return;
    const std::optional<DType> wanted = floating_dtype_of(outputs[0]);
    const auto overloads = ops::table().overloads(kind);
    if (!wanted || overloads.empty() ||
        std::ranges::any_of(overloads[0]->parameters, &ir::Parameter::aliased))
      return;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::optional<DType> dtype = floating_dtype_of(node.at("inputs")[i].at("arg"));
      if (dtype && *dtype != *wanted)
        arguments[i].operand = emitter_.apply("aten::_to_copy", {arguments[i].operand, *wanted});
    }
  }

  // The strides that such an operator is given were worked out from those that its input had at export.
  void expect_recorded_strides(const Json& node, const Argument& input) {
    const Json* meta = meta_of(node.at("inputs")[0].at("arg"));
    if (!meta) return;
    Operands strides;
    for (const Json& stride : list_of(meta->at("strides"))) {
      Var* value = surroundings_.assumptions.evaluate(stride);
      if (!value) return;
      strides.emplace_back(value);
    }
    emitter_.call(Symbol("aten::_assert_tensor_metadata"), "",
                  {{"a", input.operand}, {"stride", Operand::list(strides)}});
  }

  // With each list's items in its place.
  Vars flat_arguments(Inputs inputs) {
    Vars vars;
    for (const Json& input : inputs) {
      const Operand operand = names_.operand(input.at("arg"));
      for (const Operand& item : operand.is_list ? operand.items : Operands{operand})
        vars.push_back(emitter_.emit(item));
    }
    return vars;
  }

  Vars subgraph(const Json& argument, const Vars& inputs) const {
    return lower_graph(argument.at("as_graph").at("graph"), inputs, surroundings_);
  }

  Var* truth_of(const Vars& condition) {
    if (condition.size() != 1) malformed("a condition has {} values; expected one", condition.size());
    return condition[0]->type->is(Kind::Bool) ? condition[0] : emitter_.apply("aten::Bool", {condition[0]});
  }

  std::optional<Vars> higher_order(std::string_view name, Inputs inputs) {
    if (name == "cond") return cond(inputs);
    if (name == "while_loop") return while_loop(inputs);
    if (name == "wrap_with_set_grad_enabled") return with_grad_mode(inputs);
    if (name == "wrap_with_autocast") return autocast(inputs);
    return std::nullopt;
  }

  // (settings..., graph, operands...)
  Vars wrapped(Inputs inputs, size_t settings) {
    const Json& body = argument_at(inputs, settings);
    return subgraph(body, flat_arguments(inputs.subspan(settings + 1)));
  }

  Vars with_grad_mode(Inputs inputs) {
    Vars results = wrapped(inputs, 1);
    if (argument_at(inputs, 0).value("as_bool", true)) return results;
    for (Var*& result : results) {
      if (result->type->is(Kind::Tensor)) result = emitter_.apply("aten::detach", {result});
    }
    return results;
  }

  // The settings are (device, dtype, enabled, cache enabled).
  Vars autocast(Inputs inputs) {
    const bool was_enabled = surroundings_.in_autocast;
    surroundings_.in_autocast |= argument_at(inputs, 2).value("as_bool", true);
    Vars results = wrapped(inputs, 4);
    surroundings_.in_autocast = was_enabled;
    return results;
  }

  // (predicate, true graph, false graph, operands)
  Vars cond(Inputs inputs) {
    const Json& if_false = argument_at(inputs, 2);
    const Vars operands = flat_arguments(inputs.subspan(3));
    return emitter_.branch(
        truth_of(flat_arguments(inputs.first(1))), [&] { return subgraph(argument_at(inputs, 1), operands); },
        [&] { return subgraph(if_false, operands); });
  }

  // (condition graph, body graph, carried values, further inputs of both graphs)
  Vars while_loop(Inputs inputs) {
    if (inputs.size() != 4) malformed("while_loop has {} arguments; expected 4", inputs.size());
    const Vars initial = flat_arguments(inputs.subspan(2, 1));
    const Vars further = flat_arguments(inputs.subspan(3));
    Vars loop_inputs = {emitter_.constant(std::numeric_limits<int64_t>::max()), emitter_.constant(true)};
    loop_inputs.insert(loop_inputs.end(), initial.begin(), initial.end());
    ir::Node& loop = *emitter_.add(ir::prim::Loop, std::move(loop_inputs), types_of(initial));
    ir::Block& body = *loop.blocks.emplace_back(emitter_.graph.new_block());
    emitter_.graph.add_input(body, Type::of(Kind::Int));
    Vars carried;
    for (const Var* value : initial) carried.push_back(emitter_.graph.add_input(body, value->type));
    emitter_.fill_block(body, [&] { return trip(inputs, carried, further); });
    return loop.outputs;
  }

  Vars trip(Inputs inputs, const Vars& carried, const Vars& further) {
    Vars arguments = carried;
    arguments.insert(arguments.end(), further.begin(), further.end());
    Var* goes_on = truth_of(subgraph(argument_at(inputs, 0), arguments));
    Vars next = emitter_.branch(
        goes_on, [&] { return subgraph(argument_at(inputs, 1), arguments); }, [&] { return carried; });
    next.insert(next.begin(), goes_on);
    return next;
  }

  const Json& graph_;
  Surroundings surroundings_;
  Emitter& emitter_;
  Names names_;
};

}  // namespace

Vars lower_graph(const Json& graph, const Vars& inputs, const Surroundings& surroundings) {
  return GraphLowering(graph, surroundings).run(inputs);
}

}  // namespace rl::pt2
