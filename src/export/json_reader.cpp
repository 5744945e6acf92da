#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>

#include "export/json.h"
#include "export/lower.h"
#include "frontend/archive/quote.h"
#include "ir/verifier.h"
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

void expect(bool fits, std::string_view wanted, const Json& json) {
  if (!fits)
    malformed("expected {}, got {}", wanted,
              json.is_structured() ? text("an {}", json.type_name()) : quote(json.dump()));
}

const std::string& string_of(const Json& json) {
  expect(json.is_string(), "a string", json);
  return json.get_ref<const std::string&>();
}

const Json::array_t& list_of(const Json& json) {
  expect(json.is_array(), "an array", json);
  return json.get_ref<const Json::array_t&>();
}

const Json::object_t& members_of(const Json& json) {
  expect(json.is_object(), "an object", json);
  return json.get_ref<const Json::object_t&>();
}

const Json& member(const Json& object, const char* key) {
  if (!members_of(object).contains(key)) malformed("the key '{}' is missing", key);
  return object[key];
}

// Where keys may be left out, a misspelt one would silently change the meaning.
void allow_keys(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const auto& [key, value] : members_of(object)) {
    if (std::ranges::count(keys, key) == 0) malformed("the key {} has no meaning here", quote(key));
  }
}

std::string optional_string(const Json& object, const char* key) {
  return object.contains(key) ? string_of(object[key]) : "";
}

bool bool_of(const Json& json) {
  expect(json.is_boolean(), "true or false", json);
  return json.get<bool>();
}

int64_t int_of(const Json& json) {
  expect(json.is_number_integer() && !(json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX),
         "a 64-bit int", json);
  return json.get<int64_t>();
}

int64_t size_of(const Json& json) {
  expect(int_of(json) >= 0, "a size", json);
  return int_of(json);
}

double float_of(const Json& json) {
  if (json == "nan") return NAN;
  if (json == "inf" || json == "-inf") return json == "inf" ? HUGE_VAL : -HUGE_VAL;
  expect(json.is_number(), "a float", json);
  return json.get<double>();
}

Value constant_of(const Json& json) {
  if (json.is_null()) return {};
  expect(json.is_object() && json.size() == 1, R"(a value's name or a typed constant such as {"int": 3})",
         json);
  const auto& [tag, contents] = *members_of(json).begin();
  if (tag == "bool") return bool_of(contents);
  if (tag == "int") return int_of(contents);
  if (tag == "float") return float_of(contents);
  if (tag == "str") return string_of(contents);
  if (tag == "device") return Value::device(string_of(contents));
  if (tag == "complex") {
    expect(list_of(contents).size() == 2, "a real and an imaginary part", contents);
    return Complex{float_of(contents[0]), float_of(contents[1])};
  }
  if (tag != "ints") malformed("{} is no type of constant", quote(tag));
  Values items;
  for (const Json& item : list_of(contents)) items.emplace_back(int_of(item));
  return Value::list(std::move(items));
}

Type type_of(const Json& json) {
  const std::string& kind = string_of(member(json, "kind"));
  if (kind != "tensor" && kind != "number") malformed("{} is no kind of value", quote(kind));
  const std::string& name = string_of(member(json, "dtype"));
  const DType* dtype = std::ranges::find(kAllDTypes, name, [](DType each) { return to_string(each); });
  if (dtype == std::end(kAllDTypes)) malformed("{} is no dtype", quote(name));
  Type type{.dtype = *dtype, .is_list = json.contains("list") && bool_of(json["list"])};
  if (kind == "number") {
    expect(name == "bool" || name == "int64" || name == "float64", "bool, int64 or float64 for a number",
           json["dtype"]);
    type.kind = Type::Kind::Number;
    return type;
  }
  for (const Json& size : list_of(member(json, "shape")))
    type.sizes.push_back(size.is_string() ? Size{0, string_of(size)} : Size{size_of(size)});
  return type;
}

// A list with no value in it is a constant.
Operand folded(Operand operand) {
  if (operand.kind != Operand::Kind::List) return operand;
  Values constants;
  for (Operand& item : operand.items) {
    item = folded(std::move(item));
    if (item.is_constant()) constants.push_back(item.constant);
  }
  return constants.size() == operand.items.size() ? Operand::literal(Value::list(std::move(constants)))
                                                  : operand;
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
  const std::string& name = string_of(member(json, "type"));
  try {
    const ops::Operator& op = ops::table().get(name);
    if (is_in_json_format(op)) return op;
  } catch (const Error&) {
    if (json.contains("schema"))
      fail("the graph needs the plugin operator {}: {}", quote(name), quote(string_of(json["schema"])));
    fail("the graph needs the operator {}, which is not supported", quote(name));
  }
  malformed("{} cannot be a node", quote(name));
}

