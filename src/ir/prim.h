// The node kinds that are part of the language. Any other kind names an operator; one that the table
// lacks is opaque, and fails only when it is reached.
#pragma once

#include "base/symbol.h"

namespace rl::ir::prim {

inline const Symbol Constant{"prim::Constant"};  // [value]() -> value
// (condition) -> the outputs of its first or second block, neither of which has inputs
inline const Symbol If{"prim::If"};
// (most trips, condition, carried...) -> carried...; its block maps (trip, carried...) to (condition,
// carried...)
inline const Symbol Loop{"prim::Loop"};
inline const Symbol CallMethod{"prim::CallMethod"};          // [name](receiver, arguments...) -> result
inline const Symbol CallFunction{"prim::CallFunction"};      // [name, qualified](arguments...) -> result
inline const Symbol CreateObject{"prim::CreateObject"};      // () -> an instance of the output's class
inline const Symbol GetAttr{"prim::GetAttr"};                // [name](object) -> value
inline const Symbol SetAttr{"prim::SetAttr"};                // [name](object, value) -> ()
inline const Symbol ListConstruct{"prim::ListConstruct"};    // (items...) -> list
inline const Symbol TupleConstruct{"prim::TupleConstruct"};  // (items...) -> tuple or named tuple
inline const Symbol DictConstruct{"prim::DictConstruct"};    // (key, value, key, value...) -> dict
inline const Symbol ListUnpack{"prim::ListUnpack"};          // (list) -> items...
inline const Symbol TupleUnpack{"prim::TupleUnpack"};        // (tuple) -> items...
inline const Symbol IsInstance{"prim::isinstance"};          // [type](value) -> bool
inline const Symbol UncheckedCast{"prim::unchecked_cast"};   // (value) -> itself, with another type
inline const Symbol Uninitialized{"prim::Uninitialized"};    // () -> a value that is never read

}  // namespace rl::ir::prim

namespace rl::ir::attr {

inline const Symbol name{"name"};
inline const Symbol type{"type"};
inline const Symbol value{"value"};

}  // namespace rl::ir::attr
