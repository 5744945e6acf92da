// A graph in the form that the interpreter and the specialiser walk.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "ops/operator.h"

namespace rl::interp {

// An index into a call's registers or, complemented, into its constants.
using Register = int32_t;
using RegisterList = SmallVector<Register, 4>;

enum class Opcode : uint8_t {
  Operator,
  Unsupported,
  If,
  Loop,
  Call,  // of what the inliner had to leave: a method of an interface, or code that does not compile
  // The rest only move values about.
  Move,
  CopyConstant,  // a list or a dict, which each use may change
  CreateObject,
  GetAttr,
  SetAttr,
  List,
  Tuple,
  Dict,
  Unpack,
  IsInstance,
};

struct Code;

struct Instruction {
  Opcode opcode;
  const ir::Node* node;
  const ops::Operator* op = nullptr;
  size_t slot = 0;    // of GetAttr and SetAttr
  size_t number = 0;  // dense within the program, for side tables
  RegisterList inputs;
  RegisterList outputs;
  RegisterList dead;  // to clear afterwards, which frees tensors early
  std::vector<Code> blocks;
};

struct Code {
  RegisterList inputs;
  std::vector<Instruction> instructions;
  RegisterList outputs;
  RegisterList dead;  // to clear once the outputs have been read
};

struct Program {
  // The graph must outlive the program.
  explicit Program(const ir::Graph& graph);

  const ir::Graph& graph;
  Code body;
  Values constants;
  size_t register_count = 0;
  size_t instruction_count = 0;
};

}  // namespace rl::interp
