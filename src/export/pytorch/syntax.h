// The Python syntax tree that the exporter builds, rewrites and prints.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace rl::pytorch {

// What evaluating something does beside giving a value. It decides what may change places.
enum class Effect : uint8_t { None, Reads, Writes };

struct Expr;
using ExprPtr = std::shared_ptr<const Expr>;
using Exprs = std::vector<ExprPtr>;

// Parts are in the order of their evaluation, and may be null where Python lets them be left out.
// Text from a model gets here only through identifier(), in_quotes() or escaped().
struct Expr {
  enum class Kind : uint8_t {
    Literal,
    Global,    // a dotted name from the file's top level
    Local,     // the variable numbered `index`, which has no name yet
    Name,      // a variable that has one
    Instance,  // the construction of the module numbered `index`, whose class has no name yet
    Attribute,
    Call,
    Keyword,
    Subscript,
    Slice,
    Unary,
    Binary,
    Conditional,  // test, if true, if false
    List,
    Tuple,
    Dict,           // of pairs
    Pair,           // key, value
    Format,         // an f-string: literal pieces, without quotes, alternate with values
    Comprehension,  // item, target, iterable
    Parameter,      // name, annotation, default
  };
  enum class Role : uint8_t {
    None,
    View,     // a subscript of a tensor by ints and slices
    Child,    // a subscript of a container of `count` modules, which picks the one at `index`
    Number,   // arithmetic on two Python numbers
    Count,    // a comparison of two ints
    InPlace,  // a call of a method that writes to its tensor
  };

  bool is(Kind other) const { return kind == other; }
  bool is(Kind other, std::string_view spelling) const { return kind == other && text == spelling; }

  Kind kind;
  std::string text;
  Exprs parts;
  Effect effect = Effect::None;  // leaving out the parts'
  Role role = Role::None;
  size_t index = 0;
  size_t count = 0;
  // For a literal that may become a constructor's parameter, a name for that parameter.
  std::string hint;
  // For a keyword argument, the text of the value at which it is left out.
  std::string usual;
};

ExprPtr make(Expr expr);
ExprPtr literal(std::string text);
ExprPtr global(std::string name);
ExprPtr local(size_t variable);
ExprPtr named(std::string name);
ExprPtr attribute(ExprPtr object, std::string name);
ExprPtr call(ExprPtr callee, Exprs arguments = {});
ExprPtr call(std::string function, Exprs arguments = {});
ExprPtr method_call(ExprPtr receiver, std::string name, Exprs arguments = {});
ExprPtr keyword(std::string name, ExprPtr value, std::string usual = {});
ExprPtr subscript(ExprPtr object, Exprs indices);
ExprPtr slice(ExprPtr start = nullptr, ExprPtr stop = nullptr, ExprPtr step = nullptr);
ExprPtr unary(std::string symbol, ExprPtr operand);
ExprPtr binary(ExprPtr left, std::string symbol, ExprPtr right);
ExprPtr list_of(Exprs items);
ExprPtr tuple_of(Exprs items);
ExprPtr dict_of(const Exprs& keys_and_values);
ExprPtr negated(const ExprPtr& test);
ExprPtr with_effect(const ExprPtr& expr, Effect effect);
ExprPtr with_role(const ExprPtr& expr, Expr::Role role);
ExprPtr with_hint(const ExprPtr& expr, std::string hint);

struct Stmt;
using Stmts = std::vector<Stmt>;

struct Stmt {
  enum class Kind : uint8_t {
    Assign,
    Update,  // `text` is the operator, such as "+="
    Evaluate,
    Delete,
    Return,
    Raise,
    Break,
    Continue,
    If,
    For,
    While,
    With,
    Def,    // `value` is a call with parameters, `target` the result's type, `text` any decorator
    Class,  // `value` is a name, or a call with the base
  };

  bool is(Kind other) const { return kind == other; }
  bool is_loop() const { return is(Kind::For) || is(Kind::While); }
  bool assigns_local() const { return is(Kind::Assign) && target->is(Expr::Kind::Local); }

  Kind kind;
  ExprPtr value;
  ExprPtr target;
  Stmts body;
  Stmts otherwise;
  std::string text;
};

Stmt assignment(ExprPtr target, ExprPtr value);
Stmt evaluation(ExprPtr value);

// Whether control never reaches the end.
bool always_leaves(const Stmts& block);
// Whether it is a keyword argument at its default.
bool is_left_out(const ExprPtr& argument);
Effect effect_of(const ExprPtr& expr);

using Visit = FunctionRef<void(const Expr&)>;
// Gives a replacement, or null to look at the parts.
using Replace = FunctionRef<ExprPtr(const ExprPtr&)>;

void visit(const ExprPtr& expr, Visit each);
void visit(const Stmt& stmt, Visit each);
void visit_statements(const Stmts& block, FunctionRef<void(const Stmt&)> each);
ExprPtr replaced(const ExprPtr& expr, Replace replace);
void replace_in(Stmt& stmt, Replace replace);

// The variables that a statement reads and assigns itself, leaving out its blocks.
std::vector<size_t> reads_of(const Stmt& stmt);
std::vector<size_t> writes_of(const Stmt& stmt);

// Equal for equal code.
std::string fingerprint(const Stmt& stmt);
// Equal for code that differs only in its variables' names.
std::string fingerprint_without_names(Stmt stmt);

}  // namespace rl::pytorch
