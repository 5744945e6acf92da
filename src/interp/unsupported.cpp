#include "interp/unsupported.h"

#include <algorithm>

#include "base/escape.h"
#include "ir/author.h"
#include "ops/table.h"

namespace rl::interp {
namespace {

constexpr std::string_view kWaysOut =
    "Register your own (docs/plugins.md), or in Python load with fallback=\"torch\".";

struct Missing {
  const ir::Node* first;
  size_t uses = 0;
};

// A node that reads an unsupported operator's result may be opaque for that reason alone.
bool is_consequence(const ir::Node& node) {
  const auto is_unknown = [](const ir::Var* var) { return var->type->is(ir::Type::Kind::Unknown); };
  const bool is_known = node.kind.str().starts_with("prim::") || !ops::table().overloads(node.kind).empty();
  return is_known && std::ranges::any_of(node.inputs, is_unknown);
}

void collect(const Code& code, std::vector<const ir::Node*>& nodes) {
  for (const Instruction& instruction : code.instructions) {
    for (const Code& block : instruction.blocks) collect(block, nodes);
    if (instruction.opcode == Opcode::Unsupported && !is_consequence(*instruction.node))
      nodes.push_back(instruction.node);
  }
}

std::string use_of(const Missing& missing) {
  const ir::Origin& origin = missing.first->origin;
  const std::string scope = origin.scope().empty() ? "" : " in " + origin.scope();
  const std::string others = missing.uses > 1 ? text(", and {} more", missing.uses - 1) : "";
  return escape(text("  {}{} at {}{}", missing.first->kind, scope, authors_range(origin).location(), others));
}

// With the lines before and after them, these make six.
std::string uses_of(std::span<const Missing> missing) {
  constexpr size_t kMostLines = 4;
  if (missing.size() <= kMostLines) return join(missing, "\n", use_of);
  return text("{}\n  and {} others, which `relight inspect` lists",
              join(missing.first(kMostLines - 1), "\n", use_of), missing.size() - (kMostLines - 1));
}

}  // namespace

std::vector<const ir::Node*> unsupported_nodes(const Program& program) {
  std::vector<const ir::Node*> nodes;
  collect(program.body, nodes);
  return nodes;
}

std::string unsupported_name(const ir::Node& node) {
  if (ops::table().overloads(node.kind).empty()) return to_string(node.kind);
  return text("{}({})", node.kind,
              join(node.inputs, ", ", [](const ir::Var* var) { return to_string(*var->type); }));
}

std::string describe_unsupported(const Program& program, const Instruction& reached) {
  std::vector<Missing> missing = {{reached.node}};
  for (const ir::Node* node : unsupported_nodes(program)) {
    const auto found =
        std::ranges::find(missing, node->kind, [](const Missing& each) { return each.first->kind; });
    ++(found == missing.end() ? missing.emplace_back(Missing{node}) : *found).uses;
  }
  const auto name_of = [](const Missing& each) { return escape(unsupported_name(*each.first)); };
  return text("unsupported operator{}: {}\n{}\n{}", missing.size() > 1 ? "s" : "",
              join(missing, ", ", name_of), uses_of(missing), kWaysOut);
}

}  // namespace rl::interp
