// Adds values and nodes to a graph, and turns stand-ins into operands and back.
#pragma once

#include <map>
#include <tuple>

#include "export/build.h"
#include "export/build/heap.h"

namespace rl::layers {

// A block while it is being made.
struct Draft {
  Block block;
  size_t number;
};

class Emitter {
 public:
  Emitter(Prover& prover, Heap& heap, const Target& target);

  Graph& graph() { return graph_; }
  size_t value_count() const { return graph_.values.size(); }

  // Nodes go to the draft that was entered last. Its values can be used until it is left.
  Draft new_draft();
  void enter(Draft& draft);
  void leave();
  // Moves a draft's nodes to the end of the present one.
  void splice(Draft& draft);

  ValueId add_value(Sketch sketch);
  // The same tensor gives the same value, whose name and role are those given first.
  ValueId add_weight(const Tensor& tensor, const std::string& name = {},
                     ValueInfo::Role role = ValueInfo::Role::Constant);
  const Sketch& sketch(ValueId value) const { return sketches_[value]; }
  // Makes a symbol stand for a tensor's size.
  void define(Dim symbol, ValueId value, int64_t axis);

  // Each of these stamps `origin` on the node.
  void add_node(Node node);
  std::vector<ValueId> emit(Node::Kind kind, Operands arguments, const std::vector<Sketch>& results);
  ValueId emit(const ops::Operator& op, const Values& arguments, const Sketch& result);
  // Computes it now if its arguments are constant.
  std::vector<ValueId> emit(const ops::Operator& op, const Values& arguments,
                            const std::vector<Sketch>& results);
  // Adds a composite as one node, if the target keeps it.
  std::optional<std::vector<ValueId>> offer(const ops::Operator& op, const Values& arguments,
                                            const std::vector<Sketch>& results);
  // For a pure operator that gives one number. It is emitted once for the same arguments.
  Value emit_number(const ops::Operator& op, const Values& arguments, DType dtype, bool from_data);
  // Of that type, for a path on which nothing reads it.
  Operand filler(const Sketch& sketch);

  Value stand_in(ValueId value, Packing packing = Packing::Unknown);
  Operand operand(const Value& value);
  Operands operands(const Values& values);
  ValueId read(TensorStandIn& tensor);
  // The value with its tensors' elements, if all of it is known.
  std::optional<Value> known(const Value& value);
  // The value with stand-ins for its tensors, which become weights.
  Value adopt(const Value& value);
  bool is_from_data(const Value& value) const;

  // Gives the symbols their places in the graph, under provisional names.
  void list_symbols();

  ir::Origin origin;

 private:
  using WeightKey = std::tuple<const Storage*, DType, int64_t, std::string>;

  bool is_visible(ValueId value) const { return is_open_[drafts_of_values_[value]]; }
  std::optional<std::vector<ValueId>> fold(const ops::Operator& op, const Values& arguments,
                                           const std::vector<Sketch>& results);
  Node node_for(const ops::Operator& op, Operands arguments, const std::vector<Sketch>& results);
  ValueId shared_number(const ops::Operator& op, Operands arguments, const Sketch& sketch);
  Operand int_operand(Dim dim);
  Operand atom_operand(uint32_t number);
  Operand arithmetic(std::string_view name, Operand left, Operand right);

  Prover& prover_;
  Heap& heap_;
  const Target& target_;
  Graph graph_;
  std::vector<Sketch> sketches_;          // by value
  std::vector<size_t> drafts_of_values_;  // by value
  std::vector<bool> is_open_;             // by draft
  std::vector<Draft*> drafts_;
  std::map<WeightKey, ValueId> weights_;
  // By symbol: a tensor and an axis, or an int and -1.
  std::map<size_t, std::pair<ValueId, int64_t>> definitions_;
  std::map<std::pair<const ops::Operator*, std::string>, ValueId> numbers_;
  std::map<ValueId, Value> number_stand_ins_;
};

// A tensor's sizes, once it is a value.
ir::Shape shape_of(const Sketch& sketch);
Sketch sketch_of(const TensorStandIn& tensor);

}  // namespace rl::layers
