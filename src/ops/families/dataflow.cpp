// The pure operators that stand for in-place writes inside a plan.

#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Specs materialize_rule(Args args) {
  check_broadcasts_to(args.spec(0).sizes, args.shape(1));
  return TensorSpec(dtype_from_code(args.integer(2)), args.shape(1));
}

void bind_materialize(Args args, Outputs outputs, Steps& steps) { steps.copy(args.tensor(0), outputs[0]); }

Specs write_view_rule(Args args) {
  const TensorSpec base = args.spec(0);
  const TensorSpec result(base.dtype, base.sizes, args.shape(2), 0);
  if (result.strides.size() != base.sizes.size() || !result.is_dense())
    fail("the strides {} leave gaps", result.strides);
  check_broadcasts_to(args.spec(1).sizes, args.shape(3));
  return result;
}

void bind_write_view(Args args, Outputs outputs, Steps& steps) {
  steps.copy(args.tensor(0), outputs[0]);
  steps.copy(args.tensor(1), outputs[0].view(args.integers(3), args.integers(4), args.integer(5)));
}

}  // namespace

void declare_dataflow(Table& table) {
  table.kernel("relight::materialize(Tensor self, int[] size, ScalarType dtype) -> Tensor", materialize_rule,
               bind_materialize);
  // A copy of `base`, laid out with `base_stride`, in which one view has been overwritten.
  table.kernel(
      "relight::write_view(Tensor base, Tensor source, int[] base_stride, int[] size, int[] stride, int offset) -> Tensor",
      write_view_rule, bind_write_view);
}

}  // namespace rl::ops
