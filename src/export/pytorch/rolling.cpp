#include <algorithm>
#include <optional>
#include <span>

#include "export/pytorch/layout.h"
#include "export/pytorch/names.h"
#include "export/pytorch/rewrites.h"

namespace rl::pytorch {
namespace {

constexpr size_t kLongestBody = 24;

bool picks_child(const Expr& expr, size_t position, size_t count) {
  return expr.role == Expr::Role::Child && expr.index == position && expr.count == count;
}

// The statements of one trip, with variables in place of that trip's modules.
struct Trip {
  Trip(std::span<const Stmt> statements, size_t position, size_t count, NameSet names) {
    loop.body.assign(statements.begin(), statements.end());
    Exprs targets;
    Exprs containers;
    std::vector<std::string> seen;
    replace_in(loop, [&](const ExprPtr& expr) -> ExprPtr {
      if (!picks_child(*expr, position, count) || !hangs_from_self(*expr)) return nullptr;
      const ExprPtr& container = expr->parts[0];
      const size_t which = std::ranges::find(seen, on_one_line(container)) - seen.begin();
      if (which == seen.size()) {
        seen.push_back(on_one_line(container));
        targets.push_back(named(names.claim(singular(*container))));
        const bool is_keyed = expr->parts[1]->text.starts_with('"');
        containers.push_back(is_keyed ? method_call(container, "values") : container);
      }
      return targets[which];
    });
    if (targets.empty()) return;
    loop.target = targets.size() == 1 ? targets[0] : tuple_of(targets);
    if (targets.size() > 1) containers.push_back(keyword("strict", literal("True")));
    loop.value = targets.size() == 1 ? containers[0] : call("zip", containers);
  }

  // Only then is the container the same on every trip.
  static bool hangs_from_self(const Expr& expr) {
    return expr.parts.empty() ? expr.is(Expr::Kind::Global, "self")
                              : expr.effect == Effect::None && hangs_from_self(*expr.parts[0]);
  }

  static std::string singular(const Expr& container) {
    const std::string& name = container.text;
    const bool is_plural = name.size() > 3 && name.ends_with('s') && !name.ends_with("ss");
    return is_plural ? name.substr(0, name.size() - 1) : "layer";
  }

  Stmt loop{Stmt::Kind::For};
};

bool has_loop_jump(std::span<const Stmt> statements) {
  return std::ranges::any_of(statements, [](const Stmt& stmt) {
    return stmt.is(Stmt::Kind::Break) || stmt.is(Stmt::Kind::Continue) || has_loop_jump(stmt.body) ||
           has_loop_jump(stmt.otherwise);
  });
}

// The size of a container whose first module the statement uses, or zero.
size_t first_child_count(const Stmt& stmt) {
  size_t count = 0;
  visit(stmt, [&](const Expr& expr) {
    if (!count && expr.role == Expr::Role::Child && expr.index == 0) count = expr.count;
  });
  return count;
}

// A loop that does what the first `count` runs of `length` statements do.
std::optional<Stmt> as_loop(std::span<const Stmt> rest, size_t count, size_t length, const NameSet& names) {
  Trip first(rest.first(length), 0, count, names);
  if (!first.loop.value || has_loop_jump(rest.first(length))) return std::nullopt;
  const std::string wanted = fingerprint(first.loop);
  for (size_t i = 1; i < count; ++i) {
    if (fingerprint(Trip(rest.subspan(i * length, length), i, count, names).loop) != wanted)
      return std::nullopt;
  }
  return std::move(first.loop);
}

void roll(Stmts& block, NameSet& names) {
  for (size_t start = 0; start < block.size(); ++start) {
    const std::span<const Stmt> rest = std::span(block).subspan(start);
    size_t count = 0;
    for (size_t length = 1; length <= std::min(kLongestBody, rest.size() / 2); ++length) {
      if (!count) count = first_child_count(rest[length - 1]);
      std::optional<Stmt> loop =
          count > 1 && count * length <= rest.size() ? as_loop(rest, count, length, names) : std::nullopt;
      if (!loop) continue;
      const auto first = block.begin() + static_cast<ptrdiff_t>(start);
      *first = std::move(*loop);
      block.erase(first + 1, first + static_cast<ptrdiff_t>(count * length));
      break;
    }
    NameSet inside = names;
    visit(block[start].target, [&](const Expr& expr) { inside.add(expr.text); });
    roll(block[start].body, inside);
    roll(block[start].otherwise, inside);
  }
}

}  // namespace

void roll_loops(Stmt& definition) {
  NameSet names;
  bool uses_children = false;
  visit(definition, [&](const Expr& expr) {
    if (expr.is(Expr::Kind::Name) || expr.is(Expr::Kind::Global)) names.add(expr.text);
    uses_children |= expr.role == Expr::Role::Child;
  });
  if (uses_children) roll(definition.body, names);
}

}  // namespace rl::pytorch
