#include "ir/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include "base/convert.h"
#include "base/dict.h"
#include "base/error.h"
#include "ir/author.h"
#include "ir/symbolic.h"
#include "ir/text_syntax.h"
#include "ir/unit.h"

namespace rl::ir {
namespace {

constexpr int64_t kMostElementsShown = 16;
// A list can hold itself.
constexpr int kDeepestValue = 32;

// Bytes beyond ASCII pass as they are, so UTF-8 stays readable and anything else survives.
std::string in_quotes(std::string_view string) {
  std::string result = "\"";
  for (const char c : string) {
    if (const size_t escape = kEscaped.find(c); escape != std::string_view::npos) {
      result += {'\\', kEscapeLetters[escape]};
    } else if (const auto byte = static_cast<uint8_t>(c); byte < ' ' || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += c;
    }
  }
  return result + '"';
}

std::string word(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, is_word_character) ? std::string(name) : in_quotes(name);
}

std::string print_float(double number) {
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string print_complex(double real, double imag) {
  return text("complex({}, {})", print_float(real), print_float(imag));
}

std::string print_shape(const Shape& shape) {
  return join(shape, ", ", [](Dim dim) { return dim.expression(); });
}

std::string print_spec(const TensorSpec& spec) {
  std::string parts = print_shape(spec.sizes);
  const auto same = [](Dim a, Dim b) { return a.same_as(b); };
  if (!std::ranges::equal(spec.strides, implied_strides(spec.sizes), same)) {
    parts += text(", strides=[{}]", print_shape(spec.strides));
  }
  if (!spec.offset.same_as(0))
    parts += text("{}offset={}", parts.empty() ? "" : ", ", spec.offset.expression());
  return text("{}({})", legacy_name(spec.dtype), parts);
}

std::string print_types(const Types& types) {
  return join(types, ", ", [](const TypePtr& type) { return print_type(*type); });
}

std::string print_union(const Types& members) {
  Types others = members;
  std::erase_if(others, [](const TypePtr& member) { return member->is(Type::Kind::None); });
  return others.size() == 1 ? print_type(*others[0]) + "?" : text("Union({})", print_types(members));
}

// `wide` is contiguous and holds the elements of a tensor of `dtype`.
std::string print_element(const Tensor& wide, int64_t index, DType dtype) {
  if (dtype == DType::Bool) return wide.data<int64_t>()[index] ? "True" : "False";
  if (is_integral(dtype)) return std::to_string(wide.data<int64_t>()[index]);
  const double* parts = wide.data<double>() + 2 * index;
  if (is_complex(dtype)) return print_complex(parts[0], parts[1]);
  // The shortest digits for a float, which print_float() keeps: 0.1, not 0.10000000149011612.
  const std::string digits = fmt::format("{}", static_cast<float>(parts[0]));
  double shortest = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), shortest);
  const bool is_exact = dtype != DType::Float64 && static_cast<float>(shortest) == parts[0];
  return print_float(is_exact ? shortest : parts[0]);
}

std::string print_tensor(const Tensor& tensor) {
  const std::string type = text("{}({})", legacy_name(tensor.dtype()), print_shape(to_shape(tensor.sizes())));
  if (tensor.numel() > kMostElementsShown) return text("<{}>", type);
  const Tensor wide = converted(tensor, is_integral(tensor.dtype()) ? DType::Int64 : DType::Complex128);
  std::string elements;
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    elements += (i == 0 ? "" : ", ") + print_element(wide, i, tensor.dtype());
  }
  return text("{}{{{}}}", type, elements);
}

std::string print_capsule(const Value& value) {
  if (const auto* size = value.capsule<SymbolicInt>()) return text("size({})", size->dim.expression());
  if (const auto* slot = value.capsule<SymbolicSlot>()) return text("slot({})", slot->slot);
  return text("<{}>", value.capsule<Capsule>()->describe());
}

std::string print_nested(const Value& value, int depth) {
  if (depth > kDeepestValue) return "<...>";
  const auto item = [&](const Value& part) { return print_nested(part, depth + 1); };
  const auto entry = [&](const Dict::Entry& pair) { return item(pair.first) + ": " + item(pair.second); };
  switch (value.kind()) {
    case Value::Kind::None: return "None";
    case Value::Kind::Bool: return value.to_bool() ? "True" : "False";
    case Value::Kind::Int: return std::to_string(value.to_int());
    case Value::Kind::Float: return print_float(value.to_float());
    case Value::Kind::Complex: return print_complex(value.to_complex().real, value.to_complex().imag);
    case Value::Kind::Device:
      return value.device_name() == "cpu" ? "cpu" : text("device(\"{}\")", value.device_name());
    case Value::Kind::String: return in_quotes(value.string());
    case Value::Kind::Tensor: return print_tensor(value.tensor());
    case Value::Kind::List: return text("[{}]", join(value.items(), ", ", item));
    case Value::Kind::Tuple:
      return text("({}{})", join(value.items(), ", ", item), value.items().size() == 1 ? "," : "");
    case Value::Kind::Dict: return text("{{{}}}", join(value.dict().entries(), ", ", entry));
    case Value::Kind::Object: return text("<{} object>", value.object().type->name());
    case Value::Kind::Capsule: break;
  }
  return print_capsule(value);
}

