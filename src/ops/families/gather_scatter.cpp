// Reading and writing along one dimension, by index.
#include "ops/indexed.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// All the kernels here begin with the arguments self, dim and index.
int64_t axis_of(Args args) { return wrap_axis(args.integer(1), args.spec(0).rank()); }

Shape sizes_of(Args args, size_t index) {
  const Shape sizes = args.spec(index).sizes;
  return sizes.empty() ? Shape{1} : sizes;
}

// The index must be no larger than the tensor at `other`, in each dimension but `free_axis`.
void check_index_within(Args args, size_t other, int64_t free_axis) {
  const Shape index = sizes_of(args, 2);
  const Shape sizes = sizes_of(args, other);
  if (product_of(index) == 0) return;
  check_index_dtype(args.spec(2).dtype);
  bool fits = index.size() == sizes.size();
  for (int64_t axis = 0; fits && axis < std::ssize(index); ++axis)
    fits = axis == free_axis || index[axis] <= sizes[axis];
  if (!fits)
    fail("an index of shape {} does not fit a tensor of shape {}", args.spec(2).sizes,
         args.spec(other).sizes);
}

Tensor origins_along(const Tensor& tensor, int64_t axis, const Sizes& sizes) {
  Sizes strides = tensor.strides();
  strides[axis] = 0;
  return tensor.view(sizes, strides, tensor.offset());
}

void read_along(const Tensor& source, const AxisIndex& index, const Tensor& target, Steps& steps) {
  const Tensor offsets = offsets_into(source, {&index, 1}, Negatives::Refused, steps);
  read_at_offsets(origins_along(source, index.axis, target.sizes()), offsets, target, steps);
}

Specs gather_rule(Args args) {
  check_index_within(args, 0, axis_of(args));
  return TensorSpec(args.spec(0).dtype, args.spec(2).sizes);
}

void gather(Args args, Outputs outputs, Steps& steps) {
  read_along(with_an_axis(args.tensor(0)), {with_an_axis(args.tensor(2)), axis_of(args)},
             with_an_axis(outputs[0]), steps);
}

Specs index_select_rule(Args args) {
  const TensorSpec index = args.spec(2);
  Shape sizes = args.spec(0).sizes;
  const int64_t axis = axis_of(args);
  check_index_dtype(index.dtype);
  if (index.rank() > 1 || (sizes.empty() && index.numel() != 1)) {
    fail("an index of shape {} does not select from shape {}; expected a vector", index.sizes, sizes);
  }
  if (!sizes.empty()) sizes[axis] = index.numel();
  return TensorSpec(args.spec(0).dtype, sizes);
}

void index_select(Args args, Outputs outputs, Steps& steps) {
  const Tensor index = with_an_axis(args.tensor(2));
  const Tensor target = with_an_axis(outputs[0]);
  const int64_t axis = axis_of(args);
  Sizes strides(target.rank());
  strides[axis] = index.stride(0);
  read_along(with_an_axis(args.tensor(0)), {index.view(target.sizes(), strides, index.offset()), axis},
             target, steps);
}

void declare_gathers(Table& table) {
  table.kernel("aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
               gather_rule, gather);
  table.kernel("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", index_select_rule,
               index_select);
  table.composite(
      "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
      "bool sparse=False) -> Tensor",
      R"(
    if weight.dim() != 2:
        raise RuntimeError("the weight must be a matrix, found shape {}".format(weight.size()))
    rows = weight
    if padding_idx >= 0 or scale_grad_by_freq:
        rows = ops.relight.embedding_table(weight, indices, padding_idx, scale_grad_by_freq)
    return rows.index_select(0, indices.flatten()).view(indices.size() + [weight.size(1)]))");
  table
      .composite(
          "aten::embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) -> Tensor(a!)",
          R"(
    rows = self[indices]
    norms = torch.linalg_vector_norm(rows, norm_type, [-1], True)
    return self.index_put_([indices], torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)))")
      .alias("aten::_no_grad_embedding_renorm_");
  table.composite("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor", R"(
    if dim is None:
        return self.flatten().gather(0, indices.flatten())
    sizes, index_sizes = self.size(), indices.size()
    sizes[dim] = index_sizes[dim]
    index_sizes = torch._infer_size(sizes, index_sizes)
    sizes = index_sizes[:]
    sizes[dim] = self.size(dim)
    positions = torch.where(indices < 0, indices + self.size(dim), indices)
    return self.expand(sizes).gather(dim, positions.expand(index_sizes)))");
}

