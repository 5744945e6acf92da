#include "ops/custom.h"

#include <list>
#include <mutex>
#include <unordered_map>

#include "ops/table.h"

namespace rl::ops {
namespace {

struct Registry {
  std::recursive_mutex mutex;
  std::vector<std::unique_ptr<CustomOperator>> operators;
  // Every list that a name has had, the newest last, since a compiler may be reading an older one.
  std::unordered_map<Symbol, std::list<std::vector<const Operator*>>> overloads;
};

Registry& registry() {
  // Never destroyed: a kernel may belong to a library or an interpreter that is gone by then.
  static Registry& instance = *new Registry;
  return instance;
}

}  // namespace

void add_custom(std::unique_ptr<CustomOperator> op) {
  const std::lock_guard lock(registry().mutex);
  const auto known = table().overloads(op->kind);
  if (!known.empty() && custom_overloads(op->kind).empty()) fail("{} is built into Relight", op->kind);
  std::vector<const Operator*> extended(known.begin(), known.end());
  for (const Operator* other : extended) {
    if (other->overload != op->overload) continue;
    fail("{}{}{} is registered already", op->kind, op->overload.empty() ? "" : ".", op->overload);
  }
  const Operator& added = *registry().operators.emplace_back(std::move(op));
  extended.push_back(&added);
  registry().overloads[added.kind].push_back(std::move(extended));
}

std::span<const Operator* const> custom_overloads(Symbol kind) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().overloads.find(kind);
  if (found == registry().overloads.end()) return {};
  return found->second.back();
}

}  // namespace rl::ops
