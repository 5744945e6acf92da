#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/symbol.h"
#include "ir/schema.h"
#include "kernels/lane_op.h"
#include "ops/args.h"
#include "ops/steps.h"

namespace rl::ops {

// One spec for each result.
struct Specs : std::vector<TensorSpec> {
  using vector::vector;
  Specs(const TensorSpec& only) : vector{only} {}
};

using Outputs = std::span<const Tensor>;

// Several results come back as a tuple, and none as None.
using Function = Value (*)(Args);
// Checks the arguments and describes the results, whose strides must leave no gaps.
using Rule = std::function<Specs(Args)>;
// Fills outputs that were allocated by the rule and overlap no argument. Arguments have any strides.
// Neither of these two is called when every output is empty.
using Kernel = std::function<void(Args, Outputs)>;
// A kernel in two phases, which makes its choices once for each set of sizes. See Steps.
using Binder = std::function<void(Args, Outputs, Steps&)>;
// The geometry of a view into the first argument's storage.
using ViewRule = TensorSpec (*)(Args);

// A float32 elementwise operator as one instruction, for fusion.
struct LaneForm {
  kernels::LaneOp op;
  size_t x = 0;  // which arguments it reads: float32 tensors that broadcast to the result
  size_t y = 0;
  size_t z = 0;
};
// Declines unless the result is float32. May be given stand-ins.
using LaneRule = std::function<std::optional<LaneForm>(Args)>;

// What an operator does. Its errors leave out its name, which the caller adds.
struct Behaviour {
  enum class Form : uint8_t {
    Function,   // computes values from values; one that needs a run-time tensor's elements ends a plan
    Kernel,     // new tensors whose shapes follow from a rule
    View,       // another view of its first argument
    Composite,  // TorchScript over other operators
  };

  Form form = Form::Function;
  Function function = nullptr;
  Rule rule;
  Binder binder;
  ViewRule view = nullptr;
  std::string body;
  LaneRule lanes;
  bool takes_stand_ins = false;
  bool is_impure = false;
};

struct Operator : ir::Schema, Behaviour {
  Symbol kind;
};

}  // namespace rl::ops
