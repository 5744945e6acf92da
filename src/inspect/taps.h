// Calls that also give what chosen modules return, or that stop after one.
#pragma once

#include <optional>

#include "inspect/module_outputs.h"
#include "ir/unit.h"

namespace rl::inspect {

// A method of the instance `receiver`, which is at `path`.
struct BoundMethod {
  runtime::Session& session;
  const ir::Function& method;
  Value receiver;
  std::string path;
};

struct Tapped {
  Value result;
  ir::TypePtr result_type;            // as declared, if it is the same for every call
  std::vector<ModuleOutput> outputs;  // in the order of their return
};

// A copy of a method's inlined graph in which the taps are further results. It has plans of its own, so the
// method's other calls pay nothing. It must not outlive the session.
class TappedMethod {
 public:
  // Throws if a pattern matches no module that the method calls. With `until`, a path, the call ends when
  // that module first returns, and gives what it returned.
  TappedMethod(const BoundMethod& bound, const std::vector<std::string>& patterns,
               const std::optional<std::string>& until);
  // Taps every module that it can, the receiver too.
  explicit TappedMethod(const BoundMethod& bound);

  Tapped call(std::span<const Value> arguments) const;
  // Leaves the state and the arguments as they are.
  Tapped rehearse(std::span<const Value> arguments) const;

 private:
  Tapped read(FunctionRef<Value()> run) const;

  runtime::Session& session_;
  std::optional<std::string> until_;
  ir::TypePtr result_type_;
  std::vector<ModuleOutput> taps_;  // by the number that the graph logs with each value; they have no values
  std::shared_ptr<runtime::Entry> entry_;
};

}  // namespace rl::inspect
