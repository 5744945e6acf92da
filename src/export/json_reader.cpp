#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>

#include "export/json.h"
#include "export/safetensors.h"
#include "frontend/archive/quote.h"
#include "ops/table.h"

namespace rl::layers {
namespace {

using archive::quote;
using Json = nlohmann::json;

constexpr int kMaxDepth = 100;
constexpr int64_t kLastColumn = 1000;

template <class... Ts>
[[noreturn]] void malformed(std::string_view pattern, const Ts&... values) {
  fail("malformed layer graph: {}", text(pattern, values...));
}

const std::string& string_of(const Json& json) { return json.get_ref<const std::string&>(); }
const Json::array_t& list_of(const Json& json) { return json.get_ref<const Json::array_t&>(); }

std::string optional_string(const Json& object, const char* key) {
  return object.contains(key) ? string_of(object[key]) : "";
}

int64_t int_of(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX))
    malformed("expected a 64-bit int");
  return json.get<int64_t>();
}

double float_of(const Json& json) {
  if (json == "nan") return NAN;
  return json == "inf" ? HUGE_VAL : json == "-inf" ? -HUGE_VAL : json.get<double>();
}

Value constant_of(const Json& json) {
  if (json.is_null()) return {};
  if (json.contains("bool")) return json["bool"].get<bool>();
  if (json.contains("int")) return int_of(json["int"]);
  if (json.contains("float")) return float_of(json["float"]);
  if (json.contains("complex"))
    return Complex{float_of(json["complex"].at(0)), float_of(json["complex"].at(1))};
  if (json.contains("str")) return string_of(json["str"]);
  if (json.contains("device")) return Value::device(string_of(json["device"]));
  if (!json.contains("ints")) malformed("expected a value's name or a typed constant");
  Values items;
  for (const Json& item : list_of(json["ints"])) items.emplace_back(int_of(item));
  return Value::list(std::move(items));
}

Type type_of(const Json& json) {
  const std::string& kind = string_of(json.at("kind"));
  if (kind != "tensor" && kind != "number") malformed("{} is no kind of value", quote(kind));
  const std::string& name = string_of(json.at("dtype"));
  const DType* dtype = std::ranges::find(kAllDTypes, name, [](DType each) { return to_string(each); });
  if (dtype == std::end(kAllDTypes)) malformed("{} is no dtype", quote(name));
  Type type{
      kind == "tensor" ? Type::Kind::Tensor : Type::Kind::Number, *dtype, {}, json.value("list", false)};
  if (kind == "number") return type;
  for (const Json& size : list_of(json.at("shape")))
    type.sizes.push_back(size.is_string() ? Size{0, string_of(size)} : Size{int_of(size)});
  return type;
}

// `location` is like "model.py:12:15".
ir::SourceRange range_of(std::string location, const std::string& line) {
  int64_t numbers[2] = {1, 0};
  for (int64_t* number : {&numbers[1], &numbers[0]}) {
    const size_t colon = location.rfind(':');
    if (colon == std::string::npos) return {};
    std::from_chars(location.data() + colon + 1, location.data() + location.size(), *number);
    location.resize(colon);
  }
  const auto column = static_cast<uint32_t>(std::clamp<int64_t>(numbers[1], 0, kLastColumn));
  const int64_t first_line = std::clamp<int64_t>(numbers[0], 0, INT32_MAX);
  return {
      std::make_shared<const ir::Source>(ir::Source{location, std::string(column, ' ') + line, first_line}),
      column, column};
}

const ops::Operator& operator_for(const Json& json) {
  const std::string& name = string_of(json.at("type"));
  try {
    const ops::Operator& op = ops::table().get(name);
    if (!op.variadic && std::ranges::none_of(op.parameters, &ir::Parameter::written)) return op;
  } catch (const Error&) {
    if (json.contains("schema"))
      fail("the graph needs the plugin operator {}: {}", quote(name), quote(string_of(json["schema"])));
    fail("the graph needs the operator {}, which is not supported", quote(name));
  }
  malformed("{} cannot be a node", quote(name));
}

class Decoder {
 public:
  Decoder(Graph& graph, const exporting::Safetensors& weights, std::string weights_name)
      : graph_(graph), weights_(weights), weights_name_(std::move(weights_name)) {}

  void read(const Json& json) {
    graph_.name = string_of(json.at("name"));
    top_ = std::make_shared<const ir::Frame>(ir::Frame{.class_name = graph_.name, .method = "forward"});
    for (const Json& value : list_of(json.at("values"))) add_value(value);
    for (const Json& symbol : list_of(json.at("symbols")))
      graph_.symbols.push_back({.name = string_of(symbol.at("name")), .least = int_of(symbol.at("least"))});
    for (const Json& parameter : list_of(json.at("parameters")))
      graph_.parameters.push_back(
          {string_of(parameter.at("name")), operand(parameter.at("contents"), 0, /*defines=*/true)});
    for (const Json& state : list_of(json.at("states"))) {
      const ValueId input = define(state.at("input"));
      graph_.states.push_back({string_of(state.at("path")), input, stored(graph_.values[input])});
    }
    for (const Json& each : list_of(json.at("nodes"))) graph_.body.nodes.push_back(node(each, 0));
    graph_.result = operand(json.at("result"), 0);
    for (size_t i = 0; i < graph_.states.size(); ++i)
      graph_.states[i].next = argument(json["states"][i].at("next"));
  }

