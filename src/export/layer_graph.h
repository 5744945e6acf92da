// The neutral layer graph: one call of a model as pure dataflow, with types, sizes and layouts.
//
// A node is an operator of the table with PyTorch's meaning, for whatever sizes reach it. Nothing is
// written in place, nothing aliases and there are no strides, so a view is a copy and a memory_format,
// layout or device argument means nothing. Sizes in types are facts about every call, never guesses.
// Whatever a node needs at run time is one of its arguments: a writer never evaluates a size's expression.
//
// Besides kernels and the composites that the target keeps, a writer meets:
//   views     aten::reshape (never view; may have one -1, and a 0 is a size), expand, permute,
//             transpose.int, slice.Tensor, select.int, squeeze.dims (each axis has size 1), unsqueeze,
//             diagonal, unfold
//   writes    relight::materialize (broadcast and convert), relight::index_put, and aten::slice_scatter
//             and select_scatter if the target keeps them
//   numbers   aten::size.int, the .int, .float, .int_float, .float_int, .bool and Scalar overloads of
//             arithmetic, comparisons and `math`; aten::__not__, __and__.bool, __or__.bool; aten::Int,
//             Float, Bool, item and their like; prim::NumToTensor. Any argument that is a number may
//             be a run-time one, and so may any item of a list of numbers
//   lists     Kind::List; aten::add.t (which is also how a list grows), len.t, __getitem__.t; aten::cat,
//             stack and tensor of a run-time list. Only lists whose length varies are values
//   the rest  aten::nonzero, repeat_interleave.Tensor, view_as_real, view_as_complex, _pack_padded_sequence,
//             _pad_packed_sequence, relight::suppress, and the sources of random numbers
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/value.h"
#include "ir/origin.h"
#include "ops/operator.h"

namespace rl::layers {

// An index into Graph::values.
using ValueId = uint32_t;

struct Size {
  int64_t value = 0;       // if there is no expression
  std::string expression;  // over the graph's symbols: "batch", "2*s3 + 1"; "?" for a list's items

  bool is_constant() const { return expression.empty(); }
  bool operator==(const Size&) const = default;
};

struct Type {
  // A number's dtype is bool, int64 or float64, and it has no sizes. It promotes as Python's numbers do.
  enum class Kind : uint8_t { Tensor, Number };

  Kind kind = Kind::Tensor;
  DType dtype = DType::Float32;
  std::vector<Size> sizes;
  // A list of such items, of a length that is known only at run time.
  bool is_list = false;

  int64_t rank() const { return std::ssize(sizes); }
};

// A tensor, number or list that is assigned once: by an input, a weight, a node, or a loop's body.
struct ValueInfo {
  enum class Role : uint8_t { Computed, Parameter, Buffer, Constant };

  // Unique. An input's is its parameter's ("x", "pair.0"); a weight's its key in the state dict or else
  // "constants/N"; a state's "state.PATH"; a node's output's "NODE:SLOT".
  std::string name;
  Type type;
  // A letter for each axis, or empty if it is unknown: "NCHW", "OI".
  std::string layout;
  Role role = Role::Computed;
  // The elements of any but a computed value, with any strides. Such a value may be used in any block.
  Tensor data;
};

// An argument of a node, a result of a block, or the nesting of the model's arguments and results.
struct Operand {
  // Tuples and dicts appear only in Graph::parameters and Graph::result.
  enum class Kind : uint8_t { Constant, Value, List, Tuple, Dict };

  static Operand of(ValueId value) { return {.kind = Kind::Value, .value = value}; }
  static Operand literal(Value constant) { return {.constant = std::move(constant)}; }

  bool is_constant() const { return kind == Kind::Constant; }
  bool is_value() const { return kind == Kind::Value; }

  Kind kind = Kind::Constant;
  // None, a number, a string, a device, or a list of those. It never holds a tensor.
  Value constant;
  ValueId value = 0;
  // A list that is not constant has a value somewhere in it.
  std::vector<Operand> items;
  // A dict's keys, or a named tuple's field names.
  Values keys;
  std::string tuple_name;
};
using Operands = std::vector<Operand>;

struct Node;

// It may use any value of the blocks around it.
struct Block {
  std::vector<ValueId> inputs;
  std::vector<Node> nodes;
  // Each is a value, perhaps of an outer block or a weight, or a constant number.
  Operands outputs;
};

struct Node {
  enum class Kind : uint8_t {
    // One argument for each parameter of `op`, defaults included, and one output for each result.
    Operator,
    // (condition) -> the outputs of blocks[0] or blocks[1], which agree in kind, dtype and rank.
    If,
    // (most trips, condition, carried...) -> carried...; its block maps (trip, carried...) to (condition,
    // carried...). A carried value keeps its dtype and rank, but may change its sizes.
    Loop,
    // (items...) -> a run-time list. There may be no items.
    List,
    // (condition, message) -> (). What follows is right only if the condition holds. A target that cannot
    // raise leaves it out, since Graph::notes has told the user.
    Check,
  };

  Kind kind = Kind::Operator;
  const ops::Operator* op = nullptr;
  // Unique: "layer1.0.conv1/conv2d", then "layer1.0.relu/relu", "layer1.0.relu/relu_1".
  std::string name;
  Operands arguments;
  std::vector<ValueId> outputs;
  std::vector<Block> blocks;
  // origin.scope() is the module's path, and origin.place() goes with a refusal.
  ir::Origin origin;

  // The argument for the operator's parameter of this name.
  const Operand& argument(std::string_view parameter) const;
};

// A tensor or a number that one call leaves for the next.
struct State {
  std::string path;  // "decoder.hidden"
  ValueId input;     // named "state.PATH"
  // What the model held when it was exported; 0-d for a number. An empty tensor of shape [0] that later
  // has more dimensions is given as [0, 0, ...].
  Tensor initial;
  Operand next;  // a value or a constant number
};

// A size that is known only at run time.
struct SizeSymbol {
  std::string name;
  // The tensor of which it is the size along `axis`, or the int that it is. None if nothing computes that.
  std::optional<ValueId> value;
  int64_t axis = 0;
  // The graph holds only from this size on. It is 1 for an input's size unless an example has 0.
  int64_t least = 0;
};

struct Parameter {
  std::string name;
  // A value for each input, and a constant for whatever was fixed at the examples' value.
  Operand contents;
};

struct Graph {
  std::string name;  // of the model's class
  std::vector<ValueInfo> values;
  std::vector<SizeSymbol> symbols;
  std::vector<Parameter> parameters;
  std::vector<State> states;
  // Its inputs are the values in `parameters`, in order. Its outputs are the values and the constant
  // numbers in `result`, in order; None and strings are left out.
  Block body;
  Operand result;
  // Sentences for the user: which arguments were fixed, and what was assumed.
  std::vector<std::string> notes;
  // Whether it draws random numbers, so that no two runs agree.
  bool is_random = false;

  const Type& type(ValueId value) const { return values[value].type; }
};

// "aten::add.Tensor", or "if", "loop", "list" or "check".
std::string type_name(const Node& node);
// Visits each node before the nodes of its blocks.
void for_each_node(const Block& block, FunctionRef<void(const Node&)> visit);
void for_each_value(const Operand& operand, FunctionRef<void(ValueId)> visit);
// Throws an Error that gives the node's operator, the reason, the module and the line.
[[noreturn]] void refuse(const Node& node, std::string_view reason);

}  // namespace rl::layers
