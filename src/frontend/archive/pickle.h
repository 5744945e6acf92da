// A reader for the pickles that PyTorch's C++ side writes. It builds plain data and calls nothing:
// what a global means is up to a PickleContext.
#pragma once

#include <string>
#include <string_view>

#include "base/value.h"

namespace rl::archive {

// Each of these refuses, unless it is overridden.
class PickleContext {
 public:
  virtual ~PickleContext() = default;

  // A value that stands for the global in the calls below.
  virtual Value global(std::string_view module, std::string_view name);
  virtual Value reduce(const Value& global, const Value& arguments);
  // An instance of the class `global` that has this state.
  virtual Value build(const Value& global, const Value& state);
  virtual Value persistent(const Value& id);
};

// The result has no cycle, and its depth and its size as a tree are bounded, so a plain recursion
// over it is safe.
Value unpickle(std::string_view bytes, PickleContext& context);

// The items of a tuple. Throws, naming `what` it should be, unless it has at least `count`.
const Values& tuple_items(const Value& value, size_t count, std::string_view what);

}  // namespace rl::archive
