#include <algorithm>

#include "frontend/script/nesting.h"
#include "frontend/script/parser.h"

namespace rl::script {
namespace {

using Kind = Expr::Kind;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

bool is_reserved(std::string_view name) {
  return is_one_of(name, {"and", "as",   "assert", "break", "class",  "continue", "def",
                          "del", "elif", "else",   "for",   "if",     "import",   "in",
                          "is",  "or",   "pass",   "raise", "return", "while",    "with"});
}

// Zero for a token that is no arithmetic operator.
int precedence(const Token& token) {
  if (token.kind != Token::Kind::Punctuation || token.text.ends_with('=')) return 0;
  const bool single = token.text.size() == 1;
  switch (token.text[0]) {
    case '|': return 1;
    case '^': return 2;
    case '&': return 3;
    case '<':
    case '>': return single ? 0 : 4;
    case '+':
    case '-': return single ? 5 : 0;
    case '*': return single ? 6 : 0;
    case '/':
    case '%':
    case '@': return 6;
    default: return 0;
  }
}

}  // namespace

Expr Parser::make_of(Kind kind, uint32_t begin, std::vector<Expr> parts, std::string_view name) {
  int height = 0;
  for (const Expr& part : parts) height = std::max(height, part.height + 1);
  if (height > Nesting::kLimit) fail("this expression is nested more than {} levels deep", Nesting::kLimit);
  return {.kind = kind,
          .height = static_cast<uint16_t>(height),
          .span = span_from(begin),
          .name = name,
          .parts = std::move(parts)};
}

Expr Parser::literal(Value value, uint32_t begin) {
  return {.kind = Kind::Literal, .span = {begin, std::max(begin, last_end_)}, .value = std::move(value)};
}

Expr Parser::lone_expression() {
  Expr result = expression();
  expect_line_end();
  if (!at(Token::Kind::End)) unexpected("the end");
  return result;
}

bool Parser::at_expression() const {
  switch (peek().kind) {
    case Token::Kind::Name: return !is_reserved(peek().text);
    case Token::Kind::Number:
    case Token::Kind::String: return true;
    default: return is_one_of(peek().text, {"(", "[", "{", "-", "+", "~", "*", "..."});
  }
}

Expr Parser::items(Rule item) {
  const uint32_t begin = peek().span.begin;
  Expr first = (this->*item)();
  if (!at(",")) return first;
  std::vector<Expr> parts;
  parts.push_back(std::move(first));
  while (accept(",") && (at_expression() || (item == &Parser::index && at(":")))) {
    parts.push_back((this->*item)());
  }
  return make_of(Kind::Tuple, begin, std::move(parts));
}

void Parser::read_until(std::string_view close, Rule item, std::vector<Expr>& parts) {
  while (!at(close)) {
    parts.push_back((this->*item)());
    if (!accept(",")) break;
  }
  expect(close);
}

Expr Parser::starred() {
  const uint32_t begin = peek().span.begin;
  return accept("*") ? make(Kind::Starred, begin, {}, binary(1)) : expression();
}

// Stops before the `in` of a loop.
Expr Parser::target() { return at("*") ? starred() : binary(1); }

Expr Parser::expression() {
  const Nesting nesting;
  const uint32_t begin = peek().span.begin;
  Expr first = disjunction();
  if (!accept("if")) return first;
  Expr condition = disjunction();
  expect("else");
  return make(Kind::Conditional, begin, {}, std::move(first), std::move(condition), expression());
}

Expr Parser::disjunction() {
  const uint32_t begin = peek().span.begin;
  Expr left = conjunction();
  while (accept("or")) left = make(Kind::Or, begin, {}, std::move(left), conjunction());
  return left;
}

Expr Parser::conjunction() {
  const uint32_t begin = peek().span.begin;
  Expr left = negation();
  while (accept("and")) left = make(Kind::And, begin, {}, std::move(left), negation());
  return left;
}

Expr Parser::negation() {
  const uint32_t begin = peek().span.begin;
  if (!accept("not")) return comparison();
  const Nesting nesting;
  return make(Kind::Not, begin, {}, negation());
}

std::string_view Parser::comparison_operator() {
  if (is_one_of(peek().text, {"<", ">", "==", "!=", "<=", ">=", "in"})) return next().text;
  if (accept("is")) return accept("not") ? "is not" : "is";
  if (!accept("not")) return {};
  expect("in");
  return "not in";
}

Expr Parser::comparison() {
  const uint32_t begin = peek().span.begin;
  Expr first = binary(1);
  std::string_view op = comparison_operator();
  if (op.empty()) return first;
  std::vector<Expr> parts;
  parts.push_back(std::move(first));
  for (; !op.empty(); op = comparison_operator()) parts.push_back(make(Kind::Unary, begin, op, binary(1)));
  if (parts.size() > 2) return make_of(Kind::Chain, begin, std::move(parts));
  return make(Kind::Binary, begin, parts[1].name, std::move(parts[0]), std::move(parts[1].parts[0]));
}

Expr Parser::binary(int lowest_precedence) {
  const uint32_t begin = peek().span.begin;
  Expr left = unary();
  for (int level = precedence(peek()); level >= lowest_precedence; level = precedence(peek())) {
    const Nesting nesting;
    const std::string_view op = next().text;
    left = make(Kind::Binary, begin, op, std::move(left), binary(level + 1));
  }
  return left;
}

Expr Parser::unary() {
  const uint32_t begin = peek().span.begin;
  if (at("-") || at("+") || at("~")) {
    const Nesting nesting;
    const std::string_view op = next().text;
    if (op == "-" && at(Token::Kind::Number) && peek(1).text != "**") {
      return literal(number_value(next().text, true), begin);
    }
    return make(Kind::Unary, begin, op, unary());
  }
  Expr base = postfix();
  if (!accept("**")) return base;
  const Nesting nesting;
  return make(Kind::Binary, begin, "**", std::move(base), unary());
}

// A call's range starts with its receiver's bracket, where an archive's debug record for it starts.
Expr Parser::postfix() {
  const uint32_t begin = peek().span.begin;
  Expr result = atom();
  while (true) {
    if (accept(".")) {
      result = make(Kind::Attribute, begin, expect_name(), std::move(result));
    } else if (accept("(")) {
      std::vector<Expr> parts;
      parts.reserve(4);
      parts.push_back(std::move(result));
      read_until(")", &Parser::argument, parts);
      result = make_of(Kind::Call, begin, std::move(parts));
    } else if (accept("[")) {
      Expr subscript = items(&Parser::index);
      expect("]");
      result = make(Kind::Subscript, begin, {}, std::move(result), std::move(subscript));
    } else {
      return result;
    }
  }
}

Expr Parser::argument() {
  const uint32_t begin = peek().span.begin;
  if (at(Token::Kind::Name) && peek(1).text == "=") {
    const std::string_view keyword = next().text;
    next();
    return make(Kind::Keyword, begin, keyword, expression());
  }
  std::vector<Expr> parts;
  Expr item = starred();
  if (!at("for")) return item;
  parts.push_back(std::move(item));
  read_clauses(parts);
  return make_of(Kind::ListComprehension, begin, std::move(parts));
}

Expr Parser::index() {
  const uint32_t begin = peek().span.begin;
  const auto bound = [&] { return at_expression() ? expression() : literal({}, begin); };
  Expr start = at(":") ? literal({}, begin) : expression();
  if (!accept(":")) return start;
  Expr stop = bound();
  Expr step = accept(":") ? bound() : literal({}, begin);
  return make(Kind::Slice, begin, {}, std::move(start), std::move(stop), std::move(step));
}

Expr Parser::atom() {
  const uint32_t begin = peek().span.begin;
  if (at(Token::Kind::Name)) return name();
  if (at(Token::Kind::Number)) return literal(number_value(next().text, false), begin);
  if (at(Token::Kind::String)) return strings();
  if (at("(")) return parenthesized();
  if (at("[")) return list();
  if (at("{")) return dict();
  if (accept("...")) return make(Kind::Ellipsis, begin, {});
  unexpected("an expression");
}

Expr Parser::name() {
  if (is_reserved(peek().text)) unexpected("an expression");
  const Token& token = next();
  if (token.text == "None") return literal({}, token.span.begin);
  if (token.text == "True" || token.text == "False") return literal(token.text == "True", token.span.begin);
  if (is_one_of(token.text, {"lambda", "yield"})) fail("TorchScript has no '{}'", token.text);
  return {.kind = Kind::Name, .span = token.span, .name = token.text};
}

// Neighbouring strings are one. An f-string is a call of `format`.
Expr Parser::strings() {
  const uint32_t begin = peek().span.begin;
  std::string joined;
  std::vector<Expr> call(1);
  while (at(Token::Kind::String)) {
    const StringToken token(next());
    if (token.formatted) {
      read_formatted(token, joined, call);
      continue;
    }
    const std::string_view contents =
        text_.substr(token.contents.begin, token.contents.end - token.contents.begin);
    joined += token.raw ? std::string(contents) : unescape(contents);
  }
  Expr pattern = literal(std::move(joined), begin);
  if (call.size() == 1) return pattern;
  call[0] = make(Kind::Attribute, begin, "format", std::move(pattern));
  return make_of(Kind::Call, begin, std::move(call));
}

void Parser::read_formatted(const StringToken& token, std::string& pattern, std::vector<Expr>& fields) {
  const std::string_view contents = text_.substr(0, token.contents.end);
  std::string plain;
  for (uint32_t i = token.contents.begin; i < contents.size(); ++i) {
    plain += contents[i];
    if (contents.substr(i).starts_with("{{") || contents.substr(i).starts_with("}}")) {
      ++i;
    } else if (contents[i] == '{') {
      const size_t close = contents.find('}', i);
      if (close == std::string_view::npos) fail("'{{' is never closed in this f-string");
      const Span field{i + 1, static_cast<uint32_t>(close)};
      fields.push_back(Parser(text_, field, Bodies::Read, position_).lone_expression());
      plain += '}';
      i = field.end;
    }
  }
  pattern += token.raw ? plain : unescape(plain);
}

Expr Parser::parenthesized() {
  const uint32_t begin = next().span.begin;
  if (accept(")")) return make(Kind::Tuple, begin, {});
  Expr inner = expressions();
  expect(")");
  if (inner.is(Kind::Tuple)) inner.span = span_from(begin);
  inner.parenthesized = true;
  return inner;
}

Expr Parser::list() {
  const uint32_t begin = next().span.begin;
  std::vector<Expr> parts;
  if (!at("]")) parts.push_back(starred());
  const bool comprehension = at("for");
  read_clauses(parts);
  if (!comprehension && accept(",")) {
    read_until("]", &Parser::starred, parts);
  } else {
    expect("]");
  }
  return make_of(comprehension ? Kind::ListComprehension : Kind::List, begin, std::move(parts));
}

Expr Parser::dict() {
  const uint32_t begin = next().span.begin;
  std::vector<Expr> parts;
  bool comprehension = false;
  while (!at("}")) {
    parts.push_back(expression());
    expect(":");
    parts.push_back(expression());
    comprehension = parts.size() == 2 && at("for");
    if (comprehension) read_clauses(parts);
    if (comprehension || !accept(",")) break;
  }
  expect("}");
  return make_of(comprehension ? Kind::DictComprehension : Kind::Dict, begin, std::move(parts));
}

void Parser::read_clauses(std::vector<Expr>& parts) {
  while (at("for")) {
    const uint32_t begin = next().span.begin;
    Expr targets = items(&Parser::target);
    expect("in");
    parts.push_back(make(Kind::ForClause, begin, {}, std::move(targets), disjunction()));
    while (accept("if")) parts.push_back(disjunction());
  }
}

}  // namespace rl::script
