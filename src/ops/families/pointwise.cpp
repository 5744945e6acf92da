// A chain of float32 elementwise operators as one. Plans get it from the pass fuse_pointwise.
#include "ops/elementwise.h"
#include "ops/rules.h"

namespace rl::ops {
namespace {

using kernels::LaneInstruction;
using kernels::LaneProgram;

// A program can call this operator itself, so nothing here is taken on trust.
std::vector<LaneInstruction> instructions_of(Args args, size_t inputs) {
  const Sizes code = args.integers(1);
  const Value constants = args.concrete(2);
  const size_t count = code.size() / 4;
  if (count == 0 || count > LaneProgram::kMaxInstructions || code.size() != 4 * count ||
      constants.items().size() != 2 * count) {
    fail("{} codes and {} constants do not make 1 to {} instructions", code.size(), constants.items().size(),
         LaneProgram::kMaxInstructions);
  }
  const auto below = [&](size_t index, size_t limit) {
    if (static_cast<size_t>(code[index]) >= limit)
      fail("code {} is {}, but must be below {}", index, code[index], limit);
    return static_cast<uint8_t>(code[index]);
  };
  const auto constant = [&](size_t index) { return static_cast<float>(constants.items()[index].to_float()); };
  std::vector<LaneInstruction> instructions(count);
  for (size_t i = 0; i < count; ++i) {
    instructions[i].op = {LaneCode{below(4 * i, kernels::kLaneCodes)}, constant(2 * i), constant(2 * i + 1)};
    for (size_t k = 0; k < 3; ++k) instructions[i].operands[k] = below(4 * i + 1 + k, inputs + i);
  }
  return instructions;
}

Specs pointwise_rule(Args args) {
  const std::vector<TensorSpec> inputs = args.specs(0);
  if (inputs.size() > LaneProgram::kMaxInputs)
    fail("{} inputs are more than {}", inputs.size(), LaneProgram::kMaxInputs);
  instructions_of(args, inputs.size());
  Shape sizes;
  for (const TensorSpec& input : inputs) sizes = broadcast(sizes, input.sizes);
  return following(DType::Float32, sizes, inputs);
}

void bind_pointwise(Args args, Outputs outputs, Steps& steps) {
  const std::vector<Tensor> inputs = args.tensors(0);
  bind_lanes(inputs, instructions_of(args, inputs.size()), outputs[0], steps);
}

}  // namespace

void declare_pointwise(Table& table) {
  // Each LaneInstruction is four codes (its LaneCode and three operands) and two constants.
  table.kernel("relight::pointwise(Tensor[] inputs, int[] codes, float[] constants) -> Tensor",
               pointwise_rule, bind_pointwise);
}

}  // namespace rl::ops
