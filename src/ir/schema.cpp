#include "ir/schema.h"

#include <cctype>
#include <charconv>
#include <map>

#include "base/error.h"

namespace rl::ir {
namespace {

using Kind = Type::Kind;

TypePtr named_type(std::string_view name) {
  static const std::map<std::string_view, Kind> kinds = {
      {"Tensor", Kind::Tensor},    {"int", Kind::Int},          {"SymInt", Kind::Int},
      {"ScalarType", Kind::Int},   {"Layout", Kind::Int},       {"MemoryFormat", Kind::Int},
      {"DeviceIndex", Kind::Int},  {"float", Kind::Float},      {"bool", Kind::Bool},
      {"SymBool", Kind::Bool},     {"complex", Kind::Complex},  {"Scalar", Kind::Number},
      {"str", Kind::String},       {"Device", Kind::Device},    {"Generator", Kind::Generator},
      {"Any", Kind::Any},          {"AnyClassType", Kind::Any}, {"NoneType", Kind::None},
      {"AnyTupleType", Kind::Any}, {"AnyListType", Kind::Any},
  };
  if (const auto found = kinds.find(name); found != kinds.end()) return Type::of(found->second);
  if (name == "AnyEnumType") return Type::any_enum();
  if (name.starts_with("__torch__.")) return Type::of(Kind::Any);  // a native class
  if (!std::islower(static_cast<unsigned char>(name[0]))) fail("unknown type '{}'", name);
  return Type::variable(std::string(name));
}

Value named_value(std::string_view word) {
  static const std::map<std::string_view, Value> values = {
      {"None", Value()}, {"True", true}, {"False", false},       {"contiguous_format", 0},
      {"strided", 0},    {"Mean", 1},    {"long", DType::Int64}, {"float", DType::Float32},
  };
  if (const auto found = values.find(word); found != values.end()) return found->second;
  const char* end = word.data() + word.size();
  if (int64_t integer = 0; std::from_chars(word.data(), end, integer).ptr == end) return integer;
  if (double real = 0; std::from_chars(word.data(), end, real).ptr == end) return real;
  fail("unknown default value '{}'", word);
}

class SchemaParser {
 public:
  explicit SchemaParser(std::string_view text) : rest_(text) {}

  Schema parse() {
    Schema schema;
    const std::string_view name = word();
    const size_t dot = std::min(name.find('.'), name.size());
    schema.name = name.substr(0, dot);
    schema.overload = name.substr(std::min(dot + 1, name.size()));
    expect("(");
    bool keyword_only = false;
    each_until(")", [&] {
      if (take("*")) {
        keyword_only = true;
      } else if (take("...")) {
        schema.variadic = true;
      } else {
        schema.parameters.push_back(parameter());
        schema.parameters.back().keyword_only = keyword_only;
      }
    });
    expect("->");
    schema.results = results();
    if (!at_end()) fail("unexpected '{}'", rest_);
    return schema;
  }

 private:
  std::vector<Parameter> results() {
    const std::string_view start = rest_;
    std::vector<Parameter> results;
    if (take("(")) {
      each_until(")", [&] { results.push_back(parameter()); });
      if (at_end()) return results;
      rest_ = start;  // the parentheses were a tuple's, as in "(str, t)[]"
    }
    return {parameter()};
  }

  Parameter parameter() {
    Parameter parameter;
    parameter.type = type(parameter);
    if (!at_end() && is_word_character(rest_[0])) parameter.name = word();
    if (!take("=")) return parameter;
    Value value = literal();
    if (parameter.repeat && value.is_number()) value = Value::list(Values(parameter.repeat, value));
    if (value.is_int() && parameter.type->is(Kind::Float)) value = value.to_float();
    parameter.default_value = std::move(value);
    return parameter;
  }

  TypePtr type(Parameter& owner) {
    TypePtr type = bare_type(owner);
    while (true) {
      if (rest_.starts_with('(')) {
        alias_annotation(owner);
      } else if (take("?")) {
        type = Type::optional(type);
      } else if (take("[")) {
        if (!take("]")) {
          owner.repeat = static_cast<int>(named_value(word()).to_int());
          expect("]");
        }
        type = Type::list(type);
      } else {
        return type;
      }
    }
  }