using Weights = std::map<std::string, Tensor>;

class Decoder {
 public:
  Decoder(const Weights& weights, std::string weights_name)
      : weights_(weights), weights_name_(std::move(weights_name)) {}

  archive::Archive model_of(const Json& json) {
    try {
      read(json);
    } catch (const Error& error) {
      fail("{}{}", error.what(), place_.empty() ? "" : "\n  in " + place_);
    }
    archive::Archive model = lower(graph_, defaults_);
    ir::verify(ir::class_of(model.root.object()).find_method("forward")->graph());
    return model;
  }

 private:
  void read(const Json& json) {
    graph_.name = string_of(member(json, "name"));
    top_ = std::make_shared<const ir::Frame>(ir::Frame{.class_name = graph_.name, .method = "forward"});
    const auto section = [&](const char* key) -> const Json& {
      place_.clear();
      const Json& contents = member(json, key);
      place_ = text("'{}'", key);
      return contents;
    };
    for (const Json& value : list_of(section("values"))) add_value(value);
    for (const Json& symbol : list_of(section("symbols")))
      graph_.symbols.push_back({.name = enter("symbol", symbol), .least = size_of(member(symbol, "least"))});
    for (const Json& parameter : list_of(section("parameters"))) add_parameter(parameter);
    for (const Json& state : list_of(section("states"))) {
      const std::string& path = enter("state", state, "path");
      const ValueId input = define(member(state, "input"));
      graph_.states.push_back({path, input, stored(graph_.values[input])});
    }
    for (const Json& each : list_of(section("nodes"))) graph_.body.nodes.push_back(node(each, 0));
    graph_.result = operand(section("result"), 0);
    for (size_t i = 0; i < graph_.states.size(); ++i) {
      enter("state", json["states"][i], "path");
      graph_.states[i].next = argument(member(json["states"][i], "next"));
    }
  }

  // Gives the entry's name, which errors show from now on.
  const std::string& enter(std::string_view kind, const Json& entry, const char* key = "name") {
    place_ = text("a {}", kind);
    const std::string& name = string_of(member(entry, key));
    place_ = text("{} {}", kind, quote(name));
    return name;
  }

  Tensor stored(const ValueInfo& value) const {
    const auto found = weights_.find(value.name);
    if (found == weights_.end()) fail("{} lacks the tensor {}", weights_name_, quote(value.name));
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
    ValueInfo value{enter("value", json), type_of(json), optional_string(json, "layout")};
    allow_keys(json, {"name", "kind", "dtype", "shape", "list", "layout", "role"});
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

  void add_parameter(const Json& json) {
    const std::string& name = enter("parameter", json);
    allow_keys(json, {"name", "contents", "default"});
    if (std::ranges::count(graph_.parameters, name, &Parameter::name))
      malformed("{} is listed twice", quote(name));
    graph_.parameters.push_back({name, operand(member(json, "contents"), 0, /*defines=*/true)});
    if (json.contains("default")) defaults_[name] = default_of(operand(json["default"], 0));
  }

  Value default_of(const Operand& operand) const {
    if (operand.is_constant()) return operand.constant;
    if (operand.is_value() && graph_.values[operand.value].data) return graph_.values[operand.value].data;
    if (operand.is_value() || operand.kind == Operand::Kind::Dict)
      malformed("a default can hold only constants, weights, lists and tuples");
    Values items;
    for (const Operand& item : operand.items) items.push_back(default_of(item));
    return operand.kind == Operand::Kind::List ? Value::list(std::move(items))
                                               : Value::tuple(std::move(items));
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
      allow_keys(json, {tag, "keys", "name"});
      Operand whole{.kind = kind, .tuple_name = optional_string(json, "name")};
      for (const Json& item : list_of(json[tag])) whole.items.push_back(operand(item, depth + 1, defines));
      if (whole.items.empty() || (kind != Operand::Kind::Dict && whole.tuple_name.empty())) return whole;
      for (const Json& key : list_of(member(json, "keys"))) {
        const Value constant = constant_of(key);
        expect(constant.is_string() || (constant.is_number() && kind == Operand::Kind::Dict), "a key", key);
        whole.keys.push_back(constant);
      }
      if (whole.keys.size() != whole.items.size())
        malformed("{} keys do not fit {} items", whole.keys.size(), whole.items.size());
      return whole;
    }
    return Operand::literal(constant_of(json));
  }

  Operand argument(const Json& json) { return folded(operand(json, 0)); }

  Operands arguments(const Json& json) {
    Operands all;
    for (const Json& item : list_of(json)) all.push_back(argument(item));
    return all;
  }

