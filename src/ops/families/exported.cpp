// Operators that only exported programs call: their checks, and the functional forms of core ATen.
#include "ops/memory_format.h"
#include "ops/printing.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

constexpr std::string_view kAsExported = "as when the program was exported";

Value require(Args args) {
  if (args.flag(0)) return {};
  std::string message;
  for (size_t i = 1; i < args.size(); ++i) message += printed(args.concrete(i));
  fail("{}", message);
}

// A negative size stands for any.
Value require_tensor(Args args) {
  const TensorSpec spec = args.spec(0);
  const DType dtype = dtype_from_code(args.integer(2));
  if (spec.dtype != dtype) fail("{} must be {}, {}, got {}", args.string(1), dtype, kAsExported, spec.dtype);
  const Sizes wanted = args.integers(3);
  const auto fits = [](Dim size, int64_t fixed) { return fixed < 0 || size == fixed; };
  if (std::ranges::equal(spec.sizes, wanted, fits)) return {};
  fail("{} must have shape [{}], {}, got {}", args.string(1),
       join(wanted, ", ", [](int64_t size) { return size < 0 ? "*" : std::to_string(size); }), kAsExported,
       spec.sizes);
}

Value assert_metadata(Args args) {
  const TensorSpec spec = args.spec(0);
  const DType dtype = args.dtype_or(3, spec.dtype);
  if (spec.dtype != dtype) fail("expected a {} tensor, {}, got {}", dtype, kAsExported, spec.dtype);
  if (args.has(1) && spec.sizes != args.shape(1)) {
    fail("expected shape {}, {}, got {}", args.shape(1), kAsExported, spec.sizes);
  }
  if (!args.has(2)) return {};
  const Shape strides = args.shape(2);
  bool fits = strides.size() == spec.strides.size();
  for (size_t axis = 0; fits && axis < strides.size(); ++axis) {
    fits = spec.sizes[axis] <= 1 || spec.strides[axis] == strides[axis];
  }
  if (!fits) fail("expected strides {}, {}, got {}", strides, kAsExported, spec.strides);
  return {};
}

Value constrain_range(Args args) {
  const Dim value = args.dim(0);
  if (args.has(1) && value < args.dim(1)) fail("expected at least {}, got {}", args.dim(1), value);
  if (args.has(2) && value > args.dim(2)) fail("expected at most {}, got {}", args.dim(2), value);
  return {};
}

Value constrain_size(Args args) {
  if (args.dim(0) < 0) fail("expected a size, got {}", args.dim(0));
  return constrain_range(args);
}

// None of these is impure, so a plan keeps each as a guard on its sizes.
void declare_checks(Table& table) {
  table.function("relight::__require(bool condition, ...) -> ()", require).symbolic();
  table
      .function("relight::__require_tensor(Tensor self, str name, ScalarType dtype, int[] size) -> ()",
                require_tensor)
      .symbolic();
  table
      .function(
          "aten::_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, ScalarType? dtype=None, *, Device? device=None, Layout? layout=None) -> ()",
          assert_metadata)
      .symbolic();
  table
      .function("aten::sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()",
                constrain_range)
      .symbolic();
  table
      .function("aten::sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()",
                constrain_size)
      .symbolic();
  table.composite("aten::sym_is_contiguous(Tensor self, MemoryFormat memory_format=0) -> bool",
                  "return self.is_contiguous(memory_format)");
  table.composite("aten::sym_numel(Tensor self) -> SymInt", "return self.numel()");
  table.composite("aten::sym_stride.int(Tensor self, int dim) -> SymInt", "return self.stride(dim)");
  table.composite("aten::sym_storage_offset(Tensor self) -> SymInt", "return self.storage_offset()");
}

// In eval mode the statistics for a backward pass are empty, as they are on PyTorch's CPU.
void declare_batch_norms(Table& table) {
  table.composite(
      "aten::native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      R"(
      mean, scale = input.new_empty([0]), input.new_empty([0])
      if training:
          var, mean = ops.relight.batch_statistics(input, None, None, momentum)
          scale = torch.rsqrt(var + eps)
      return torch.batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, False), mean, scale)");
  table.composite(
      "aten::_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      "return torch.native_batch_norm(input, weight, bias, running_mean, running_var, False, momentum, eps)");
  table.composite(
      "aten::_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      "return torch.native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)");
  table.composite(
      "aten::_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)",
      "return torch.native_batch_norm(input, weight, bias, None, None, training, momentum, eps)");
  table.composite(
      "aten::_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, Tensor running_var, bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)",
      R"(
      new_mean, new_var = running_mean.clone(), running_var.clone()
      result, mean, scale = torch.native_batch_norm(input, weight, bias, new_mean, new_var, training, momentum, eps)
      return result, mean, scale, new_mean, new_var)");
}

void declare_functional_forms(Table& table) {
  table.composite(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
      R"(
      var, mean = torch.var_mean(input.reshape([N, group, C // group * HxW]), [2], False, False)
      return torch.group_norm(input, group, weight, bias, eps), mean, torch.rsqrt(var + eps))");
  table.composite("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)", R"(
      scale = torch.dropout(torch.ones_like(input), p, True if train is None else train)
      return input * scale, scale != 0)");
  table.composite("aten::lift_fresh_copy(Tensor self) -> Tensor", "return self.clone()")
      .alias("aten::detach_copy");
  table.composite(
      "aten::slice_copy.Tensor(Tensor self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor",
      "return torch.slice(self, dim, start, end, step).clone(memory_format=0)");
  table.composite("aten::select_copy.int(Tensor self, int dim, SymInt index) -> Tensor",
                  "return self.select(dim, index).clone(memory_format=0)");
  table.composite("aten::split_copy.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]",
                  "return [part.clone(memory_format=0) for part in self.split(split_size, dim)]");
  table.composite("aten::_unsafe_index.Tensor(Tensor self, Tensor?[] indices) -> Tensor",
                  "return torch.index(self, indices)");
  table.composite(
      "aten::_unsafe_index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
      "return torch.index_put(self, indices, values, accumulate)");
  table.composite(
      "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) -> (Tensor, Tensor, Tensor, Tensor)",
      "return torch.embedding_bag(weight, indices, offsets, False, mode, False, per_sample_weights, "
      "include_last_offset, None if padding_idx < 0 else padding_idx)");
  table.composite("aten::_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)",
                  "return torch._weight_norm(v, g, dim), torch.norm_except_dim(v, 2, dim)");
  table.composite(
      "aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] sumdim, int unroll_dim=1) -> Tensor",
      R"(
      if expand1 != [1, 3] or expand2 != [0] or expand3 != [1, 2] or sumdim != [2, 3]:
          raise RuntimeError("only the product that nn.Bilinear makes is supported")
      return torch.bilinear(i1, i3, i2))");
  table.composite(
      text("aten::empty_permuted(SymInt[] size, int[] physical_layout, *, {}) -> Tensor", kTensorOptions), R"(
      stored = torch.empty([size[axis] for axis in physical_layout], dtype=dtype, layout=layout)
      return stored.permute([physical_layout.index(axis) for axis in range(len(size))]))");
  table.composite("aten::zero(Tensor self) -> Tensor", "return torch.zeros_like(self)");
  table.composite("prims::convert_element_type(Tensor a, ScalarType dtype) -> Tensor",
                  "return torch._to_copy(a, dtype=dtype)");
}

}  // namespace

void declare_exported(Table& table) {
  declare_checks(table);
  declare_batch_norms(table);
  declare_functional_forms(table);
}

}  // namespace rl::ops
