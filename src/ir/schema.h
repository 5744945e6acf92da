#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/type.h"

namespace rl::ir {

struct Parameter {
  std::string name;
  TypePtr type;
  std::optional<Value> default_value;
  bool keyword_only = false;
  // Two for `int[2]`, which also takes one number and repeats it. Otherwise zero.
  int repeat = 0;
  // `Tensor(a)`: shares memory with a result. `Tensor(a!)`: is written.
  bool aliased = false;
  bool written = false;
};

// The signature of an operator, a function or a method, whose first parameter is its receiver.
struct Schema {
  std::string name;      // "aten::add" or "forward"
  std::string overload;  // "Tensor", or empty
  std::vector<Parameter> parameters;
  std::vector<Parameter> results;  // a function or a method has exactly one
  bool variadic = false;           // takes any further arguments
};

// Reads PyTorch's notation: "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor".
// SymInt, ScalarType, Layout and MemoryFormat are ints.
Schema parse_schema(std::string_view text);

// As in Python source: "forward(x: Tensor, sr: int = 16000) -> Tensor".
std::string to_string(const Schema& schema);

}  // namespace rl::ir
