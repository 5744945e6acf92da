// What the rest of the library needs to know of lazy arrays among its arguments.
#pragma once

#include "runtime/session.h"

namespace rl::api {

bool holds_lazy_array(const Value& value);

// The value with each lazy array computed and replaced by a tensor.
Value without_lazy_arrays(const Value& value);

// Session::call, for arguments of which one holds a lazy array.
Value call_lazily(runtime::Session& session, runtime::Entry& entry, std::span<const Value> arguments);

}  // namespace rl::api
