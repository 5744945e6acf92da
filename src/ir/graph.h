// Typed SSA graphs with nested blocks.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "base/symbol.h"
#include "base/value.h"
#include "ir/origin.h"
#include "ir/type.h"

namespace rl::ir {

struct Block;
struct Node;
struct Schema;

// A value of the program, assigned once.
struct Var {
  uint32_t id;  // dense within its graph, for side tables
  TypePtr type;
  Node* node;        // null for a block's input
  std::string name;  // from the source, if any; not unique
};
using Vars = std::vector<Var*>;

struct Attribute {
  Symbol name;
  std::variant<Value, TypePtr> contents;
};

struct Node {
  Symbol kind;
  Vars inputs;  // for an operator, one for each parameter of its schema, defaults included
  Vars outputs;
  std::vector<Block*> blocks;
  std::vector<Attribute> attributes;
  Origin origin;
  std::vector<Origin> fused_origins;  // of the other nodes that this one replaced
  const Schema* schema = nullptr;     // the operator's overload, where the builder knew it
  std::vector<const Node*> parts;     // of a fused node: the unfused ones whose work it does

  Var* output() const;  // the only one
  const Attribute* find(Symbol name) const;
  // These throw if the attribute is absent or of the other sort.
  const Value& value(Symbol name) const;
  const TypePtr& type(Symbol name) const;
};

struct Block {
  Vars inputs;
  std::vector<Node*> nodes;
  Vars outputs;
};

// Owns its blocks, nodes and vars. To remove a node, leave it out of its block.
class Graph {
 public:
  Graph() : body_(new_block()) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Block& body() { return *body_; }
  const Block& body() const { return *body_; }
  size_t var_count() const { return vars_.size(); }

  Block* new_block() { return &blocks_.emplace_back(); }
  Var* add_input(Block& block, TypePtr type, std::string name = {});
  Var* add_output(Node& node, TypePtr type);

  // Owns the symbols in a specialised graph's types and constants.
  std::shared_ptr<ShapeContext> shapes;

 private:
  friend class Builder;

  std::deque<Var> vars_;
  std::deque<Node> nodes_;
  std::deque<Block> blocks_;
  Block* body_;
};

// The only way to make a node. It appends to `block` and stamps `origin`, so that none lacks one.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph(graph), block(&graph.body()) {}

  Node* add(Symbol kind, Vars inputs, const Types& output_types = {});
  // The type is the value's own unless one is given.
  Var* constant(Value value, TypePtr type = nullptr);

  Graph& graph;
  Block* block;
  Origin origin;
};

// Visits each node before the nodes of its blocks.
void for_each_node(const Block& block, FunctionRef<void(Node&)> visit);
// Null unless a prim::Constant makes the var.
const Value* constant_of(const Var* var);

}  // namespace rl::ir