  Operands named_arguments(const ops::Operator& op, const Json& node) {
    std::map<std::string, const Json*> given;
    for (const char* section : {"inputs", "weights", "attributes"}) {
      if (!node.contains(section)) continue;
      for (const auto& [name, value] : members_of(node[section])) {
        if (std::ranges::count(op.parameters, name, &ir::Parameter::name) == 0)
          malformed("{} has no parameter {}", op.name, quote(name));
        if (!given.try_emplace(name, &value).second) malformed("the argument {} is given twice", quote(name));
      }
    }
    Operands all;
    for (const ir::Parameter& parameter : op.parameters) {
      const auto found = given.find(parameter.name);
      // A file stays good when PyTorch adds a parameter.
      if (found == given.end() && !parameter.default_value)
        malformed("the argument '{}' is missing", parameter.name);
      all.push_back(found == given.end() ? Operand::literal(*parameter.default_value)
                                         : argument(*found->second));
    }
    return all;
  }

  Block block(const Json& json, int depth) {
    if (depth > kMaxDepth) malformed("blocks nest more than {} deep", kMaxDepth);
    Block inner;
    const std::string owner = place_;
    for (const Json& input : list_of(member(json, "inputs"))) inner.inputs.push_back(define(input));
    for (const Json& each : list_of(member(json, "nodes"))) inner.nodes.push_back(node(each, depth));
    place_ = owner;
    inner.outputs = arguments(member(json, "outputs"));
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
    Node made{.name = enter("node", json)};
    allow_keys(json, {"name", "type", "scope", "inputs", "weights", "attributes", "outputs", "blocks",
                      "schema", "class", "method", "source", "line"});
    if (const auto kind = kinds.find(string_of(member(json, "type"))); kind != kinds.end()) {
      made.kind = kind->second;
      made.arguments = arguments(member(json, "inputs"));
    } else {
      made.op = &operator_for(json);
      made.arguments = named_arguments(*made.op, json);
    }
    if (json.contains("blocks")) {
      for (const Json& inner : list_of(json["blocks"])) made.blocks.push_back(block(inner, depth + 1));
    }
    for (const Json& output : list_of(member(json, "outputs"))) made.outputs.push_back(define(output));
    if (!is_well_formed(made)) malformed("the number of inputs, outputs or blocks is wrong");
    const ir::Frame frame{top_,
                          {},
                          optional_string(json, "scope"),
                          optional_string(json, "class"),
                          optional_string(json, "method"),
                          /*has_lost_bounds=*/true};
    made.origin = {frame.path.empty() ? top_ : std::make_shared<const ir::Frame>(frame),
                   range_of(optional_string(json, "source"), optional_string(json, "line"))};
    return made;
  }

  const Weights& weights_;
  std::string weights_name_;
  Graph graph_;
  Defaults defaults_;
  std::string place_;
  std::shared_ptr<const ir::Frame> top_;
  std::map<std::string, ValueId> ids_;
  std::vector<bool> is_defined_;
  std::vector<bool> is_visible_;
};

SavedGraph read_document(const Json& json, const std::filesystem::path& folder) {
  if (!json.contains("format") || json["format"] != kJsonFormat)
    fail("this JSON is no layer graph: its \"format\" must be \"{}\"", kJsonFormat);
  if (const int64_t version = int_of(member(json, "version")); version != kJsonVersion)
    fail("the layer graph's version is {}, but this Relight reads version {}", version, kJsonVersion);
  const Json& entry = member(json, "weights");
  const std::string& name = string_of(member(entry, "file"));
  if (name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos || name.empty() || name == ".." ||
      std::filesystem::path(name).has_root_name())
    malformed("the weights must lie beside it, not at {}", quote(name));
  const exporting::Safetensors weights = exporting::read_safetensors(folder / name);
  // Weights that another program saved have no checksum, and need only fit.
  if (const auto checksum = weights.metadata.find("checksum"); checksum != weights.metadata.end()) {
    if (checksum->second != checksum_of(weights.tensors))
      fail("the weights in {} are damaged: they do not match their checksum", quote(name));
    if (checksum->second != string_of(member(entry, "checksum")))
      fail("the weights in {} are those of another export", quote(name));
  }
  return {Decoder(weights.tensors, quote(name)).model_of(json), folder / name};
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
    return read_document(Json::parse(std::ifstream(path, std::ios::binary)), path.parent_path());
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    // The library's code for the error comes first, in brackets.
    fail("malformed layer graph: {}\n  in {}", message.substr(message.find(']') + 2), path.string());
  } catch (const Error& error) {
    fail("{}\n  in {}", error.what(), path.string());
  }
}

void check_json(std::string_view document, const std::map<std::string, Tensor>& weights) {
  try {
    Decoder(weights, "the weights' file").model_of(Json::parse(document));
  } catch (const Error& error) {
    fail("cannot export: the file could not be loaded again: {}", error.what());
  }
}

}  // namespace rl::layers
