#include "ir/verifier.h"

#include "base/error.h"
#include "ir/contracts.h"

namespace rl::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : defined_(graph.var_count()), visible_(graph.var_count()) {}

  void check_block(const Block& block) {
    for (const Var* input : block.inputs) define(input, nullptr);
    for (const Node* node : block.nodes) check_node(*node);
    check_uses(block.outputs, "block output");
    hide(block.inputs);
    for (const Node* node : block.nodes) hide(node->outputs);
  }

 private:
  void check_node(const Node& node) {
    try {
      if (!node.origin.range.source && !node.origin.frame) fail("the node has no origin");
      check_uses(node.inputs, "input");
      for (const Block* block : node.blocks) check_block(*block);
      for (const Var* output : node.outputs) define(output, &node);
      check_contract(node);
    } catch (Error& error) {
      error.locate(text("invalid {}", node.kind), node.origin.place());
      throw;
    }
  }

  static std::string name_of(const Var* var) { return var->name.empty() ? "" : text(" (%{})", var->name); }

  void define(const Var* var, const Node* maker) {
    if (!var || var->id >= defined_.size()) fail("a var belongs to another graph");
    if (defined_[var->id]) fail("a var{} is defined twice", name_of(var));
    if (!var->type) fail("a var{} has no type", name_of(var));
    if (var->node != maker) fail("a var{} does not point to the node that makes it", name_of(var));
    defined_[var->id] = true;
    visible_[var->id] = var;
  }

  void check_uses(const Vars& vars, std::string_view what) const {
    for (size_t i = 0; i < vars.size(); ++i) {
      if (!vars[i]) fail("{} {} is null", what, i);
      if (vars[i]->id >= visible_.size() || visible_[vars[i]->id] != vars[i]) {
        fail("{} {}{} is not defined earlier in this block or in one around it", what, i, name_of(vars[i]));
      }
    }
  }

  void hide(const Vars& vars) {
    for (const Var* var : vars) visible_[var->id] = nullptr;
  }

  std::vector<bool> defined_;
  std::vector<const Var*> visible_;
};

}  // namespace

void verify(const Graph& graph) {
  try {
    Verifier(graph).check_block(graph.body());
  } catch (Error& error) {
    error.locate("invalid graph", "");
    throw;
  }
}

}  // namespace rl::ir
