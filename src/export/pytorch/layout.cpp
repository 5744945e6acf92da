#include "export/pytorch/layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "base/error.h"

namespace rl::pytorch {
namespace {

using Kind = Expr::Kind;

constexpr size_t kIndent = 4;
constexpr size_t kMostIndents = 99;
constexpr size_t kMostLoops = 20;

enum Level : uint8_t {
  Choice,
  Or,
  And,
  Not,
  Compare,
  BitOr,
  BitXor,
  BitAnd,
  Shift,
  Sum,
  Product,
  Sign,
  Power,
  Atom
};

Level level_of(const Expr& expr) {
  static const std::map<std::string_view, Level> operators = {
      {"or", Or},     {"and", And},    {"|", BitOr},   {"^", BitXor},  {"&", BitAnd},
      {"<<", Shift},  {">>", Shift},   {"+", Sum},     {"-", Sum},     {"*", Product},
      {"/", Product}, {"//", Product}, {"%", Product}, {"@", Product}, {"**", Power}};
  switch (expr.kind) {
    case Kind::Literal: return expr.text.starts_with('-') ? Sign : Atom;
    case Kind::Unary: return expr.text == "not " ? Not : Sign;
    case Kind::Conditional: return Choice;
    case Kind::Binary: return operators.contains(expr.text) ? operators.at(expr.text) : Compare;
    default: return Atom;
  }
}

// The loosest level that a binary operator's operand may have without brackets.
int operand_level(const Expr& expr, bool is_right) {
  const Level level = level_of(expr);
  if (level == Power) return is_right ? Sign : Atom;
  if (level <= And) return expr.parts[is_right]->is(Kind::Binary, expr.text) ? level : Not;
  return is_right || level == Compare ? level + 1 : level;
}

std::string operand(const ExprPtr& expr, int least) {
  return level_of(*expr) < least ? "(" + on_one_line(expr) + ")" : on_one_line(expr);
}

bool is_number(const Expr& expr) { return expr.is(Kind::Literal) && std::isdigit(expr.text.back()); }

// A name, a number or a chain of attributes, perhaps with a sign.
bool is_simple(const Expr& expr) {
  if (expr.is(Kind::Attribute) || (expr.is(Kind::Unary) && expr.text != "not "))
    return is_simple(*expr.parts[0]);
  return expr.parts.empty() && expr.kind <= Kind::Name;
}

std::string slice_text(const Expr& expr) {
  const bool is_spaced = std::ranges::any_of(expr.parts, [](const ExprPtr& bound) {
    return bound && (!is_simple(*bound) || on_one_line(bound).find('.') != std::string::npos);
  });
  std::string out;
  for (size_t i = 0; i < (expr.parts[2] ? 3 : 2); ++i) {
    if (i) out += is_spaced && expr.parts[i - 1] ? " :" : ":";
    if (expr.parts[i]) out += (i && is_spaced ? " " : "") + on_one_line(expr.parts[i]);
  }
  return out;
}

// Before Python 3.12, the values in an f-string could hold neither quotes nor backslashes.
std::string format_text(const Expr& expr) {
  std::string embedded;
  std::string pattern;
  std::vector<std::string> values;
  bool can_embed = true;
  for (size_t i = 0; i < expr.parts.size(); ++i) {
    const std::string part = on_one_line(expr.parts[i]);
    embedded += i % 2 ? "{" + part + "}" : part;
    pattern += i % 2 ? "{}" : part;
    if (i % 2 == 0) continue;
    values.push_back(part);
    can_embed &= part.find_first_of("\"'\\{#") == std::string::npos;
  }
  return can_embed ? text("f\"{}\"", embedded)
                   : text("\"{}\".format({})", pattern, join(values, ", ", std::identity()));
}

// An expression that ends in brackets, whose items can go on lines of their own.
struct Bracketed {
  std::string open;
  Exprs items;
  std::string close;
};

std::optional<Bracketed> bracketed(const Expr& expr) {
  switch (expr.kind) {
    case Kind::List: return Bracketed{"[", expr.parts, "]"};
    case Kind::Tuple: return Bracketed{"(", expr.parts, ")"};
    case Kind::Dict: return Bracketed{"{", expr.parts, "}"};
    case Kind::Call:
    case Kind::Subscript: break;
    default: return std::nullopt;
  }
  Exprs items(expr.parts.begin() + 1, expr.parts.end());
  std::erase_if(items, is_left_out);
  const bool is_call = expr.is(Kind::Call);
  return Bracketed{operand(expr.parts[0], Atom) + (is_call ? "(" : "["), std::move(items),
                   is_call ? ")" : "]"};
}

// What comes before the only part that can be broken, for those kinds that have one.
std::optional<std::string> label_of(const Expr& expr) {
  if (expr.is(Kind::Keyword)) return expr.text + "=";
  if (expr.is(Kind::Pair)) return on_one_line(expr.parts[0]) + ": ";
  if (expr.is(Kind::Unary) && level_of(*expr.parts[0]) == Atom) return expr.text;
  return std::nullopt;
}

std::string parameter_text(const Expr& expr) {
  std::string out = on_one_line(expr.parts[0]);
  if (expr.parts[1]) out += ": " + on_one_line(expr.parts[1]);
  if (expr.parts[2]) out += (expr.parts[1] ? " = " : "=") + on_one_line(expr.parts[2]);
  return out;
}

std::string binary_text(const Expr& expr) {
  const bool hugs = expr.text == "**" && is_simple(*expr.parts[0]) && is_simple(*expr.parts[1]) &&
                    level_of(*expr.parts[0]) == Atom;
  return text(hugs ? "{}{}{}" : "{} {} {}", operand(expr.parts[0], operand_level(expr, false)), expr.text,
              operand(expr.parts[1], operand_level(expr, true)));
}

std::string without_brackets(const ExprPtr& expr) {
  return expr->is(Kind::Tuple) && expr->parts.size() > 1 ? join(expr->parts, ", ", on_one_line)
                                                         : on_one_line(expr);
}

class Writer {
 public:
  void statement(const Stmt& stmt, size_t depth);

