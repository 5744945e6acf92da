// The outputs of a model's modules, from an ordinary call.
#pragma once

#include <optional>

#include "relight/module.h"

namespace relight {

struct Tapped {
  Value result;
  // A path and a value for each return of a tapped module, in order. Each value is as it was at that moment.
  std::vector<std::pair<std::string, Value>> outputs;
};

// A method that also gives what chosen modules return. It uses and changes the module's state as the method
// does, and keeps plans of its own, so make it once and call it many times.
class RELIGHT_API Tap {
 public:
  // A pattern is a path, or has *, ? and [0-9] as in a shell; * matches dots too. With `until`, a call ends
  // when that module first returns, and its result is that module's.
  // Throws if a pattern matches no module that the method calls.
  Tap(const Method& method, const std::vector<std::string>& patterns,
      const std::optional<std::string>& until = {});

  Tapped operator()(Span<Value> arguments = {}, Span<Keyword> keywords = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace relight
