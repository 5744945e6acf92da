#pragma once

#include <unordered_map>

#include "interp/frame.h"
#include "passes/region.h"

namespace rl::passes {

// How much a specialisation may assume of a weight or a number. A source starts as Constant.
enum class Stability : uint8_t {
  Constant,
  Variable,  // a tensor becomes an input, a number a symbol
  Volatile,  // a number that changes too often even for that: what reads it is left to the interpreter
};
using Stabilities = std::unordered_map<uint64_t, Stability>;  // by Source::path

// Partially evaluates the instructions of `code` from `begin` on, for the values now in `frame`, and
// changes nothing there. The region ends before the first instruction that needs a tensor's elements
// to go on, or has an effect that a plan cannot carry out, so it may be empty. A weight that the
// region writes is marked Variable.
Region specialize(const interp::Code& code, size_t begin, const interp::Frame& frame,
                  Stabilities& stabilities);

}  // namespace rl::passes
