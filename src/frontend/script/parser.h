// Source text to syntax trees. Errors come with their place.
#pragma once

#include <initializer_list>
#include <memory>

#include "frontend/script/lexer.h"
#include "ir/origin.h"

namespace rl::script {

using SourcePtr = std::shared_ptr<const ir::Source>;

Span whole(const ir::Source& source);
Stmts parse_statements(const SourcePtr& source, Span span, Bodies bodies = Bodies::Read);
Expr parse_expression(const SourcePtr& source);

// Recursive descent: parse_expressions.cpp and parse_statements.cpp.
class Parser {
 public:
  // `position` follows the progress, so that it gives the place of an error.
  Parser(std::string_view text, Span span, Bodies bodies, Span& position);

  Stmts file();
  Expr lone_expression();

 private:
  using Rule = Expr (Parser::*)();

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  bool at(std::string_view text) const { return peek().text == text; }
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  template <class What>
  bool accept(What what) {
    return at(what) && (next(), true);
  }
  void expect(std::string_view text);
  std::string_view expect_name();
  [[noreturn]] void unexpected(std::string_view expected);
  Span span_from(uint32_t begin) const { return {begin, last_end_}; }

  template <class... Parts>
  Expr make(Expr::Kind kind, uint32_t begin, std::string_view name, Parts&&... parts) {
    std::vector<Expr> all;
    all.reserve(sizeof...(parts));
    (all.push_back(std::forward<Parts>(parts)), ...);
    return make_of(kind, begin, std::move(all), name);
  }
  Expr make_of(Expr::Kind kind, uint32_t begin, std::vector<Expr> parts, std::string_view name = {});
  Expr literal(Value value, uint32_t begin);

  bool at_expression() const;
  // One item, or a tuple if there is a comma.
  Expr items(Rule item);
  // Items up to and including the closing bracket.
  void read_until(std::string_view close, Rule item, std::vector<Expr>& parts);
  Expr expressions() { return items(&Parser::starred); }
  Expr starred();
  Expr target();
  Expr expression();
  Expr disjunction();
  Expr conjunction();
  Expr negation();
  std::string_view comparison_operator();
  Expr comparison();
  Expr binary(int lowest_precedence);
  Expr unary();
  Expr postfix();
  Expr argument();
  Expr index();
  Expr atom();
  Expr name();
  Expr strings();
  void read_formatted(const StringToken& token, std::string& pattern, std::vector<Expr>& fields);
  Expr parenthesized();
  Expr list();
  Expr dict();
  void read_clauses(std::vector<Expr>& parts);

  Stmt start(Stmt::Kind kind) const;
  void read_statement(Stmts& out);
  void read_simple_line(Stmts& out);
  std::optional<Stmt> simple_statement();
  std::optional<Stmt> keyword_statement();
  std::optional<Stmt> assignment();
  void read_block(Stmt& owner);
  Stmts block();
  void expect_line_end();
  Stmt if_statement();
  Stmt loop();
  Stmt with_items();
  Stmt definition();
  Stmt class_definition();
  void read_parameters(Def& def);
  void read_type_comments(Def& def, Span within);
  void read_signature_comment(Def& def);

  std::string_view text_;
  Span& position_;
  Tokens input_;
  size_t index_ = 0;
  uint32_t last_end_ = 0;
  int depth_ = 0;
};

}  // namespace rl::script
