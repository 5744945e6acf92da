#include <cmath>
#include <nlohmann/json.hpp>
#include <ostream>

#include "export/build.h"
#include "export/json.h"
#include "ir/author.h"
#include "ops/custom.h"

namespace rl::layers {
namespace {

using OrderedJson = nlohmann::ordered_json;

// A node is the operator that the model called, unless that only picks another one or computes a size.
bool stays_whole(const Graph& graph, const Node& node) {
  const ops::Operator& op = *node.op;
  const Type& result = graph.type(node.outputs[0]);
  const bool may_be_size = result.rank() == 0 && result.dtype == DType::Int64 &&
                           std::ranges::none_of(node.arguments, [&](const Operand& argument) {
                             return argument.is_value() && graph.type(argument.value).rank() > 0;
                           });
  const bool only_picks = op.name.starts_with("aten::_convolution") || op.name.starts_with("aten::__");
  return is_in_json_format(op) && !op.name.starts_with("relight::") && !only_picks && !may_be_size;
}

// Its tensors become weights. Gives nothing for what no operand can hold.
std::optional<Operand> default_operand(Graph& graph, const Value& value, const std::string& name) {
  if (value.is_tensor()) {
    ValueInfo weight{
        "defaults/" + name, {.dtype = value.tensor().dtype()}, "", ValueInfo::Role::Constant, value.tensor()};
    for (const int64_t size : value.tensor().sizes()) weight.type.sizes.push_back({size});
    graph.values.push_back(std::move(weight));
    return Operand::of(graph.values.size() - 1);
  }
  if (value.is_dict() || value.is_object() || value.kind() == Value::Kind::Capsule) return std::nullopt;
  if (!value.is_sequence()) return Operand::literal(value);
  Operand whole{.kind = value.is_list() ? Operand::Kind::List : Operand::Kind::Tuple};
  for (const Value& item : value.items()) {
    std::optional<Operand> part = default_operand(graph, item, text("{}.{}", name, whole.items.size()));
    if (!part) return std::nullopt;
    whole.items.push_back(std::move(*part));
  }
  return whole;
}

using DefaultOperands = std::map<std::string, Operand>;

DefaultOperands add_defaults(Graph& graph, const ir::Schema& method) {
  DefaultOperands defaults;
  for (const ir::Parameter& parameter : method.parameters) {
    if (!parameter.default_value) continue;
    if (std::optional<Operand> operand = default_operand(graph, *parameter.default_value, parameter.name))
      defaults.emplace(parameter.name, std::move(*operand));
  }
  return defaults;
}

OrderedJson tagged(const char* tag, OrderedJson contents) {
  return OrderedJson::object({{tag, std::move(contents)}});
}

OrderedJson float_json(double number) {
  if (std::isfinite(number)) return number;
  return std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
}

OrderedJson constant_json(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::None: return nullptr;
    case Value::Kind::Bool: return tagged("bool", value.to_bool());
    case Value::Kind::Int: return tagged("int", value.to_int());
    case Value::Kind::Float: return tagged("float", float_json(value.to_float()));
    case Value::Kind::Complex:
      return tagged("complex", OrderedJson::array({float_json(value.to_complex().real),
                                                   float_json(value.to_complex().imag)}));
    case Value::Kind::String: return tagged("str", value.string());
    case Value::Kind::Device: return tagged("device", value.device_name());
    default: break;
  }
  const bool are_ints = !value.items().empty() && std::ranges::all_of(value.items(), &Value::is_int);
  OrderedJson items = OrderedJson::array();
  for (const Value& item : value.items())
    items.push_back(are_ints ? OrderedJson(item.to_int()) : constant_json(item));
  return tagged(are_ints ? "ints" : "list", std::move(items));
}

// Source code is only shown, so bytes that are not UTF-8 may be replaced.
OrderedJson shown(const std::string& source) {
  return OrderedJson::parse(OrderedJson(source).dump(-1, ' ', false, OrderedJson::error_handler_t::replace));
}

class Encoder {
 public:
  explicit Encoder(const Graph& graph) : graph_(graph) {}

  OrderedJson document(const DefaultOperands& defaults, const std::string& weights_file,
                       const std::string& checksum) const {
    OrderedJson json = {{"format", kJsonFormat},
                        {"version", kJsonVersion},
                        {"name", graph_.name},
                        {"notes", OrderedJson::array()}};
    for (const std::string& note : graph_.notes) json["notes"].push_back(shown(note));
    json["weights"] = {{"file", weights_file}, {"checksum", checksum}};
    for (const char* key : {"parameters", "states", "symbols", "values"}) json[key] = OrderedJson::array();
    for (const auto& [name, contents] : graph_.parameters) {
      json["parameters"].push_back({{"name", name}, {"contents", operand(contents)}});
      if (defaults.contains(name)) json["parameters"].back()["default"] = operand(defaults.at(name));
    }
    for (const State& state : graph_.states)
      json["states"].push_back(
          {{"path", state.path}, {"input", name_of(state.input)}, {"next", operand(state.next)}});
    for (const SizeSymbol& symbol : graph_.symbols) {
      json["symbols"].push_back(
          {{"name", symbol.name},
           {"value", symbol.value ? OrderedJson(name_of(*symbol.value)) : OrderedJson()},
           {"axis", symbol.axis},
           {"least", symbol.least}});
    }
    for (const ValueInfo& value : graph_.values) json["values"].push_back(value_json(value));
    json["nodes"] = nodes(graph_.body);
    json["result"] = operand(graph_.result);
    return json;
  }

 private:
  const std::string& name_of(ValueId value) const { return graph_.values[value].name; }

