// Declares elementwise operators from their scalar functions.
#pragma once

#include <initializer_list>

#include "kernels/lane_program.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"

namespace rl::ops {

using kernels::LaneCode;
using MaybeLanes = std::optional<LaneForm>;

// An operator's operands are those of its arguments that are tensors or numbers. The functions below see
// only these, in order.
struct Elementwise {
  // The common dtype's category picks one of these, and is refused if that one is missing.
  LoopOver<double> real;
  LoopOver<int64_t> integer;
  LoopOver<Complex128> complex;
  // The float32 form. It may read tensors of any real dtype, and numbers.
  MaybeLanes (*lanes)(Args operands) = nullptr;
  // A bit for each operand that has a say in the common dtype.
  unsigned promoted = ~0U;
  // Whether the common dtype of integers and bools is float32.
  bool floats_integers = false;
  // Whether the result is contiguous, rather than laid out as the operands are.
  bool is_contiguous = false;
  // Throws for operands that PyTorch refuses. May be given stand-ins.
  void (*check)(Args operands, DType common) = nullptr;
};

// For an operator whose function depends on a string, a dtype or a missing argument.
using ElementwiseChoice = const Elementwise& (*)(Args args);

// `op` must outlive the table.
Declaration declare_elementwise(Table& table, std::string_view schema, const Elementwise& op);
Declaration declare_elementwise(Table& table, std::string_view schema, ElementwiseChoice choose);
// aten::NAME(Tensor self)
Declaration declare_unary(Table& table, std::string_view name, const Elementwise& op);
// aten::NAME(Tensor self, Tensor other)
Declaration declare_binary(Table& table, std::string_view name, const Elementwise& op);
// aten::NAME.Tensor(Tensor self, Tensor other) and aten::NAME.Scalar(Tensor self, Scalar other), both also
// in place and under `aliases`.
void declare_tensor_and_scalar(Table& table, std::string_view name, const Elementwise& op,
                               std::initializer_list<std::string_view> aliases = {});

void bind_elementwise(const Elementwise& op, const Values& operands, const Tensor& output, Steps& steps);

// Adds the steps that run a program over real tensors that broadcast to `output`, which is float32.
void bind_lanes(std::vector<Tensor> inputs, std::span<const kernels::LaneInstruction> instructions,
                const Tensor& output, Steps& steps);

// A vector seen along axis 1 of a tensor of `rank` axes, to which it then broadcasts.
Tensor along_channels(const Tensor& vector, int64_t rank);

// An operand's value if it is known now and stays so: a real number, or a weight with one element that
// adds no axis to the result.
std::optional<float> lane_constant(Args operands, size_t index);

// The form of an operator that is one instruction on its operands, in order.
template <LaneCode kCode>
MaybeLanes lanes_of(Args /*operands*/) {
  return LaneForm{{kCode}, 0, 1, 2};
}

// Checks for Elementwise::check.
void refuse_bool(Args operands, DType common);
void check_numbers_fit(Args operands, DType common);

}  // namespace rl::ops