 private:
  Tensor stored(const ValueInfo& value) const {
    const auto found = weights_.tensors.find(value.name);
    if (found == weights_.tensors.end()) fail("{} lacks the tensor {}", weights_name_, quote(value.name));
    const Tensor& tensor = found->second;
    const auto fits = [](const Size& size, int64_t real) {
      return !size.is_constant() || size.value == real;
    };
    if (value.type.is_list || tensor.dtype() != value.type.dtype ||
        !std::ranges::equal(value.type.sizes, tensor.sizes(), fits)) {
      fail("{} does not fit the graph: {} must be {}[{}], got {}{}", weights_name_, quote(value.name),
           value.type.dtype,
           join(value.type.sizes, ", ",
                [](const Size& size) { return size.is_constant() ? std::to_string(size.value) : "*"; }),
           tensor.dtype(), tensor.sizes());
    }
    return tensor;
  }

  void add_value(const Json& json) {
    ValueInfo value{string_of(json.at("name")), type_of(json), optional_string(json, "layout")};
    if (json.contains("role")) {
      const auto* role = std::ranges::find(kRoleNames, string_of(json["role"]));
      if (role == std::begin(kRoleNames) || role == std::end(kRoleNames) ||
          value.type.kind != Type::Kind::Tensor)
        malformed("{} has a role that no weight has", quote(value.name));
      value.role = static_cast<ValueInfo::Role>(role - std::begin(kRoleNames));
      value.data = stored(value);
    }
    if (!ids_.try_emplace(value.name, graph_.values.size()).second)
      malformed("{} is listed twice", quote(value.name));
    is_defined_.push_back(bool(value.data));
    is_visible_.push_back(bool(value.data));
    graph_.values.push_back(std::move(value));
  }

  ValueId id_of(const Json& name) const {
    const auto found = ids_.find(string_of(name));
    if (found == ids_.end()) malformed("{} is not among the values", quote(string_of(name)));
    return found->second;
  }

  ValueId define(const Json& name) {
    const ValueId value = id_of(name);
    if (is_defined_[value]) malformed("{} is defined twice", quote(string_of(name)));
    is_defined_[value] = true;
    is_visible_[value] = true;
    return value;
  }

  Operand operand(const Json& json, int depth, bool defines = false) {
    if (depth > kMaxDepth) malformed("values nest more than {} deep", kMaxDepth);
    if (json.is_string()) {
      const ValueId value = defines ? define(json) : id_of(json);
      if (!is_visible_[value]) malformed("{} is used where it is not defined", quote(string_of(json)));
      return Operand::of(value);
    }
    for (const auto& [tag, kind] : {std::pair("list", Operand::Kind::List),
                                    {"tuple", Operand::Kind::Tuple},
                                    {"dict", Operand::Kind::Dict}}) {
      if (!json.contains(tag)) continue;
      Operand whole{.kind = kind, .tuple_name = optional_string(json, "name")};
      for (const Json& item : list_of(json[tag])) whole.items.push_back(operand(item, depth + 1, defines));
      if (whole.items.empty() || (kind != Operand::Kind::Dict && whole.tuple_name.empty())) return whole;
      for (const Json& key : list_of(json.at("keys"))) whole.keys.push_back(constant_of(key));
      if (whole.keys.size() != whole.items.size())
        malformed("{} keys do not fit {} items", whole.keys.size(), whole.items.size());
      return whole;
    }
    return Operand::literal(constant_of(json));
  }

  Operand argument(const Json& json) { return operand(json, 0); }

  Operands arguments(const Json& json) {
    Operands all;
    for (const Json& item : list_of(json)) all.push_back(argument(item));
    return all;
  }

  Operand argument_for(const ir::Parameter& parameter, const Json& node) {
    for (const char* section : {"inputs", "weights", "attributes"}) {
      if (node.contains(section) && node[section].contains(parameter.name))
        return argument(node[section][parameter.name]);
    }
    malformed("node {} lacks the argument {}", quote(string_of(node.at("name"))), parameter.name);
  }

  Block block(const Json& json, int depth) {
    if (depth > kMaxDepth) malformed("blocks nest more than {} deep", kMaxDepth);
    Block inner;
    for (const Json& input : list_of(json.at("inputs"))) inner.inputs.push_back(define(input));
    for (const Json& each : list_of(json.at("nodes"))) inner.nodes.push_back(node(each, depth));
    inner.outputs = arguments(json.at("outputs"));
    for (const ValueId input : inner.inputs) is_visible_[input] = false;
    for (const Node& each : inner.nodes) {
      for (const ValueId output : each.outputs) is_visible_[output] = false;
    }
    return inner;
  }