  OrderedJson names(const std::vector<ValueId>& values) const {
    OrderedJson all = OrderedJson::array();
    for (const ValueId value : values) all.push_back(name_of(value));
    return all;
  }

  static OrderedJson value_json(const ValueInfo& value) {
    OrderedJson json = {{"name", value.name},
                        {"kind", value.type.kind == Type::Kind::Tensor ? "tensor" : "number"},
                        {"dtype", to_string(value.type.dtype)}};
    if (value.type.kind == Type::Kind::Tensor) json["shape"] = OrderedJson::array();
    for (const Size& size : value.type.sizes)
      json["shape"].push_back(size.is_constant() ? OrderedJson(size.value) : OrderedJson(size.expression));
    if (value.type.is_list) json["list"] = true;
    if (!value.layout.empty()) json["layout"] = value.layout;
    if (value.data) json["role"] = kRoleNames[static_cast<size_t>(value.role)];
    return json;
  }

  OrderedJson operands(const Operands& all) const {
    OrderedJson json = OrderedJson::array();
    for (const Operand& each : all) json.push_back(operand(each));
    return json;
  }

  OrderedJson operand(const Operand& each) const {
    if (each.is_constant()) return constant_json(each.constant);
    if (each.is_value()) return name_of(each.value);
    OrderedJson json = tagged(each.kind == Operand::Kind::List   ? "list"
                              : each.kind == Operand::Kind::Dict ? "dict"
                                                                 : "tuple",
                              operands(each.items));
    for (const Value& key : each.keys) json["keys"].push_back(constant_json(key));
    if (!each.tuple_name.empty()) json["name"] = each.tuple_name;
    return json;
  }

  const char* section_of(const Operand& argument) const {
    bool is_stored = true;
    for_each_value(argument, [&](ValueId value) { is_stored &= bool(graph_.values[value].data); });
    return argument.is_constant() ? "attributes" : is_stored ? "weights" : "inputs";
  }

  OrderedJson node_json(const Node& node) const {
    if (node.op && !is_in_json_format(*node.op))
      refuse(node, "cannot export: the layer graph's file has no operator for this step");
    OrderedJson json = {{"name", node.name}, {"type", type_name(node)}, {"scope", node.origin.scope()}};
    if (!node.op) json["inputs"] = operands(node.arguments);
    for (size_t i = 0; node.op && i < node.arguments.size(); ++i)
      json[section_of(node.arguments[i])][node.op->parameters[i].name] = operand(node.arguments[i]);
    json["outputs"] = names(node.outputs);
    if (node.op && !ops::custom_overloads(node.op->kind).empty()) json["schema"] = ir::to_string(*node.op);
    if (const auto& frame = node.origin.frame) {
      json["class"] = frame->class_name;
      json["method"] = frame->method;
    }
    if (const ir::SourceRange range = authors_range(node.origin); range.source) {
      json["source"] = shown(range.location());
      json["line"] = shown(range.line_text());
    }
    for (const Block& block : node.blocks)
      json["blocks"].push_back(
          {{"inputs", names(block.inputs)}, {"nodes", nodes(block)}, {"outputs", operands(block.outputs)}});
    return json;
  }

  OrderedJson nodes(const Block& block) const {
    OrderedJson json = OrderedJson::array();
    for (const Node& node : block.nodes) json.push_back(node_json(node));
    return json;
  }

  const Graph& graph_;
};

// A line for each node, and for each item of the document's other lists.
std::string laid_out(const OrderedJson& object, size_t depth) {
  const std::string indent = "\n" + std::string(depth + 1, ' ');
  const auto item_text = [&](const OrderedJson& item) {
    return item.is_object() ? laid_out(item, depth + 1) : item.dump();
  };
  const auto member_text = [&](const auto& member) {
    const OrderedJson& value = member.value();
    const bool is_long = (depth == 0 || member.key() == "nodes" || member.key() == "blocks") &&
                         value.is_array() && !value.empty();
    if (!is_long) return text("{}: {}", OrderedJson(member.key()).dump(), value.dump());
    return text("{0}: [{1} {2}{1}]", OrderedJson(member.key()).dump(), indent,
                join(value, "," + indent + " ", item_text));
  };
  if (depth == 0) return "{" + indent + join(object.items(), "," + indent, member_text) + "\n}\n";
  return "{" + join(object.items(), ", ", member_text) + "}";
}

}  // namespace

void write_json(const exporting::Request& request, AtomicFiles& files, exporting::Report& report) {
  // NAME.safetensors goes with NAME.py.
  const std::filesystem::path weights_path =
      std::filesystem::path(request.path).replace_extension(".graph.safetensors");
  files.check(weights_path);
  Graph graph = build_graph(request, {.keeps = stays_whole, .can_raise = true});
  const DefaultOperands defaults = add_defaults(graph, request.method->schema());
  std::map<std::string, Tensor> weights;
  for (const ValueInfo& value : graph.values) {
    if (value.data) weights.emplace(value.name, value.data);
  }
  for (const State& state : graph.states) weights.emplace(graph.values[state.input].name, state.initial);
  const std::string checksum = checksum_of(weights);
  std::string document;
  try {
    document = laid_out(Encoder(graph).document(defaults, weights_path.filename().string(), checksum), 0);
  } catch (const OrderedJson::type_error&) {
    fail("cannot export: JSON cannot hold a name or a string that is not UTF-8");
  }
  check_json(document, weights);
  files.create(request.path) << document;
  exporting::write_safetensors(files.create(weights_path), {weights.begin(), weights.end()},
                               {{"checksum", checksum}});
  report.notes = graph.notes;
  report.checked = !graph.is_random;
}

}  // namespace rl::layers
