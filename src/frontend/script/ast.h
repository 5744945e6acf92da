// Syntax trees. Their names are views of the source's text, which must outlive them.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/value.h"

namespace rl::script {

// Offsets into a source's text.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Expr {
  enum class Kind : uint8_t {
    Name,               // name
    Literal,            // value
    Ellipsis,           //
    Attribute,          // parts[0].name
    Call,               // parts[0](parts[1], ...)
    Keyword,            // name=parts[0], in a call
    Starred,            // *parts[0]
    Subscript,          // parts[0][parts[1]]
    Slice,              // start, stop and step, each None if it was left out
    Tuple,              // items
    List,               // items
    Dict,               // key, value, key, value...
    Unary,              // name parts[0]
    Binary,             // parts[0] name parts[1], comparisons included
    Chain,              // a < b <= c: the first operand, then a Unary for each further one
    Not,                // not parts[0]
    And,                // parts[0] and parts[1]
    Or,                 // parts[0] or parts[1]
    Conditional,        // parts[0] if parts[1] else parts[2]
    ListComprehension,  // item, clauses...
    DictComprehension,  // key, value, clauses...
    ForClause,          // for parts[0] in parts[1]; any other clause is a condition
  };

  bool is(Kind other) const { return kind == other; }
  bool is_none() const { return kind == Kind::Literal && value.is_none(); }

  Kind kind = Kind::Literal;
  bool parenthesized = false;
  uint16_t height = 0;  // of the tree
  Span span;
  std::string_view name;
  Value value;
  std::vector<Expr> parts;
};

struct Def;
struct Stmt;
using Stmts = std::vector<Stmt>;

struct Stmt {
  enum class Kind : uint8_t {
    Evaluate,  // parts[0]
    Assign,    // parts[0] = ... = parts.back()
    Declare,   // parts[0]: parts[1], or parts[0]: parts[1] = parts[2]
    Update,    // parts[0] name= parts[1]
    Return,    // parts[0]
    Raise,     // parts[0], if there is one
    Assert,    // parts[0], and parts[1] if there is a message
    Delete,    // parts...
    Break,     //
    Continue,  //
    If,        // parts[0], body, otherwise
    While,     // parts[0], body
    For,       // parts[0] in parts[1], body
    With,      // parts[0], as parts[1] if there is one, body
    Def,       // def
    Class,     // name(parts...), body
  };

  bool is(Kind other) const { return kind == other; }

  Kind kind = Kind::Evaluate;
  int depth = 0;  // how many blocks enclose it
  Span span;      // of its first line
  std::string_view name;
  std::vector<Expr> parts;
  Stmts body;
  Stmts otherwise;
  std::shared_ptr<const script::Def> def;
};

struct Def {
  struct Parameter {
    std::string_view name;
    Span span;
    std::optional<Expr> annotation;
    std::optional<Expr> default_value;
    bool keyword_only = false;
  };

  std::string_view name;
  Span span;
  std::vector<Expr> decorators;
  std::vector<Parameter> parameters;
  std::optional<Expr> result;
  Stmts body;
  // In place of the body, where an archive's function has not been parsed yet.
  std::optional<Span> unparsed_body;
  uint32_t end = 0;  // of the body
};

}  // namespace rl::script
