// A session's compiled methods, for whoever walks them in place of the interpreter.
#pragma once

#include "interp/program.h"
#include "runtime/session.h"

namespace rl::runtime {

const interp::Program& program_of(const Entry& entry);
// The session's own copies.
const Values& constants_of(const Entry& entry);
// What an Opcode::Call of the entry's program calls.
Entry& callee_of(Entry& entry, const ir::Node& call, std::span<const Value> arguments);

}  // namespace rl::runtime
