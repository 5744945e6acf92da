#include "interp/unsupported.h"

#include <algorithm>

#include "base/escape.h"
#include "ops/table.h"

namespace rl::interp {
namespace {

constexpr std::string_view kWaysOut =
    "Register your own (docs/plugins.md), or in Python load with fallback=\"torch\".";

struct Missing {
  const ir::Node* first;
  size_t uses = 0;
};

void collect(const Code& code, std::vector<Missing>& missing) {
  for (const Instruction& instruction : code.instructions) {
    for (const Code& block : instruction.blocks) collect(block, missing);
    if (instruction.opcode != Opcode::Unsupported) continue;
    const auto same_kind = [&](const Missing& each) { return each.first->kind == instruction.node->kind; };
    const auto found = std::ranges::find_if(missing, same_kind);
    ++(found == missing.end() ? missing.emplace_back(Missing{instruction.node}) : *found).uses;
  }
}

// A node that reads an unsupported operator's result may be opaque for that reason alone.
bool is_consequence(const Missing& missing) {
  const auto is_unknown = [](const ir::Var* var) { return var->type->is(ir::Type::Kind::Unknown); };
  const Symbol kind = missing.first->kind;
  const bool is_known = kind.str().starts_with("prim::") || !ops::table().overloads(kind).empty();
  return is_known && std::ranges::any_of(missing.first->inputs, is_unknown);
}

std::string name_of(const Missing& missing) {
  const ir::Node& node = *missing.first;
  if (ops::table().overloads(node.kind).empty()) return to_string(node.kind);
  return text("{}({})", node.kind,
              join(node.inputs, ", ", [](const ir::Var* var) { return to_string(*var->type); }));
}

std::string use_of(const Missing& missing) {
  const ir::Origin& origin = missing.first->origin;
  const std::string scope = origin.scope().empty() ? "" : " in " + origin.scope();
  const std::string others = missing.uses > 1 ? text(", and {} more", missing.uses - 1) : "";
  return escape(
      text("  {}{} at {}{}", missing.first->kind, scope, origin.range.authored().location(), others));
}

// With the lines before and after them, these make six.
std::string uses_of(std::span<const Missing> missing) {
  constexpr size_t kMostLines = 4;
  if (missing.size() <= kMostLines) return join(missing, "\n", use_of);
  return text("{}\n  and {} others, which `relight inspect` lists",
              join(missing.first(kMostLines - 1), "\n", use_of), missing.size() - (kMostLines - 1));
}

}  // namespace

std::string describe_unsupported(const Program& program, const Instruction& reached) {
  std::vector<Missing> missing = {{reached.node}};
  collect(program.body, missing);
  missing.erase(std::remove_if(missing.begin() + 1, missing.end(), is_consequence), missing.end());
  return text("unsupported operator{}: {}\n{}\n{}", missing.size() > 1 ? "s" : "",
              join(missing, ", ", name_of), uses_of(missing), kWaysOut);
}

}  // namespace rl::interp
