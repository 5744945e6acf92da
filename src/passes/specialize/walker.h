// Walks instructions as the interpreter would, on stand-ins. A subclass says what becomes of tensor work.
#pragma once

#include <unordered_map>

#include "interp/program.h"

namespace rl::passes {

// Thrown where stand-ins can go no further: a tensor's elements are needed, or an effect is due.
struct Break {};

// The registers of a program, or of an operator's body.
struct Scope {
  const Values* constants = nullptr;
  bool is_operator_body = false;
  std::unordered_map<interp::Register, Value> registers;

  void set(const interp::RegisterList& indices, std::span<const Value> values);
  void clear(const interp::RegisterList& indices);
};

class Walker {
 public:
  virtual ~Walker() = default;

  // Expands a composite, and hands any other operator to apply_core().
  virtual Value apply(const ops::Operator& op, const Values& arguments);

 protected:
  virtual Value apply_core(const ops::Operator& op, const Values& arguments) = 0;

  virtual void step(const interp::Instruction& instruction, Scope& scope);
  // For a register that the scope has not set.
  virtual Value read_unset(interp::Register index, Scope& scope);
  // These two take the path that the arguments choose, and give the instruction's results.
  virtual Values branch(const interp::Instruction& instruction, const Values& arguments, Scope& scope);
  virtual Values loop(const interp::Instruction& instruction, const Values& arguments, Scope& scope);
  // Any other instruction.
  virtual Value execute(const interp::Instruction& instruction, Values arguments);

  Values read(const interp::RegisterList& indices, Scope& scope);
  Values run_block(const interp::Code& code, const Values& arguments, Scope& scope);
};

}  // namespace rl::passes
