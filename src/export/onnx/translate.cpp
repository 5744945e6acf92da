#include "export/onnx/translate.h"

#include <utility>

#include "base/escape.h"
#include "export/onnx/emitter.h"
#include "export/onnx/values.h"

namespace rl::onnx {
namespace {

using layers::ValueId;

layers::Type type_of_number(const Value& number) {
  const DType real = number.is_bool() ? DType::Bool : number.is_int() ? DType::Int64 : DType::Float64;
  return {layers::Type::Kind::Number, number.is_complex() ? DType::Complex128 : real};
}

class Translator {
 public:
  Translator(const layers::Graph& graph, Model& model, bool shows_values)
      : graph_(graph),
        opset_(model.opset),
        emitter_(model),
        values_(graph.values.size()),
        shows_values_(shows_values) {}

  void run() {
    // These names are promised, so they are taken before any other.
    std::vector<Port> states;
    std::vector<Port> outputs;
    for (const layers::State& state : graph_.states)
      states.push_back(port("state." + state.path, graph_.type(state.input)));
    for (const layers::Operand& result : graph_.body.outputs) {
      const bool is_only = graph_.body.outputs.size() == 1;
      outputs.push_back(port(is_only ? "output" : text("output_{}", outputs.size()), type_of(result)));
    }
    layers::Operands results = graph_.body.outputs;
    for (size_t i = 0; i < states.size(); ++i) {
      results.push_back(graph_.states[i].next);
      outputs.push_back(port("next_" + states[i].name, type_of(results.back())));
    }
    if (outputs.empty()) fail("the model returns no tensor or number, and an ONNX model must");
    for (const ValueId input : graph_.body.inputs)
      add_input(port(input_name(input), graph_.type(input)), input, {});
    for (size_t i = 0; i < states.size(); ++i)
      add_input(states[i], graph_.states[i].input, packed(graph_.states[i].initial));
    add_outputs(outputs, results);
    emitter_.finish();
  }

 private:
  // An input or an output of the model.
  struct Port {
    std::string name;
    layers::Type type;
  };

  Port port(const std::string& name, const layers::Type& type) {
    if (type.is_list)
      fail("{} is a list whose length varies, but ONNX has a fixed number of inputs and outputs", name);
    return {emitter_.claim(name), type};
  }

  // What is inside an argument named "state" must not pass for the model's state.
  std::string input_name(ValueId input) const {
    std::string name = graph_.values[input].name;
    if (name.starts_with("state.")) name[name.find('.')] = '_';
    return name;
  }

  void add_input(const Port& input, ValueId id, const Tensor& initial) {
    const Term term =
        emitter_.add_input(packed_info(input.name, input.type), packed_type(input.type), initial);
    values_[id] = unpacked(term, input.type);
  }

  void add_outputs(const std::vector<Port>& outputs, const layers::Operands& results) {
    std::vector<layers::Type> types;
    types.reserve(outputs.size());
    for (const Port& output : outputs) types.push_back(output.type);
    const Terms terms = translate(graph_.body.nodes, results, types);
    for (size_t i = 0; i < outputs.size(); ++i)
      emitter_.add_output(packed_info(outputs[i].name, types[i]), terms[i]);
    if (!shows_values_) return;
    for (const layers::Node& node : graph_.body.nodes) {
      for (const ValueId id : node.outputs) {
        const layers::Type& type = graph_.type(id);
        if (type.is_list || type.kind != layers::Type::Kind::Tensor) continue;
        emitter_.add_output(packed_info(emitter_.claim(node.origin.scope() + "/value"), type),
                            packed(values_[id], type));
      }
    }
  }

  layers::Type type_of(const layers::Operand& operand) const {
    return operand.is_value() ? graph_.type(operand.value) : type_of_number(operand.constant);
  }

  std::vector<layers::Type> types_of(const std::vector<ValueId>& ids) const {
    std::vector<layers::Type> types;
    types.reserve(ids.size());
    for (const ValueId id : ids) types.push_back(graph_.type(id));
    return types;
  }

  Argument value(ValueId id) {
    const layers::ValueInfo& info = graph_.values[id];
    if (!values_[id].term) {
      RL_ASSERT(info.data);
      values_[id] = unpacked(Term(packed(info.data), info.name), info.type);
    }
    return values_[id];
  }

  Argument argument(const layers::Operand& operand) {
    return argument_of(operand, [this](ValueId id) { return value(id); });
  }

  // Its nodes are emitted now, under their module's name, and it gains the sizes that the graph knows.
  Term settled(const Term& term, const layers::Type& type) {
    return !term || term.constant() ? term : Term(part_type(type), emitter_.place(term));
  }

  void define(const std::vector<ValueId>& ids, const std::vector<Argument>& results) {
    for (size_t i = 0; i < ids.size(); ++i) {
      const layers::Type& type = graph_.type(ids[i]);
      values_[ids[i]] =
          argument_of(type, settled(results[i].term, type), settled(results[i].imaginary, type));
    }
  }

