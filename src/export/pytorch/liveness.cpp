#include <algorithm>

#include "export/pytorch/rewrites.h"

namespace rl::pytorch {
namespace {

using Keep = FunctionRef<bool(Stmt&, const Live&)>;

// What is live where `break` and `continue` lead.
struct Exits {
  Live after;
  Live next_trip;
};

Live live_before(Stmts& block, Live live, const Exits& exits, const Keep* keep);

// One look at the body finds all that is live at the start of a trip, and a second one can then visit it.
Live live_in_loop(Stmt& loop, const Live& after, const Keep* keep) {
  Exits exits{after, live_before(loop.body, {}, {after, {}}, nullptr)};
  for (const size_t variable : writes_of(loop)) exits.next_trip.erase(variable);
  exits.next_trip.insert(after.begin(), after.end());
  if (keep) (*keep)(loop, live_before(loop.body, exits.next_trip, exits, keep));
  return exits.next_trip;
}

// Takes `live` from the end of a statement to the start of its blocks.
void pass_blocks(Stmt& stmt, Live& live, const Exits& exits, const Keep* keep) {
  switch (stmt.kind) {
    case Stmt::Kind::Return:
    case Stmt::Kind::Raise: live.clear(); break;
    case Stmt::Kind::Break: live = exits.after; break;
    case Stmt::Kind::Continue: live = exits.next_trip; break;
    case Stmt::Kind::With: live = live_before(stmt.body, live, exits, keep); break;
    case Stmt::Kind::For:
    case Stmt::Kind::While: live = live_in_loop(stmt, live, keep); break;
    case Stmt::Kind::If: {
      Live either = live_before(stmt.body, live, exits, keep);
      either.merge(live_before(stmt.otherwise, live, exits, keep));
      live = std::move(either);
      break;
    }
    default: break;
  }
}

Live live_before(Stmts& block, Live live, const Exits& exits, const Keep* keep) {
  size_t first_kept = block.size();
  for (size_t i = block.size(); i-- > 0;) {
    Stmt& stmt = block[i];
    pass_blocks(stmt, live, exits, keep);
    if (!stmt.is_loop()) {
      if (keep && !(*keep)(stmt, live)) continue;
      for (const size_t variable : writes_of(stmt)) live.erase(variable);
    }
    for (const size_t variable : reads_of(stmt)) live.insert(variable);
    if (--first_kept != i) block[first_kept] = std::move(stmt);
  }
  block.erase(block.begin(), block.begin() + static_cast<ptrdiff_t>(first_kept));
  return live;
}

// Returns whether the statement is still needed.
bool drop_dead_targets(Stmt& stmt, const Live& live) {
  const std::vector<size_t> written = writes_of(stmt);
  const auto is_live = [&](size_t variable) { return live.contains(variable); };
  const bool is_unread =
      stmt.is(Stmt::Kind::Assign) && !written.empty() && std::ranges::none_of(written, is_live);
  const bool is_idle = stmt.is(Stmt::Kind::If) && stmt.body.empty() && stmt.otherwise.empty();
  if (is_unread || is_idle) stmt = evaluation(stmt.value);
  if (stmt.is(Stmt::Kind::Evaluate)) return effect_of(stmt.value) == Effect::Writes;
  if (written.empty()) return true;
  stmt.target = replaced(stmt.target, [&](const ExprPtr& part) {
    return part->is(Expr::Kind::Local) && !is_live(part->index) ? literal("_") : nullptr;
  });
  return true;
}

}  // namespace

Live walk_backwards(Stmts& body, Keep keep) { return live_before(body, {}, {}, &keep); }

void remove_dead_code(Routine& routine) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    walk_backwards(routine.definition.body, [&](Stmt& stmt, const Live& live) {
      const bool is_needed = drop_dead_targets(stmt, live);
      has_changed |= !is_needed;
      return is_needed;
    });
  }
}

}  // namespace rl::pytorch
