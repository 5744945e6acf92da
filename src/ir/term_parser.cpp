#include "ir/term_parser.h"

#include <charconv>

#include "base/convert.h"
#include "base/dict.h"
#include "base/error.h"
#include "ir/shape_context.h"
#include "ir/symbolic.h"
#include "ir/text_syntax.h"

namespace rl::ir {
namespace {

constexpr uint64_t kMostSlots = 1 << 16;
// Distinct and above one, so that an example's sizes neither broadcast nor agree by chance.
constexpr int64_t kDefaultHints[] = {5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61};

template <class T>
std::optional<T> read_all(std::string_view digits) {
  T number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

void store(const Value& element, DType dtype, std::byte* to) {
  if (is_integral(dtype)) {
    const int64_t number = element.to_int();
    convert(&number, DType::Int64, 1, to, dtype, 1, 1);
  } else {
    const Complex number = element.to_complex();
    convert(&number, is_complex(dtype) ? DType::Complex128 : DType::Float64, 1, to, dtype, 1, 1);
  }
}

}  // namespace

TypePtr TermParser::type() {
  const Scanner::Nesting nesting(scanner_);
  constexpr int kMostSuffixes = 100;
  TypePtr result = bare_type();
  for (int suffixes = 0; suffixes < kMostSuffixes; ++suffixes) {
    if (scanner_.accept("[]")) {
      result = Type::list(result);
    } else if (scanner_.accept("?")) {
      result = Type::optional(result);
    } else {
      return result;
    }
  }
  scanner_.refuse(text("a type nests more than {} deep", kMostSuffixes));
}

TypePtr TermParser::bare_type() {
  if (scanner_.peek() == '(') return Type::tuple(types());
  if (scanner_.accept("$")) return Type::variable(scanner_.name());
  for (size_t kind = 0; kind < std::size(kSimpleTypeNames); ++kind) {
    if (scanner_.accept(kSimpleTypeNames[kind])) return Type::of(static_cast<Type::Kind>(kind));
  }
  if (const std::optional<DType> dtype = accept_dtype()) return Type::tensor(spec(*dtype));
  if (scanner_.accept("Union")) return Type::union_of(types());
  if (scanner_.accept("Future")) return Type::future(types(1)[0]);
  if (scanner_.accept("Dict")) {
    const Types parts = types(2);
    return Type::dict(parts[0], parts[1]);
  }
  return class_type(scanner_.name());
}

TypePtr TermParser::class_type(const std::string& name) {
  const ClassType* found = options_.unit ? options_.unit->find_class(name) : nullptr;
  if (!found) scanner_.refuse(text("unknown type {}", name));
  return Type::of_class(*found);
}

Types TermParser::types(std::optional<size_t> count) {
  Types parts;
  scanner_.expect("(");
  scanner_.list(")", [&] { parts.push_back(type()); });
  if (count && parts.size() != *count)
    scanner_.refuse(text("expected {} types, found {}", *count, parts.size()));
  return parts;
}

std::optional<DType> TermParser::accept_dtype() {
  for (const DType dtype : kAllDTypes) {
    if (scanner_.accept(legacy_name(dtype))) return dtype;
  }
  return std::nullopt;
}

TensorSpec TermParser::spec(DType dtype) {
  Shape sizes;
  std::optional<Shape> strides;
  Dim offset = 0;
  scanner_.expect("(");
  scanner_.list(")", [&] {
    if (scanner_.accept("strides=[")) {
      strides.emplace();
      scanner_.list("]", [&] { strides->push_back(sum()); });
    } else if (scanner_.accept("offset=")) {
      offset = sum();
    } else {
      sizes.push_back(sum());
    }
  });
  if (strides && strides->size() != sizes.size()) {
    scanner_.refuse(text("a tensor has {} sizes but {} strides", sizes.size(), strides->size()));
  }
  return {dtype, sizes, strides ? *strides : implied_strides(sizes), offset};
}

Dim TermParser::sum() {
  const Scanner::Nesting nesting(scanner_);
  Dim total = scanner_.accept("-") ? -product() : product();
  while (scanner_.peek() == '+' || scanner_.peek() == '-') {
    const bool adds = scanner_.accept("+") || !scanner_.accept("-");
    total += adds ? product() : -product();
  }
  return total;
}

Dim TermParser::product() {
  Dim total = factor();
  while (true) {
    if (scanner_.accept("*")) {
      total *= factor();
    } else if (scanner_.accept("//")) {
      total = total / factor();
    } else {
      return total;
    }
  }
}

Dim TermParser::factor() {
  if (scanner_.accept("(")) {
    const Dim inner = sum();
    scanner_.expect(")");
    return inner;
  }
  if (scanner_.peek() != 's') return static_cast<int64_t>(scanner_.natural());
  const std::optional<uint64_t> number = read_all<uint64_t>(scanner_.peek_word().substr(1));
  if (!number) scanner_.refuse("expected a size, such as 4 or 2*s0 + 1");
  scanner_.name();
  const size_t index = slot(*number);
  return shapes_->symbol(index);
}

size_t TermParser::slot(uint64_t number) {
  if (number >= kMostSlots) scanner_.refuse(text("a graph cannot have more than {} symbols", kMostSlots));
  if (!shapes_) shapes_ = std::make_shared<ShapeContext>();
  for (size_t next = shapes_->hints().size(); next <= number; ++next) {
    shapes_->add_slot(next < options_.hints.size() ? options_.hints[next]
                                                   : kDefaultHints[next % std::size(kDefaultHints)]);
  }
  return number;
}

Value TermParser::value() {
  const Scanner::Nesting nesting(scanner_);
  if (scanner_.peek() == '"') return scanner_.string();
  if (scanner_.peek() == '<') {
    scanner_.refuse("this is only a summary of a large tensor or an object, and cannot be read back");
  }
  if (scanner_.accept("[")) return Value::list(values("]"));
  if (scanner_.accept("(")) return Value::tuple(values(")"));
  if (scanner_.accept("{")) return dict();
  return named_value();
}

Value TermParser::named_value() {
  if (scanner_.accept("None")) return {};
  if (scanner_.accept("True")) return true;
  if (scanner_.accept("False")) return false;
  if (scanner_.accept("cpu")) return Value::device();
  if (scanner_.accept("device(")) {
    const Values parts = values(")");
    if (parts.size() != 1) scanner_.refuse("a device has one name");
    return Value::device(parts[0].string());
  }
  if (scanner_.accept("size")) return to_value(factor());
  if (scanner_.accept("complex(")) {
    const Values parts = values(")");
    if (parts.size() != 2) scanner_.refuse("a complex number has two parts");
    return Complex{parts[0].to_float(), parts[1].to_float()};
  }
  if (scanner_.accept("slot(")) {
    const size_t index = slot(scanner_.natural());
    scanner_.expect(")");
    return Value(Ref<Capsule>(make_ref<SymbolicSlot>(*shapes_, index)));
  }
  const std::optional<DType> dtype = accept_dtype();
  return dtype ? tensor(*dtype) : number();
}

Value TermParser::number() {
  const std::string_view digits =
      scanner_.run([](char c) { return is_word_character(c) || c == '+' || c == '-'; });
  if (const std::optional<int64_t> integer = read_all<int64_t>(digits)) return *integer;
  const std::optional<double> real = read_all<double>(digits);
  if (!real || digits.find_first_of(".en") == std::string_view::npos) scanner_.refuse("expected a constant");
  return *real;
}

Values TermParser::values(std::string_view close) {
  Values items;
  scanner_.list(close, [&] { items.push_back(value()); });
  return items;
}

Value TermParser::dict() {
  const auto entries = make_ref<Dict>();
  scanner_.list("}", [&] {
    const Value key = value();
    scanner_.expect(":");
    entries->set(key, value());
  });
  return Value(entries);
}

Tensor TermParser::tensor(DType dtype) {
  Sizes sizes;
  scanner_.expect("(");
  scanner_.list(")", [&] { sizes.push_back(static_cast<int64_t>(scanner_.natural())); });
  scanner_.expect("{");
  const Values elements = values("}");
  if (std::ssize(elements) != element_count(sizes)) {
    scanner_.refuse(text("a tensor of shape {} cannot have {} elements", sizes, elements.size()));
  }
  Tensor result = Tensor::empty(dtype, sizes);
  std::byte* const data = result.mutable_data();
  for (size_t i = 0; i < elements.size(); ++i) store(elements[i], dtype, data + i * element_size(dtype));
  return result;
}

}  // namespace rl::ir