Combine combine_named(const std::string& name) {
  if (name == "replace") return Combine::Replace;
  if (name == "sum" || name == "add") return Combine::Add;
  if (name == "prod" || name == "multiply") return Combine::Multiply;
  if (name == "amax" || name == "max") return Combine::Max;
  if (name != "amin" && name != "min") fail("'{}' is not a reduction", name);
  return Combine::Min;
}

Specs scatter_rule(Args args) {
  const TensorSpec self = args.spec(0);
  if (args.spec(3).dtype != self.dtype) fail("expected {} values, found {}", self.dtype, args.spec(3).dtype);
  check_index_within(args, 0, axis_of(args));
  check_index_within(args, 3, -1);
  if (self.numel() == 0 && args.spec(2).numel() != 0) fail("no index is in range for shape {}", self.sizes);
  combine_named(args.string(4));
  return TensorSpec(self.dtype, self.sizes);
}

void scatter_into(const Tensor& tensor, const Tensor& source, Args args, Steps& steps) {
  const AxisIndex index{with_an_axis(args.tensor(2)), axis_of(args)};
  if (index.positions.numel() == 0) return;
  const Sizes& sizes = index.positions.sizes();
  const Tensor target = with_an_axis(tensor);
  const Tensor values = with_an_axis(source);
  const Tensor offsets = offsets_into(target, {&index, 1}, Negatives::Refused, steps);
  write_at_offsets(values.view(sizes, values.strides(), values.offset()),
                   origins_along(target, index.axis, sizes), offsets, combine_named(args.string(4)), steps);
}

void scatter(Args args, Outputs outputs, Steps& steps) {
  steps.copy(args.tensor(0), outputs[0]);
  scatter_into(outputs[0], args.tensor(3), args, steps);
}

Value scatter_in_place(Args args) {
  scatter_rule(args);
  const Tensor& target = args.tensor(0);
  ImmediateSteps steps;
  scatter_into(target, apart_from(target, args.tensor(3)), args, steps);
  return args[0];
}

// Declares an operator and its in-place form. Both end in a call of the same form of `callee`.
void declare_both_forms(Table& table, std::string_view name, std::string_view parameters,
                        std::string_view callee, std::string_view arguments) {
  const size_t dot = std::min(name.find('.'), name.size());
  for (const auto& [suffix, self] : {std::pair("", "Tensor"), std::pair("_", "Tensor(a!)")}) {
    table.composite(text("aten::{0}{1}{2}({3} self, int dim, Tensor index, {4}) -> {3}", name.substr(0, dot),
                         suffix, name.substr(dot), self, parameters),
                    text("return {}{}(self, dim, {})", callee, suffix, arguments));
  }
}

void declare_scatter_core(Table& table) {
  constexpr const char* kParameters = "int dim, Tensor index, Tensor src, str reduce";
  table.kernel(text("relight::scatter(Tensor self, {}) -> Tensor", kParameters), scatter_rule, scatter);
  table
      .function(text("relight::scatter_in_place(Tensor(a!) self, {}) -> Tensor(a!)", kParameters),
                scatter_in_place)
      .impure();
  table.composite(text("relight::scatter_(Tensor(a!) self, {}) -> Tensor(a!)", kParameters), R"(
    if ops.relight.is_mostly_kept(self, index.numel()):
        return ops.relight.scatter_in_place(self, dim, index, src, reduce)
    return self.copy_(ops.relight.scatter(self, dim, index, src, reduce)))");
}

void declare_scatters(Table& table) {
  const auto declare = [&](const char* name, const char* rest, const char* source, const char* reduce) {
    declare_both_forms(table, name, rest, "ops.relight.scatter", text("index, {}, {}", source, reduce));
  };
  const char* constant = "self.new_full([], value).expand_as(index)";
  declare("scatter.src", "Tensor src", "src", "'replace'");
  declare("scatter.value", "Scalar value", constant, "'replace'");
  declare("scatter.reduce", "Tensor src, *, str reduce", "src", "reduce");
  declare("scatter.value_reduce", "Scalar value, *, str reduce", constant, "reduce");
  declare("scatter_add", "Tensor src", "src", "'sum'");
  table
      .composite(
          "aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, "
          "bool include_self=True) -> Tensor",
          R"(
    start = self
    if not include_self:
        if reduce in ["sum", "mean", "prod"]:
            start = self.scatter(dim, index, 1 if reduce == "prod" else 0)
        elif self.is_floating_point():
            start = self.scatter(dim, index, float("-inf") if reduce == "amax" else float("inf"))
        else:
            start = self.scatter(dim, index, src)
    if reduce != "mean":
        return ops.relight.scatter(start, dim, index, src, reduce)
    counts = torch.full(self.size(), int(include_self)).scatter(dim, index, 1, reduce="add").clamp_min(1)
    sums = start.scatter_add(dim, index, src)
    if self.is_floating_point() or self.is_complex():
        return sums / counts
    return torch.floor_divide(sums, counts).to(self.dtype))")
      .in_place();
}