  static bool is_well_formed(const Node& node) {
    const size_t outputs = node.outputs.size();
    const auto has_blocks = [&](size_t count, size_t inputs, size_t results) {
      return node.blocks.size() == count && std::ranges::all_of(node.blocks, [&](const Block& inner) {
               return inner.inputs.size() == inputs && inner.outputs.size() == results;
             });
    };
    switch (node.kind) {
      case Node::Kind::If: return node.arguments.size() == 1 && has_blocks(2, 0, outputs);
      case Node::Kind::Loop:
        return node.arguments.size() == outputs + 2 && has_blocks(1, outputs + 1, outputs + 1);
      case Node::Kind::List: return node.blocks.empty() && outputs == 1;
      case Node::Kind::Check: return node.blocks.empty() && node.arguments.size() == 2 && outputs == 0;
      case Node::Kind::Operator: break;
    }
    return node.blocks.empty() && outputs == node.op->results.size();
  }

  Node node(const Json& json, int depth) {
    static const std::map<std::string, Node::Kind> kinds = {{"if", Node::Kind::If},
                                                            {"loop", Node::Kind::Loop},
                                                            {"list", Node::Kind::List},
                                                            {"check", Node::Kind::Check}};
    Node made{.name = string_of(json.at("name"))};
    if (const auto kind = kinds.find(string_of(json.at("type"))); kind != kinds.end()) {
      made.kind = kind->second;
      made.arguments = arguments(json.at("inputs"));
    } else {
      made.op = &operator_for(json);
      for (const ir::Parameter& parameter : made.op->parameters)
        made.arguments.push_back(argument_for(parameter, json));
    }
    if (json.contains("blocks")) {
      for (const Json& inner : list_of(json["blocks"])) made.blocks.push_back(block(inner, depth + 1));
    }
    for (const Json& output : list_of(json.at("outputs"))) made.outputs.push_back(define(output));
    if (!is_well_formed(made))
      malformed("node {} has the wrong number of inputs, outputs or blocks", quote(made.name));
    const ir::Frame frame{top_,
                          {},
                          optional_string(json, "scope"),
                          optional_string(json, "class"),
                          optional_string(json, "method")};
    made.origin = {frame.path.empty() ? top_ : std::make_shared<const ir::Frame>(frame),
                   range_of(optional_string(json, "source"), optional_string(json, "line"))};
    return made;
  }

  Graph& graph_;
  const exporting::Safetensors& weights_;
  std::string weights_name_;
  std::shared_ptr<const ir::Frame> top_;
  std::map<std::string, ValueId> ids_;
  std::vector<bool> is_defined_;
  std::vector<bool> is_visible_;
};

SavedGraph read_document(const Json& json, const std::filesystem::path& folder) {
  if (!json.contains("format") || json["format"] != kJsonFormat)
    fail("this JSON is no layer graph: its \"format\" must be \"{}\"", kJsonFormat);
  if (const int64_t version = int_of(json.at("version")); version != kJsonVersion)
    fail("the layer graph's version is {}, but this Relight reads version {}", version, kJsonVersion);
  const std::string& name = string_of(json.at("weights").at("file"));
  if (name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos)
    malformed("the weights must lie beside it, not at {}", quote(name));
  SavedGraph saved{.weights = folder / name};
  const exporting::Safetensors weights = exporting::read_safetensors(saved.weights);
  // Weights that another program saved have no fingerprint, and need only fit.
  const auto fingerprint = weights.metadata.find("fingerprint");
  if (fingerprint != weights.metadata.end() &&
      fingerprint->second != string_of(json["weights"].at("fingerprint")))
    fail("the weights in {} are those of another export", quote(name));
  Decoder(saved.graph, weights, quote(name)).read(json);
  return saved;
}

}  // namespace

bool starts_like_json(std::span<const std::byte> bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view start(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (start.starts_with(kByteOrderMark)) start.remove_prefix(kByteOrderMark.size());
  const size_t first = start.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || start[first] != '{') return false;
  // A safetensors file starts with a length, which may be the code of a brace.
  return start.substr(0, 8).find('\0') == std::string_view::npos;
}

bool is_json_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  char start[64];
  std::ifstream file(path, std::ios::binary);
  file.read(start, sizeof start);
  const std::string_view head(start, file.gcount());
  if (path.extension() == ".json" && (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")))
    fail("a layer graph must be in UTF-8, but {} is in UTF-16", path.string());
  return starts_like_json(std::as_bytes(std::span(head)));
}

SavedGraph read_json(const std::filesystem::path& path) {
  try {
    try {
      return read_document(Json::parse(std::ifstream(path, std::ios::binary)), path.parent_path());
    } catch (const Json::exception& error) {
      malformed("{}", error.what());
    }
  } catch (Error& error) {
    error.locate("", text("  in {}", path.string()));
    throw;
  }
}

}  // namespace rl::layers