  TypePtr bare_type(Parameter& owner) {
    if (take("(")) return Type::tuple(types(owner));
    if (take("Future(")) return Type::future(types(owner).at(0));
    if (take("Union(")) return Type::union_of(types(owner));
    if (!take("Dict(")) return named_type(word());
    const Types parts = types(owner);
    return Type::dict(parts.at(0), parts.at(1));
  }

  Types types(Parameter& owner) {
    Types types;
    each_until(")", [&] { types.push_back(type(owner)); });
    return types;
  }

  void alias_annotation(Parameter& owner) {
    const std::string_view annotation = through(')');
    owner.aliased = true;
    owner.written |= annotation.find('!') != std::string_view::npos;
  }

  Value literal() {
    if (take("[")) {
      Values items;
      each_until("]", [&] { items.push_back(literal()); });
      return Value::list(std::move(items));
    }
    if (take("\"")) return unescaped(through('"'));
    if (take("'")) return unescaped(through('\''));
    return named_value(word());
  }

  static std::string unescaped(std::string_view escaped) {
    constexpr std::string_view kLetters = "ntfvr";
    constexpr std::string_view kCharacters = "\n\t\f\v\r";
    std::string plain;
    for (size_t i = 0; i < escaped.size(); ++i) {
      const size_t letter =
          escaped[i] == '\\' && i + 1 < escaped.size() ? kLetters.find(escaped[++i]) : kLetters.size();
      plain += letter < kLetters.size() ? kCharacters[letter] : escaped[i];
    }
    return plain;
  }

  template <class Item>
  void each_until(std::string_view close, Item item) {
    if (take(close)) return;
    item();
    while (take(",")) item();
    expect(close);
  }

  static bool is_word_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) ||
           std::string_view("_:.+-").find(c) != std::string_view::npos;
  }

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
    return rest_.empty();
  }

  std::string_view advance(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view word() {
    if (at_end() || !is_word_character(rest_[0])) fail("expected a name at '{}'", rest_);
    return advance(std::ranges::find_if_not(rest_, is_word_character) - rest_.begin());
  }

  std::string_view through(char close) {
    const size_t end = rest_.find(close);
    if (end == std::string_view::npos) fail("expected '{}'", close);
    return advance(end + 1).substr(0, end);
  }

  bool take(std::string_view token) {
    return !at_end() && rest_.starts_with(token) && !advance(token.size()).empty();
  }

  void expect(std::string_view token) {
    if (!take(token)) fail("expected '{}' at '{}'", token, rest_);
  }

  std::string_view rest_;
};

std::string default_to_string(const Value& value) {
  if (value.is_none()) return "None";
  if (value.is_bool()) return value.to_bool() ? "True" : "False";
  if (value.is_int()) return std::to_string(value.to_int());
  if (value.is_float()) return text("{}", value.to_float());
  if (value.is_string()) return text("'{}'", value.string());
  return value.is_list() ? text("[{}]", join(value.items(), ", ", default_to_string)) : "...";
}

}  // namespace

Schema parse_schema(std::string_view text) {
  try {
    return SchemaParser(text).parse();
  } catch (const Error& error) {
    fail("{} in the schema {}", error.what(), text);
  }
}

std::string to_string(const Schema& schema) {
  std::vector<std::string> parts;
  bool keyword_only = false;
  for (const Parameter& parameter : schema.parameters) {
    if (parameter.keyword_only && !std::exchange(keyword_only, true)) parts.emplace_back("*");
    parts.push_back(text("{}: {}", parameter.name, *parameter.type));
    if (parameter.default_value) parts.back() += " = " + default_to_string(*parameter.default_value);
  }
  if (schema.variadic) parts.emplace_back("...");
  Types results;
  for (const Parameter& result : schema.results)
    results.push_back(result.type ? result.type : Type::of(Kind::Any));
  const TypePtr result = results.size() == 1 ? results[0] : Type::tuple(results);
  return text("{}({}) -> {}", schema.name, join(parts, ", ", std::identity()),
              results.empty() ? *Type::of(Kind::None) : *result);
}

}  // namespace rl::ir