void declare_slice_writes(Table& table) {
  table.composite("relight::spread_index(Tensor self, int dim, Tensor index, Tensor source) -> Tensor", R"(
    sizes = torch.atleast_1d(self).size()
    sizes[dim] = index.numel()
    if index.dim() > 1 or torch.atleast_1d(source).size() != sizes:
        raise RuntimeError("expected a vector of indices and a source of shape {}, found {} and {}".format(
            sizes, index.size(), source.size()))
    line = [1] * len(sizes)
    line[dim] = index.numel()
    return index.view(line).expand(sizes))");
  const auto declare = [&](const char* name, const char* rest, const char* callee, const char* arguments) {
    declare_both_forms(table, name, text("Tensor source{}", rest), callee,
                       text("ops.relight.spread_index(self, dim, index, source), {}", arguments));
  };
  declare("index_copy", "", "torch.scatter", "source");
  declare("index_add", ", *, Scalar alpha=1", "torch.scatter_add",
          "source if alpha == 1 else source * source.new_full([], alpha)");
  declare("index_reduce", ", str reduce, *, bool include_self=True", "torch.scatter_reduce",
          "source, reduce, include_self=include_self");
  table.composite("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", R"(
    classes = int(self.max()) + 1 if num_classes == -1 else num_classes
    return torch.zeros(self.size() + [classes], dtype=4).scatter(-1, self.unsqueeze(-1), 1))");
}

// The modes are sum, mean and max. Only PyTorch's own backward pass reads the last three results.
void declare_embedding_bag(Table& table) {
  table.composite(
      "aten::embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, "
      "bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False) -> (Tensor, Tensor, Tensor, Tensor)",
      "return torch.embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, False, per_sample_weights, include_last_offset, None)");
  table.composite(
      "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq, int mode, "
      "bool sparse, Tensor? per_sample_weights, bool include_last_offset, int? padding_idx) -> (Tensor, Tensor, Tensor, Tensor)",
      R"(
    count = offsets.size(0) - int(include_last_offset)
    ids = indices.flatten()
    rows = torch.embedding(weight, ids, -1, scale_grad_by_freq)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape([ids.size(0), 1])
    bags = torch.searchsorted(offsets, torch.arange(ids.size(0)), right=True) - 1
    if padding_idx is not None:
        bags = bags.masked_fill(ids == padding_idx % weight.size(0), count)
    reduce = ["sum", "mean", "amax"][mode]
    result = weight.new_zeros([count + 1, weight.size(1)]).index_reduce(0, bags, rows, reduce, include_self=False)
    return result[:count], bags[:0], bags[:0], bags[:0])");
}

// A copy of `self` in which one view is overwritten.
void declare_view_write(Table& table, const char* name, const char* parameters, const char* arguments) {
  table.composite(text("aten::{}_scatter(Tensor self, Tensor src, {}) -> Tensor", name, parameters),
                  text(R"(
    result = self.clone()
    part = torch.{}(result, {})
    if not part.is_same_size(src):
        raise RuntimeError("expected a source of shape {{}}, found {{}}".format(part.size(), src.size()))
    part.copy_(src)
    return result)",
                       name, arguments));
}

}  // namespace

void declare_gather_scatter(Table& table) {
  declare_gathers(table);
  declare_scatter_core(table);
  declare_scatters(table);
  declare_slice_writes(table);
  declare_embedding_bag(table);
  declare_view_write(table, "slice", "int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1",
                     "dim, start, end, step");
  declare_view_write(table, "select", "int dim, SymInt index", "dim, index");
  declare_view_write(table, "diagonal", "int offset=0, int dim1=0, int dim2=1", "offset, dim1, dim2");
}

}  // namespace rl::ops
