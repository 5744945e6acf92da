// What the interpreter and the specialiser do alike, since it never looks into a tensor or a number.
#pragma once

#include "interp/program.h"

namespace rl::interp {

// Runs an instruction from Opcode::Move on. Like an operator, it gives several results as a tuple.
Value move_values(const Instruction& instruction, Values arguments);

// The instruction's results, one for each of its outputs, out of what an operator returned.
std::span<const Value> results_of(const Instruction& instruction, const Value& returned);

// The object of a GetAttr or SetAttr, checked to be of the class that the code expects.
Object& receiver_of(const Instruction& instruction, const Value& value);

}  // namespace rl::interp