  // Gives a zero that depends on the checks among the nodes.
  Term add_nodes(const std::vector<layers::Node>& nodes) {
    Term checks = cast(0, DType::Int64);
    for (const layers::Node& node : nodes) {
      emitter_.set_scope(node.origin.scope());
      if (!node.outputs.empty()) {
        define(node.outputs, translate(node));
      } else if (node.kind == layers::Node::Kind::Check || node.kind == layers::Node::Kind::If) {
        const Term zero = node.blocks.empty() ? check(node) : checks_of_branches(node);
        checks = settled(checks + zero, {.dtype = DType::Int64});
      }
    }
    return checks;
  }

  // Runtimes skip what no output needs, so the first result waits for the block's checks.
  Terms translate(const std::vector<layers::Node>& nodes, const layers::Operands& outputs,
                  const std::vector<layers::Type>& types) {
    Term checks = add_nodes(nodes);
    Terms results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.push_back(packed(argument(outputs[i]), types[i]));
      if (!checks.constant() && !results.back().type().is_sequence)
        results.back() = after(results.back(), std::exchange(checks, 0));
    }
    return results;
  }

  // A runtime's error gives the failing node's name, so that holds the message.
  Term check(const layers::Node& node) {
    constexpr size_t kLongestMessage = 120;
    const Value message = argument(node.arguments[1]).constant;
    const std::string words = message.is_string() ? shorten(message.string(), kLongestMessage) : "";
    emitter_.set_scope(text("{}: {}", node.name, words));
    return checked_zero(~argument(node.arguments[0]).term);
  }

  Term checks_of_branches(const layers::Node& node) {
    Expression both = branch(node);
    for (size_t i = 0; i < both.bodies.size(); ++i)
      both.bodies[i].results = [this, &block = node.blocks[i]] { return Terms{add_nodes(block.nodes)}; };
    return results_of(both, {{DType::Int64, {}}})[0];
  }

  std::vector<Argument> translate(const layers::Node& node) {
    if (node.kind == layers::Node::Kind::If || node.kind == layers::Node::Kind::Loop)
      return control_flow(node);
    try {
      if (node.op) return lower(graph_, node, opset_, [this](ValueId id) { return value(id); });
      const layers::Type& type = graph_.type(node.outputs[0]);
      const layers::Operand items{.kind = layers::Operand::Kind::List, .items = node.arguments};
      return {argument_of(type, list_of(argument(items).items, type))};
    } catch (const Error& error) {
      layers::refuse(node, error.what());
    }
  }

  std::vector<Argument> control_flow(const layers::Node& node) {
    const std::vector<layers::Type> types = types_of(node.outputs);
    std::vector<TermType> term_types;
    term_types.reserve(types.size());
    for (const layers::Type& type : types) term_types.push_back(packed_type(type));
    const Terms terms =
        results_of(node.kind == layers::Node::Kind::If ? branch(node) : loop(node), term_types);
    std::vector<Argument> results;
    for (size_t i = 0; i < terms.size(); ++i) results.push_back(unpacked(terms[i], types[i]));
    return results;
  }

  Expression branch(const layers::Node& node) {
    const auto body = [&](const char* name, const layers::Block& block) {
      return Body{name, {}, [this, &block, &node] {
                    return translate(block.nodes, block.outputs, types_of(node.outputs));
                  }};
    };
    return {"If",
            {argument(node.arguments[0]).term},
            {},
            {body("then_branch", node.blocks[0]), body("else_branch", node.blocks[1])}};
  }

  Expression loop(const layers::Node& node) {
    const layers::Block& block = node.blocks[0];
    // The block takes the trip and gives the condition, each before what it carries.
    std::vector<layers::Type> types = types_of(block.inputs);
    types[0].dtype = DType::Bool;
    Terms inputs = {argument(node.arguments[0]).term};
    Terms parameters = {Term(TermType{DType::Int64, {}})};
    for (size_t i = 0; i < types.size(); ++i) {
      inputs.push_back(packed(argument(node.arguments[i + 1]), types[i]));
      parameters.emplace_back(packed_type(types[i]));
    }
    const auto results = [this, &block, types, parameters] {
      for (size_t i = 0; i < types.size(); ++i)
        values_[block.inputs[i]] = unpacked(parameters[i == 0 ? 0 : i + 1], graph_.type(block.inputs[i]));
      return translate(block.nodes, block.outputs, types);
    };
    return {"Loop", inputs, {}, {{"body", parameters, results}}};
  }

  const layers::Graph& graph_;
  int64_t opset_;
  Emitter emitter_;
  std::vector<Argument> values_;
  bool shows_values_;
};

}  // namespace

bool has_own_form(const layers::Graph& graph, const layers::Node& node, int64_t opset) {
  if (!lowerings().has(*node.op)) return false;
  const auto stand_in = [&](ValueId id) {
    const layers::Type& type = graph.type(id);
    const Term part(part_type(type));
    return argument_of(type, part, is_complex(type.dtype) ? part : Term());
  };
  try {
    lower(graph, node, opset, stand_in);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Model translate(const layers::Graph& graph, int64_t opset, bool shows_values) {
  Model model{.opset = opset, .description = join(graph.notes, "\n", escape)};
  model.graph.name = graph.name.empty() ? "model" : escape(graph.name);
  Translator(graph, model, shows_values).run();
  return model;
}

}  // namespace rl::onnx
