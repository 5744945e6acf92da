// The graph that a tape records. Tensors hold nodes, and nodes hold earlier nodes and bare copies of tensors,
// so there are no cycles.
#pragma once

#include "autodiff/rule.h"
#include "ir/origin.h"
#include "ops/gradient_mark.h"

namespace rl::autodiff {

using ops::GradientMark;
struct Node;

// Where a tensor's gradient goes: to a node's result, to a leaf, or nowhere.
struct Edge {
  Ref<Node> node;
  size_t result = 0;
  Ref<GradientMark> leaf;

  explicit operator bool() const { return node || leaf; }
  const void* target() const { return node ? static_cast<const void*>(node.get()) : leaf.get(); }
};

// How a view was taken. The first argument is a stand-in for its parent.
struct ViewStep {
  const ops::Operator* op;
  Values arguments;
};

// One use of an operator.
struct Node : Counted {
  struct Input {
    size_t argument;
    size_t item;  // if that is a list
    Edge edge;
  };

  Node(const ops::Operator& op, const ir::Origin& origin);
  ~Node() override;

  const ops::Operator& op;
  ir::Origin origin;
  uint64_t number;  // later nodes have higher ones
  std::vector<Input> inputs;
  Mask wanted = 0;
  // Copies of the tensors that the rule reads, and stand-ins for the others.
  Values arguments;
  Values results;
  bool is_released = false;
  // For a write to a view, whose inputs are the whole and the source: from the whole to the view.
  std::vector<ViewStep> path;
  // The tensor whose `grad` is to receive the gradient of a result, for as long as that tensor lasts.
  std::vector<struct History*> retainers;
};

struct History : Counted {
  // A view shares its root's memory, so a write to either gives both a new edge.
  struct View {
    ViewStep step;
    Value result;  // a stand-in
    Ref<GradientMark> parent;
    Ref<GradientMark> root;
    ir::Origin origin;
    uint64_t seen_writes;
  };

  ~History() override;
  void set_edge(Edge next);

  Edge edge;
  std::optional<View> view;
  uint64_t writes = 0;              // to a root
  GradientMark* retains = nullptr;  // its own mark, after retain_grad()
};

inline History* history_in(const GradientMark* mark) {
  return mark ? static_cast<History*>(mark->history.get()) : nullptr;
}
History& history_for(GradientMark& mark);

// Whether the tensor was computed from one that requires a gradient.
bool is_derived(const GradientMark* mark);
// Brings a view up to date with the writes to its root.
Edge edge_of(GradientMark* mark);

// An ir::SymbolicTensor for a tensor, or a list of them.
Value stand_in_for(const Value& value);

}  // namespace rl::autodiff
