// Copies, conversions, and the operator that in-place writes are derived from.
#include "base/convert.h"
#include "ops/memory_format.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

void copy_input(Args args, Outputs outputs, Steps& steps) { steps.copy(args.tensor(0), outputs[0]); }

Specs clone_rule(Args args) {
  const TensorSpec input = args.spec(0);
  return shaped_like(input, input.dtype, memory_format_or(args, 1, MemoryFormat::Preserve));
}

Specs conversion_rule(Args args) {
  const TensorSpec input = args.spec(0);
  return shaped_like(input, dtype_option(args, 1, input.dtype),
                     memory_format_or(args, 6, MemoryFormat::Preserve));
}

// Errs towards yes for strides that interleave.
bool overlaps_itself(const TensorSpec& spec) {
  const Sizes order = spec.memory_order();
  Dim last = 0;
  for (size_t position = order.size(); position-- > 0;) {
    const int64_t axis = order[position];
    if (spec.size(axis) > 1 && spec.stride(axis) <= last) return true;
    last += (spec.size(axis) - 1) * spec.stride(axis);
  }
  return false;
}

Value copy_into(Args args) {
  const Tensor& target = args.tensor(0);
  const Tensor& source = args.tensor(1);
  check_broadcasts_to(ir::to_shape(source.sizes()), ir::to_shape(target.sizes()));
  if (target.numel() == 0 || target.identity() == source.identity()) return args[0];
  if (!target.is_contiguous() && overlaps_itself(TensorSpec(target))) {
    fail("cannot write to a tensor whose elements share memory (shape {}, strides {}); clone it first",
         target.sizes(), target.strides());
  }
  ImmediateSteps().copy(may_overlap(source, target) ? converted(source, source.dtype()) : source, target);
  return args[0];
}

void declare_writes(Table& table) {
  table.function("aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
                 copy_into);
  table.composite("aten::copy_.int(Tensor(a!) self, int other) -> Tensor(a!)", "return self.fill_(other)");
  table.composite("aten::copy_.float(Tensor(a!) self, float other) -> Tensor(a!)",
                  "return self.fill_(other)");
  table.composite("relight::assign(Tensor(a!) self, Tensor result) -> Tensor(a!)", R"(
    if result.size() != self.size():
        raise RuntimeError("a result of shape {} does not fit in place of {}".format(result.size(), self.size()))
    if not torch.can_cast(result.dtype, self.dtype):
        raise RuntimeError("a {} result cannot be stored in a {} tensor".format(
            ops.relight.dtype_name(result.dtype), ops.relight.dtype_name(self.dtype)))
    return self.copy_(result))");
  table.composite("relight::store(Tensor(a!) out, Tensor result) -> Tensor(a!)", R"(
    if result.size() != out.size():
        out.resize_(result.size())
    return ops.relight.assign(out, result))");
  // Whether a write of `count` elements, as to a cache, is better done in place than inside a plan.
  table.composite("relight::is_mostly_kept(Tensor self, int count) -> bool",
                  "return self.numel() - count > 65536 and self.is_contiguous()");
  table.function("relight::dtype_name(ScalarType dtype) -> str",
                 [](Args args) -> Value { return to_string(dtype_from_code(args.integer(0))); });
  table.composite("aten::fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)",
                  "return self.copy_(torch.scalar_tensor(value, dtype=self.dtype))");
  table.composite("aten::fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)", R"(
    if value.dim() != 0:
        raise RuntimeError("expected a 0-d value, found shape {}".format(value.size()))
    return self.copy_(value))");
  table.composite("aten::zero_(Tensor(a!) self) -> Tensor(a!)", "return self.fill_(0)");
  table.composite("aten::fill.Scalar(Tensor self, Scalar value) -> Tensor",
                  "return torch.full_like(self, value)");
  table.composite("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor",
                  "return torch.empty_like(self).fill_(value)");
  table.composite("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor",
                  "return torch.empty_like(self).copy_(src)");
}

void declare_to(Table& table) {
  table.composite("relight::to(Tensor(a) self, int? dtype, bool copy, int? memory_format) -> Tensor(a)", R"(
    keeps_dtype = dtype is None or dtype == self.dtype
    keeps_format = memory_format is None or memory_format == 1 or memory_format == ops.relight.suggested_format(self)
    if not keeps_dtype:
        return torch._to_copy(self, dtype=dtype, memory_format=memory_format)
    return self.clone(memory_format=memory_format) if copy or not keeps_format else self)");
  const auto declare = [&](const char* head, const char* dtype) {
    table.composite(
        text(
            "aten::to.{}, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
            head),
        text("return ops.relight.to(self, {}, copy, memory_format)", dtype));
  };
  declare("device(Tensor(a) self, Device device, ScalarType dtype", "dtype");
  declare("dtype(Tensor(a) self, ScalarType dtype", "dtype");
  declare("other(Tensor(a) self, Tensor other", "other.dtype");
  declare(text("dtype_layout(Tensor(a) self, *, {}", kTensorOptions).c_str(), "dtype");
  const auto declare_short = [&](const char* head, const char* dtype) {
    table.composite(text("aten::to.{}, bool non_blocking=False, bool copy=False) -> Tensor(b|a)", head),
                    text("return ops.relight.to(self, {}, copy, None)", dtype));
  };
  declare_short("prim_Device(Tensor(a) self, Device? device, int? dtype=None", "dtype");
  declare_short("prim_dtype(Tensor(a) self, int? dtype=None", "dtype");
  declare_short("prim_other(Tensor(a) self", "None");
}

}  // namespace

void declare_copying(Table& table) {
  table.kernel("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor", clone_rule,
               copy_input);
  table.kernel(
      text(
          "aten::_to_copy(Tensor self, *, {}, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
          kTensorOptions),
      conversion_rule, copy_input);
  table.composite(
      "aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)",
      "return self if self.is_contiguous(memory_format) else self.clone(memory_format=memory_format)");
  table.composite("relight::laid_out_like(Tensor(a) self, Tensor model) -> Tensor(a)", R"(
    if self.is_contiguous() and model.is_contiguous():
        return self
    return torch.empty_like(model, dtype=self.dtype).copy_(self))");
  declare_writes(table);
  declare_to(table);
  table.composite("aten::type_as(Tensor self, Tensor other) -> Tensor",
                  "return ops.relight.to(self, other.dtype, False, None)");
  table.composite("aten::cpu(Tensor(a) self) -> Tensor(b|a)", "return self").alias("aten::cuda");
  for (const DType dtype : kAllDTypes) {
    if (dtype > DType::Float64) continue;
    table.composite(
        text("aten::_cast_{}(Tensor self, bool non_blocking=False) -> Tensor", legacy_name(dtype)),
        text("return ops.relight.to(self, {}, False, None)", static_cast<int>(dtype)));
  }
}

}  // namespace rl::ops
