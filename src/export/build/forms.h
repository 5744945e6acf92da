// Where paths meet (after a branch, at the top of a loop, from one call to the next), what the values on
// all of them have in common stays known, and the rest passes through the graph.
#pragma once

#include "export/build/emitter.h"

namespace rl::layers {

// What a value is on each of several paths.
struct Form {
  enum class Kind : uint8_t { Other, Leaf, List, Tuple, Dict, Object, MaybeNone, Inexpressible };

  Kind kind = Kind::Other;
  // The very value, if all paths have it and it was there before they parted.
  std::optional<Value> same;
  std::vector<Form> parts;
  Values keys;
  const Class* type = nullptr;
  // A leaf is a tensor, a number, or a list of those whose length varies.
  Sketch sketch;
  Packing packing = Packing::Unknown;
  bool may_be_blank = false;
  std::optional<Refusal> refusal;
  // The memories or containers that it may be.
  Values sources;
};

// Gives a leaf its value. The name is that of the leaf within the whole: "", ".0", ".0@set".
using LeafMaker = FunctionRef<ValueId(const Sketch& sketch, const std::string& name)>;

// For one place where paths meet. It is made before they part.
class Junction {
 public:
  Junction(Prover& prover, Heap& heap, Emitter& emitter);

  const Heap::Mark& start() const { return start_; }
  // What a value that the paths disagree on is refused with, once `cause` is filled in.
  Refusal blame;
  // Whether tensors' elements choose the path.
  bool from_data = false;

  Form describe(const Value& value) const;
  Form describe(const Cell& cell) const;
  // Widens `form` to cover `other`. Returns whether it had to.
  bool absorb(Form& form, const Form& other) const;

  // Appends one operand for each leaf that varies.
  void flatten(const Form& form, const Value& value, Operands& operands) const;
  void flatten(const Form& form, const Cell& cell, Operands& operands) const;
  Value rebuild(const Form& form, LeafMaker make, const std::string& name = {}) const;
  void rebuild(const Form& form, const Cell& cell, LeafMaker make) const;

  // The sketch of a list of these items. Throws a Refusal if they are not alike.
  Sketch list_sketch(const Value& list) const;

 private:
  bool is_old(const Value& value) const;
  Form describe(const Value& value, int depth) const;
  Form describe_tensor(const TensorStandIn& tensor) const;
  Form describe_container(const Value& value, int depth) const;
  Form inexpressible(std::string_view what) const;
  Sketch aged(Sketch sketch) const;
  std::optional<Form> as_runtime_list(const Form& form) const;
  Form joined(Form a, Form b) const;
  Form joined_with_none(Form a, Form b) const;
  Form joined_lists(Form a, Form b) const;
  Form joined_leaves(Form a, Form b) const;
  Operand flatten_leaf(const Form& form, const Value& value) const;
  void fill(const Form& form, Operands& operands) const;
  Value rebuild_container(const Form& form, LeafMaker make, const std::string& name) const;

  Prover& prover_;
  Heap& heap_;
  Emitter& emitter_;
  Heap::Mark start_;
  size_t first_symbol_;
  size_t first_value_;
};

}  // namespace rl::layers
