#include "frontend/script/cleanup.h"

#include "ir/prim.h"

namespace rl::script {
namespace {

namespace prim = ir::prim;
using ir::Block;
using ir::Node;
using ir::Var;
using ir::Vars;

bool is_droppable(const Node& node) {
  const Symbol kind = node.kind;
  return kind == prim::Constant || kind == prim::ListConstruct || kind == prim::TupleConstruct ||
         kind == prim::DictConstruct || kind == prim::UncheckedCast || kind == prim::Uninitialized;
}

// A loop's inputs start with its trip count and condition, and its block's with one of them.
constexpr size_t kLoopControls = 2;
constexpr size_t kBlockControls = 1;

class Liveness {
 public:
  explicit Liveness(const ir::Graph& graph) : live_(graph.var_count()), slots_(graph.var_count()) {
    need(graph.body().outputs);
    ir::for_each_node(graph.body(), [&](const Node& node) { visit(node); });
    while (!work_.empty()) {
      const Var* var = work_.back();
      work_.pop_back();
      follow(*var);
    }
  }

  void sweep(Block& block) const {
    std::erase_if(block.nodes,
                  [&](const Node* node) { return is_droppable(*node) && !live(node->outputs[0]); });
    for (Node* node : block.nodes) {
      if (!node->blocks.empty()) drop_outputs(*node);
      for (Block* inner : node->blocks) sweep(*inner);
    }
  }

 private:
  // Which output of a branch, or which carried value of a loop, a var is.
  struct Slot {
    const Node* owner = nullptr;
    size_t index = 0;
  };

  bool live(const Var* var) const { return live_[var->id]; }

  void need(const Vars& vars) {
    for (const Var* var : vars) need(var);
  }

  void need(const Var* var) {
    if (!live(var)) work_.push_back(var);
    live_[var->id] = true;
  }

  void visit(const Node& node) {
    if (node.blocks.empty()) return is_droppable(node) ? void() : need(node.inputs);
    need(node.inputs[0]);
    for (size_t i = 0; i < node.outputs.size(); ++i) slots_[node.outputs[i]->id] = {&node, i};
    if (node.kind != prim::Loop) return;
    const Block& body = *node.blocks[0];
    need({node.inputs[1], body.outputs[0]});
    for (size_t i = 0; i < node.outputs.size(); ++i) slots_[body.inputs[kBlockControls + i]->id] = {&node, i};
  }

  void follow(const Var& var) {
    const auto [owner, index] = slots_[var.id];
    if (!owner) {
      if (var.node) need(var.node->inputs);
    } else if (owner->kind == prim::If) {
      for (const Block* branch : owner->blocks) need(branch->outputs[index]);
    } else {
      need({owner->outputs[index], owner->inputs[kLoopControls + index],
            owner->blocks[0]->outputs[kBlockControls + index]});
    }
  }

  void drop_outputs(Node& node) const {
    const Vars outputs = node.outputs;
    const auto drop = [&](Vars& vars, size_t first) {
      size_t kept = first;
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (live(outputs[i])) vars[kept++] = vars[first + i];
      }
      vars.resize(kept);
    };
    drop(node.outputs, 0);
    const bool is_loop = node.kind == prim::Loop;
    for (Block* inner : node.blocks) drop(inner->outputs, is_loop ? kBlockControls : 0);
    if (!is_loop) return;
    drop(node.inputs, kLoopControls);
    drop(node.blocks[0]->inputs, kBlockControls);
  }

  std::vector<bool> live_;
  std::vector<Slot> slots_;
  std::vector<const Var*> work_;
};

}  // namespace

void drop_unused(ir::Graph& graph) { Liveness(graph).sweep(graph.body()); }

}  // namespace rl::script