  std::string out;

 private:
  static bool fits(size_t depth, const std::string& line) {
    return depth * kIndent + line.size() <= kLineWidth;
  }

  void line(size_t depth, const std::string& contents) {
    out.append(depth * kIndent, ' ');
    out += contents;
    out += '\n';
  }

  void block(const Stmts& body, size_t depth);
  void conditional(const Stmt& stmt, size_t depth, std::string_view word);
  void clause(size_t depth, const std::string& before, const ExprPtr& expr, const std::string& after = "");
  void wrap(size_t depth, const std::string& before, const ExprPtr& expr, const std::string& after);
  void wrap_items(size_t depth, const Expr& expr, const Exprs& items);
  void wrap_operands(size_t depth, const std::string& before, const ExprPtr& expr, const std::string& after);

  size_t loops_ = 0;
};

void Writer::wrap_items(size_t depth, const Expr& expr, const Exprs& items) {
  const bool is_display = !expr.is(Kind::Call) && !expr.is(Kind::Subscript);
  const bool is_sole = items.size() == 1 && !is_display;
  if (is_sole) return wrap(depth, "", items[0], items[0]->is(Kind::Parameter) ? "," : "");
  if (!is_display) {
    const std::string all = join(items, ", ", on_one_line);
    if (fits(depth, all)) return line(depth, all);
  }
  for (const ExprPtr& item : items)
    wrap(depth, "", item, items.size() > 1 || expr.is(Kind::Tuple) ? "," : "");
}

// Starts a line at each of the loosest operators.
void Writer::wrap_operands(size_t depth, const std::string& before, const ExprPtr& expr,
                           const std::string& after) {
  for (const bool is_right : {false, true}) {
    const ExprPtr& side = expr->parts[is_right];
    const std::string start = is_right ? expr->text + " " : before;
    const std::string end = is_right ? after : "";
    if (level_of(*side) < operand_level(*expr, is_right)) {
      const std::string whole = start + operand(side, Atom) + end;
      if (fits(depth, whole)) {
        line(depth, whole);
        continue;
      }
      line(depth, start + "(");
      wrap(depth + 1, "", side, "");
      line(depth, ")" + end);
    } else if (side->is(Kind::Binary) && level_of(*side) == level_of(*expr)) {
      wrap_operands(depth, start, side, end);
    } else {
      wrap(depth, start, side, end);
    }
  }
}

// For a place where a line may be broken: inside brackets, or at an expression that has its own.
void Writer::wrap(size_t depth, const std::string& before, const ExprPtr& expr, const std::string& after) {
  const std::string whole = before + on_one_line(expr) + after;
  if (fits(depth, whole)) return line(depth, whole);
  if (const auto label = label_of(*expr)) return wrap(depth, before + *label, expr->parts.back(), after);
  if (expr->is(Kind::Binary)) return wrap_operands(depth, before, expr, after);
  if (expr->is(Kind::Unary) && level_of(*expr->parts[0]) < Compare) {
    line(depth, before + expr->text + "(");
    wrap(depth + 1, "", expr->parts[0], "");
    return line(depth, ")" + after);
  }
  if (expr->is(Kind::Conditional)) {
    line(depth, before + operand(expr->parts[1], Or));
    line(depth, "if " + operand(expr->parts[0], Or));
    return line(depth, "else " + on_one_line(expr->parts[2]) + after);
  }
  if (expr->is(Kind::Comprehension)) {
    const std::string loop = text("for {} in {}", on_one_line(expr->parts[1]), on_one_line(expr->parts[2]));
    const std::string inside = on_one_line(expr->parts[0]) + " " + loop;
    line(depth, before + "[");
    if (!fits(depth + 1, inside)) wrap(depth + 1, "", expr->parts[0], "");
    line(depth + 1, fits(depth + 1, inside) ? inside : loop);
    return line(depth, "]" + after);
  }
  const std::optional<Bracketed> parts = bracketed(*expr);
  if (!parts || parts->items.empty()) return line(depth, whole);
  line(depth, before + parts->open);
  wrap_items(depth + 1, *expr, parts->items);
  line(depth, parts->close + after);
}

// For a statement's own expression, which gets brackets if it needs them to be broken.
void Writer::clause(size_t depth, const std::string& before, const ExprPtr& expr, const std::string& after) {
  const std::string whole = before + on_one_line(expr) + after;
  if (fits(depth, whole)) return line(depth, whole);
  if (expr->is(Kind::Unary) && level_of(*expr->parts[0]) < Compare) return wrap(depth, before, expr, after);
  const bool is_operation = level_of(*expr) < Atom && !expr->is(Kind::Literal);
  const bool is_single = expr->is(Kind::Binary) && level_of(*expr->parts[0]) > level_of(*expr) &&
                         level_of(*expr->parts[1]) == Atom;
  const ExprPtr& last = is_single ? expr->parts[1] : expr;
  const std::string start =
      is_single ? text("{}{} {} ", before, operand(expr->parts[0], operand_level(*expr, false)), expr->text)
                : before;
  const std::optional<Bracketed> parts = bracketed(*last);
  if (parts && !parts->items.empty() && fits(depth, start + parts->open))
    return wrap(depth, start, last, after);
  if (!is_operation && !fits(depth + 1, on_one_line(expr))) return wrap(depth, before, expr, after);
  line(depth, before + "(");
  wrap(depth + 1, "", expr, "");
  line(depth, ")" + after);
}

void Writer::block(const Stmts& body, size_t depth) {
  if (depth > kMostIndents) fail("the code nests {} deep, and Python allows {}", depth, kMostIndents);
  if (body.empty()) line(depth, "pass");
  for (const Stmt& stmt : body) {
    if (stmt.is(Stmt::Kind::Def) && &stmt != &body.front()) out += '\n';
    statement(stmt, depth);
  }
}

void Writer::conditional(const Stmt& stmt, size_t depth, std::string_view word) {
  clause(depth, text("{} ", word), stmt.value, ":");
  block(stmt.body, depth + 1);
  if (stmt.otherwise.empty()) return;
  if (stmt.otherwise.size() == 1 && stmt.otherwise[0].is(Stmt::Kind::If)) {
    return conditional(stmt.otherwise[0], depth, "elif");
  }
  line(depth, "else:");
  block(stmt.otherwise, depth + 1);
}

void Writer::statement(const Stmt& stmt, size_t depth) {
  switch (stmt.kind) {
    case Stmt::Kind::Assign: return clause(depth, without_brackets(stmt.target) + " = ", stmt.value);
    case Stmt::Kind::Update:
      return clause(depth, text("{} {} ", on_one_line(stmt.target), stmt.text), stmt.value);
    case Stmt::Kind::Evaluate: return clause(depth, "", stmt.value);
    case Stmt::Kind::Delete: return clause(depth, "del ", stmt.value);
    case Stmt::Kind::Raise: return clause(depth, "raise ", stmt.value);
    case Stmt::Kind::Break: return line(depth, "break");
    case Stmt::Kind::Continue: return line(depth, "continue");
    case Stmt::Kind::If: return conditional(stmt, depth, "if");
    case Stmt::Kind::Return: {
      const std::string whole = stmt.value ? "return " + without_brackets(stmt.value) : "return";
      return !stmt.value || fits(depth, whole) ? line(depth, whole) : clause(depth, "return ", stmt.value);
    }
    case Stmt::Kind::For:
      clause(depth, text("for {} in ", without_brackets(stmt.target)), stmt.value, ":");
      break;
    case Stmt::Kind::While: clause(depth, "while ", stmt.value, ":"); break;
    case Stmt::Kind::With: clause(depth, "with ", stmt.value, ":"); break;
    case Stmt::Kind::Class: line(depth, text("class {}:", on_one_line(stmt.value))); break;
    case Stmt::Kind::Def:
      if (!stmt.text.empty()) line(depth, "@" + stmt.text);
      wrap(depth, "def ", stmt.value, stmt.target ? text(" -> {}:", on_one_line(stmt.target)) : ":");
  }
  const size_t nests = stmt.is_loop() || stmt.is(Stmt::Kind::With);
  loops_ += nests;
  if (loops_ > kMostLoops) fail("loops nest {} deep, and Python allows {}", loops_, kMostLoops);
  block(stmt.body, depth + 1);
  loops_ -= nests;
}

}  // namespace

std::string on_one_line(const ExprPtr& expr) {
  const Exprs& parts = expr->parts;
  switch (expr->kind) {
    case Kind::Local: return "unnamed";  // only ever measured
    case Kind::Attribute: return operand(parts[0], is_number(*parts[0]) ? Atom + 1 : Atom) + "." + expr->text;
    case Kind::Keyword:
    case Kind::Pair: return label_of(*expr).value() + on_one_line(parts.back());
    case Kind::Slice: return slice_text(*expr);
    case Kind::Unary: return expr->text + operand(parts[0], expr->text == "not " ? Compare : Atom);
    case Kind::Binary: return binary_text(*expr);
    case Kind::Format: return format_text(*expr);
    case Kind::Parameter: return parameter_text(*expr);
    case Kind::Conditional:
      return text("{} if {} else {}", operand(parts[1], Or), operand(parts[0], Or), on_one_line(parts[2]));
    case Kind::Comprehension:
      return text("[{} for {} in {}]", on_one_line(parts[0]), on_one_line(parts[1]), on_one_line(parts[2]));
    default: break;
  }
  const std::optional<Bracketed> whole = bracketed(*expr);
  if (!whole) return expr->text;
  const bool needs_comma = expr->is(Kind::Tuple) && parts.size() == 1;
  return whole->open + join(whole->items, ", ", on_one_line) + (needs_comma ? "," : "") + whole->close;
}

std::string lay_out(const Stmt& stmt) {
  Writer writer;
  writer.statement(stmt, 0);
  return std::move(writer.out);
}

}  // namespace rl::pytorch