std::string print_attribute(const Attribute& attribute) {
  const std::string name = word(attribute.name.str());
  const auto* value = std::get_if<Value>(&attribute.contents);
  return value ? text("{}={}", name, print_value(*value))
               : text("{} : {}", name, print_type(*std::get<TypePtr>(attribute.contents)));
}

std::string print_kind(Symbol kind) {
  const auto is_plain = [](char c) { return is_word_character(c) || c == ':'; };
  return std::ranges::all_of(kind.str(), is_plain) ? to_string(kind) : in_quotes(kind.str());
}

std::string print_origin(const Origin& origin) {
  std::string comment;
  if (origin.range.source) {
    const SourceRange range = authors_range(origin);
    const std::string& file = range.source->name;
    const bool is_plain = std::ranges::all_of(file, [](char c) { return c > ' ' && c <= '~' && c != '"'; });
    comment = text(" {}{}", is_plain ? file : in_quotes(file), range.location().substr(file.size()));
  }
  if (const std::string scope = origin.scope(); !scope.empty()) comment += " in " + word(scope);
  return comment.empty() ? comment : " #" + comment;
}

class GraphPrinter {
 public:
  explicit GraphPrinter(const PrintOptions& options) : options_(options) {}

  std::string print(const Block& body) {
    text_ = text("graph({}):\n", definitions(body.inputs));
    for (const Node* node : body.nodes) add_node(*node, "  ");
    return text_ + text("  return ({})\n", uses(body.outputs));
  }

 private:
  void add_node(const Node& node, const std::string& indent) {
    const size_t start = text_.size();
    text_ += indent;
    if (!node.outputs.empty()) text_ += definitions(node.outputs) + " = ";
    text_ += print_kind(node.kind);
    if (!node.attributes.empty()) text_ += text("[{}]", join(node.attributes, ", ", print_attribute));
    text_ += text("({}){}\n", uses(node.inputs), options_.origins ? print_origin(node.origin) : "");
    for (size_t i = 0; i < node.blocks.size(); ++i) {
      const Block& block = *node.blocks[i];
      text_ += text("{}  block{}({}):\n", indent, i, definitions(block.inputs));
      for (const Node* inner : block.nodes) add_node(*inner, indent + "    ");
      text_ += text("{}    -> ({})\n", indent, uses(block.outputs));
    }
    if (options_.shows && !options_.shows(node)) text_.resize(start);
  }

  std::string definitions(const Vars& vars) {
    return join(vars, ", ", [&](const Var* var) { return name_of(var) + " : " + print_type(*var->type); });
  }

  std::string uses(const Vars& vars) {
    return join(vars, ", ", [&](const Var* var) { return name_of(var); });
  }

  const std::string& name_of(const Var* var) {
    const auto [entry, is_new] = names_.try_emplace(var);
    if (is_new) {
      entry->second =
          "%" + (is_number(var->name) ? std::to_string(names_.size() - 1) : word(unique(var->name)));
    }
    return entry->second;
  }

  std::string unique(const std::string& base) {
    std::string name = base;
    while (!taken_.insert(name).second) name = text("{}.{}", base, ++last_suffixes_[base]);
    return name;
  }

  const PrintOptions& options_;
  std::string text_;
  std::unordered_map<const Var*, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, size_t> last_suffixes_;
};

}  // namespace

std::string print_graph(const Graph& graph, const PrintOptions& options) {
  return GraphPrinter(options).print(graph.body());
}

std::string print_type(const Type& type) {
  switch (type.kind()) {
    case Type::Kind::List: return print_type(*type.elements()[0]) + "[]";
    case Type::Kind::Tuple: return text("({})", print_types(type.elements()));
    case Type::Kind::Dict: return text("Dict({})", print_types(type.elements()));
    case Type::Kind::Future: return text("Future({})", print_types(type.elements()));
    case Type::Kind::Union: return print_union(type.elements());
    case Type::Kind::Class: return word(type.class_type()->name());
    case Type::Kind::Variable: return "$" + word(type.variable_name());
    default: break;
  }
  if (type.spec()) return print_spec(*type.spec());
  return std::string(kSimpleTypeNames[static_cast<size_t>(type.kind())]);
}

std::string print_value(const Value& value) { return print_nested(value, 0); }

}  // namespace rl::ir
