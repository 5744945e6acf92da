// One pass backwards through a recorded graph.
#pragma once

#include <unordered_map>

#include "autodiff/tape.h"

namespace rl::autodiff {

class Backward {
 public:
  // Whatever it computes is recorded in turn if the driver's grad mode is on.
  Backward(Driver& driver, bool keeps_graph) : driver_(driver), keeps_graph_(keeps_graph) {}

  void add_output(const Edge& edge, const Value& gradient);
  // Computes what leads to these edges.
  void run(std::span<const Edge> inputs);
  // Computes everything, and gives the leaves and the tensors that retain their gradients, with those.
  std::vector<std::pair<Ref<GradientMark>, Value>> run_to_leaves();

  // After run(). None if no output depends on the edge.
  Value gradient_of(const Edge& edge) const;

 private:
  // Of a node or a leaf.
  struct State {
    Values gradients;        // by result
    Values zeros;            // stand-ins for the results that an output depends on
    bool is_wanted = false;  // for itself
    bool leads_to_wanted = false;
  };

  void discover();
  void propagate();
  void visit(Node& node, State& state);
  Values of_written_view(const Node& node, const Value& gradient, Mask wanted);
  void restore(Node& node, Values& arguments, Values& results);
  Value with_edge(const Value& saved, const Edge& edge);
  void add(const Edge& edge, const Value& gradient, const Value& model);
  bool is_needed(const Edge& edge) const;

  Driver& driver_;
  bool keeps_graph_;
  std::vector<Edge> outputs_;
  std::vector<Ref<Node>> nodes_;  // the earliest first
  std::vector<Ref<GradientMark>> leaves_;
  std::unordered_map<const void*, State> states_;
};

}  // namespace rl::autodiff
