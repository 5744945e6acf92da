// How flat lists of values nest into arguments and results: PyTorch's pytrees.
#pragma once

#include <span>
#include <vector>

#include "frontend/pt2/emitter.h"
#include "frontend/pt2/json.h"
#include "ir/unit.h"

namespace rl::pt2 {

struct Tree {
  enum class Form : uint8_t { Leaf, Tuple, List, Dict };

  // A dict's child by its key, a named tuple's by its field or position. Null if there is none.
  const Tree* child(const Value& key) const;
  size_t leaf_count() const;

  Form form = Form::Leaf;
  std::vector<Tree> children;
  Values keys;             // of a dict, or the fields of a named tuple
  std::string class_name;  // of a named tuple
  size_t index = 0;        // of a leaf, in the flat list
};

// A node of a class that only Python knows becomes a dict if it names its children, and otherwise a tuple.
Tree read_tree(const Json& spec, const Json& graph_module);

// The type of an argument. A list is taken as a tuple, since its length is fixed.
ir::TypePtr argument_type(const Tree& tree, const ir::Types& leaves);

struct Leaf {
  std::string name;  // "batch['ids'][0]"
  Var* var = nullptr;
};

// Checks an argument's structure, and fills in its leaves.
void flatten(Emitter& emitter, const Tree& tree, const Leaf& argument, const ir::Types& types,
             std::vector<Leaf>& leaves);

// Adds the classes of named tuples to the unit.
Var* unflatten(Emitter& emitter, ir::Unit& unit, const Tree& tree, const Vars& leaves);

}  // namespace rl::pt2
