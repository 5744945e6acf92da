#include <algorithm>
#include <limits>

#include "frontend/script/nesting.h"
#include "frontend/script/parser.h"

namespace rl::script {
namespace {

template <class Result>
Result parse(const SourcePtr& source, Span span, Bodies bodies, Result (Parser::*rule)()) {
  Span position{span.begin, span.begin};
  try {
    return (Parser(source->text, span, bodies, position).*rule)();
  } catch (Error& error) {
    error.locate("", ir::Origin{nullptr, {source, position.begin, position.end}}.place());
    throw;
  }
}

std::string describe(const Token& token) {
  switch (token.kind) {
    case Token::Kind::Newline: return "the end of the line";
    case Token::Kind::Indent: return "an indented line";
    case Token::Kind::Dedent: return "the end of the block";
    case Token::Kind::End: return "the end of the source";
    case Token::Kind::String: return "a string";
    default: return text("'{}'", token.text);
  }
}

}  // namespace

Span whole(const ir::Source& source) {
  if (source.text.size() > std::numeric_limits<int32_t>::max()) fail("{} is longer than 2 GiB", source.name);
  return {0, static_cast<uint32_t>(source.text.size())};
}

Stmts parse_statements(const SourcePtr& source, Span span, Bodies bodies) {
  return parse(source, span, bodies, &Parser::file);
}

Expr parse_expression(const SourcePtr& source) {
  return parse(source, whole(*source), Bodies::Read, &Parser::lone_expression);
}

Parser::Parser(std::string_view text, Span span, Bodies bodies, Span& position)
    : text_(text), position_(position), input_(tokenize(text, span, bodies, position)) {}

const Token& Parser::peek(size_t ahead) const {
  return input_.tokens[std::min(index_ + ahead, input_.tokens.size() - 1)];
}

const Token& Parser::next() {
  const Token& token = peek();
  ++index_;
  position_ = token.span;
  last_end_ = token.span.end;
  return token;
}

void Parser::unexpected(std::string_view expected) {
  position_ = peek().span;
  fail("expected {} but found {}", expected, describe(peek()));
}

void Parser::expect(std::string_view text) {
  if (!accept(text)) unexpected(rl::text("'{}'", text));
}

std::string_view Parser::expect_name() {
  if (!at(Token::Kind::Name)) unexpected("a name");
  return next().text;
}

void Parser::expect_line_end() {
  if (!accept(Token::Kind::Newline)) unexpected("the end of the line");
}

Stmts Parser::file() {
  Stmts statements;
  while (!at(Token::Kind::End)) read_statement(statements);
  return statements;
}

Stmt Parser::start(Stmt::Kind kind) const { return {.kind = kind, .depth = depth_, .span = peek().span}; }

void Parser::read_statement(Stmts& out) {
  const Nesting nesting;
  if (peek(1).text == ":") return read_simple_line(out);  // a field may have a keyword's name
  if (at("if")) return out.push_back(if_statement());
  if (at("while") || at("for")) return out.push_back(loop());
  if (at("with")) return out.push_back(with_items());
  if (at("def") || at("@") || at("class")) return out.push_back(definition());
  read_simple_line(out);
}

void Parser::read_simple_line(Stmts& out) {
  do {
    if (std::optional<Stmt> statement = simple_statement()) {
      statement->span.end = last_end_;
      out.push_back(std::move(*statement));
    }
  } while (accept(";") && !at(Token::Kind::Newline));
  expect_line_end();
}

// Gives nothing for a statement that does nothing.
std::optional<Stmt> Parser::simple_statement() {
  if (peek(1).text == ":" && at(Token::Kind::Name)) {
    if (peek(2).kind == Token::Kind::Newline) fail("TorchScript has no '{}' statement here", next().text);
    return assignment();
  }
  if (at("import") || (at("from") && peek(1).kind == Token::Kind::Name) || at("pass")) {
    if (accept("pass")) return std::nullopt;
    while (!at(Token::Kind::Newline)) next();
    return std::nullopt;
  }
  if (std::optional<Stmt> statement = keyword_statement()) return statement;
  return assignment();
}

std::optional<Stmt> Parser::keyword_statement() {
  Stmt statement = start(Stmt::Kind::Return);
  if (accept("return")) {
    statement.parts.push_back(at_expression() ? expressions() : literal({}, statement.span.begin));
  } else if (accept("raise")) {
    statement.kind = Stmt::Kind::Raise;
    if (at_expression()) statement.parts.push_back(expression());
  } else if (accept("assert")) {
    statement.kind = Stmt::Kind::Assert;
    statement.parts.push_back(expression());
    if (accept(",")) statement.parts.push_back(expression());
  } else if (accept("del")) {
    statement.kind = Stmt::Kind::Delete;
    statement.parts.push_back(expression());
    while (accept(",")) statement.parts.push_back(expression());
  } else if (at("break") || at("continue")) {
    statement.kind = next().text == "break" ? Stmt::Kind::Break : Stmt::Kind::Continue;
  } else {
    return std::nullopt;
  }
  return statement;
}

std::optional<Stmt> Parser::assignment() {
  Stmt statement = start(Stmt::Kind::Evaluate);
  if (at(Token::Kind::Name) && peek(1).text == ":") {
    statement.parts.push_back(make(Expr::Kind::Name, statement.span.begin, next().text));
  } else {
    statement.parts.push_back(expressions());
  }
  if (accept(":")) {
    statement.kind = Stmt::Kind::Declare;
    statement.parts.push_back(expression());
    if (accept("=")) statement.parts.push_back(expressions());
  } else if (at("=")) {
    statement.kind = Stmt::Kind::Assign;
    while (accept("=")) statement.parts.push_back(expressions());
  } else if (at(Token::Kind::Punctuation) && peek().text.ends_with('=')) {
    statement.kind = Stmt::Kind::Update;
    statement.name = next().text;
    statement.name.remove_suffix(1);
    statement.parts.push_back(expressions());
  } else if (statement.parts[0].is(Expr::Kind::Literal) || statement.parts[0].is(Expr::Kind::Ellipsis)) {
    return std::nullopt;
  }
  return statement;
}

void Parser::read_block(Stmt& owner) {
  expect(":");
  owner.span.end = last_end_;
  owner.body = block();
}

Stmts Parser::block() {
  Stmts statements;
  ++depth_;
  if (accept(Token::Kind::Newline)) {
    if (!accept(Token::Kind::Indent)) unexpected("an indented block");
    while (!accept(Token::Kind::Dedent)) read_statement(statements);
  } else {
    read_simple_line(statements);
  }
  --depth_;
  return statements;
}

Stmt Parser::if_statement() {
  Stmt statement = start(Stmt::Kind::If);
  next();
  statement.parts.push_back(expression());
  read_block(statement);
  if (at("elif")) {
    const Nesting nesting;
    statement.otherwise.push_back(if_statement());
  } else if (accept("else")) {
    expect(":");
    statement.otherwise = block();
  }
  return statement;
}

Stmt Parser::loop() {
  Stmt statement = start(at("for") ? Stmt::Kind::For : Stmt::Kind::While);
  next();
  if (statement.is(Stmt::Kind::For)) {
    statement.parts.push_back(items(&Parser::target));
    expect("in");
  }
  statement.parts.push_back(expressions());
  read_block(statement);
  return statement;
}

// `with a, b:` is one `with` inside another.
Stmt Parser::with_items() {
  const Nesting nesting;
  Stmt statement = start(Stmt::Kind::With);
  next();
  statement.parts.push_back(expression());
  if (accept("as")) statement.parts.push_back(target());
  if (at(",")) {
    statement.body.push_back(with_items());
  } else {
    read_block(statement);
  }
  return statement;
}

Stmt Parser::definition() {
  auto def = std::make_shared<Def>();
  while (accept("@")) {
    def->decorators.push_back(expression());
    expect_line_end();
  }
  if (at("class")) return class_definition();
  Stmt statement = start(Stmt::Kind::Def);
  expect("def");
  statement.name = def->name = expect_name();
  read_parameters(*def);
  if (accept("->")) def->result = expression();
  expect(":");
  statement.span = def->span = span_from(statement.span.begin);
  if (peek(1).kind == Token::Kind::Body) {
    expect_line_end();
    def->unparsed_body = next().span;
    def->end = def->unparsed_body->end;
  } else {
    def->body = block();
    def->end = last_end_;
    read_type_comments(*def, {def->span.begin, def->body.empty() ? last_end_ : def->body[0].span.begin});
  }
  statement.def = std::move(def);
  return statement;
}

Stmt Parser::class_definition() {
  Stmt statement = start(Stmt::Kind::Class);
  next();
  statement.name = expect_name();
  if (accept("(")) read_until(")", &Parser::expression, statement.parts);
  read_block(statement);
  return statement;
}

void Parser::read_parameters(Def& def) {
  expect("(");
  bool keyword_only = false;
  while (!at(")")) {
    if (at("**") || (at("*") && peek(1).text != ",")) {
      fail("TorchScript functions cannot take {}args", next().text);
    } else if (accept("*")) {
      keyword_only = true;
    } else {
      Def::Parameter parameter{.span = peek().span, .keyword_only = keyword_only};
      parameter.name = expect_name();
      if (accept(":")) parameter.annotation = expression();
      if (accept("=")) parameter.default_value = expression();
      def.parameters.push_back(std::move(parameter));
    }
    if (!accept(",")) break;
  }
  expect(")");
}

// A comment among the parameters types the one before it. One after them types the whole function.
void Parser::read_type_comments(Def& def, Span within) {
  const std::vector<Span>& comments = input_.type_comments;
  auto comment = std::ranges::lower_bound(comments, within.begin, {}, &Span::begin);
  for (; comment != comments.end() && comment->begin < within.end; ++comment) {
    Parser parser(text_, *comment, Bodies::Read, position_);
    const auto after = std::ranges::partition_point(def.parameters, [&](const Def::Parameter& parameter) {
      return parameter.span.begin < comment->begin;
    });
    if (comment->begin > def.span.end) {
      parser.read_signature_comment(def);
    } else if (after != def.parameters.begin()) {
      std::prev(after)->annotation = parser.lone_expression();
    }
  }
}

void Parser::read_signature_comment(Def& def) {
  std::vector<Expr> types;
  expect("(");
  read_until(")", &Parser::expression, types);
  expect("->");
  def.result = lone_expression();
  if (types.size() == 1 && types[0].is(Expr::Kind::Ellipsis)) return;
  // The receiver's type may be left out.
  const size_t skipped = def.parameters.size() - types.size();
  if (skipped > 1) {
    fail("the type comment has {} types but '{}' has {} parameters", types.size(), def.name,
         def.parameters.size());
  }
  for (size_t i = 0; i < types.size(); ++i) def.parameters[i + skipped].annotation = std::move(types[i]);
}

}  // namespace rl::script
