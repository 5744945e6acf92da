// Joining, repeating and reordering tensors.
#include <algorithm>

#include "base/convert.h"
#include "ops/indexed.h"
#include "ops/memory_format.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// A tensor of shape [0] may be joined to anything, and adds nothing.
bool is_placeholder(const TensorSpec& part) { return part.rank() == 1 && part.size(0) == 0; }

Shape joined_sizes(const std::vector<TensorSpec>& parts, int64_t dim) {
  const auto model = std::ranges::find_if_not(parts, is_placeholder);
  if (model == parts.end()) return {0};
  if (model->rank() == 0) fail("0-d tensors cannot be joined");
  const int64_t axis = wrap_axis(dim, model->rank());
  Shape sizes = model->sizes;
  sizes[axis] = 0;
  for (const TensorSpec& part : parts) {
    if (is_placeholder(part)) continue;
    bool fits = part.rank() == model->rank();
    for (int64_t other = 0; fits && other < part.rank(); ++other)
      fits = other == axis || part.size(other) == sizes[other];
    if (!fits) fail("shapes {} and {} cannot be joined along dimension {}", model->sizes, part.sizes, axis);
    sizes[axis] += part.size(axis);
  }
  return sizes;
}

Specs cat_rule(Args args) {
  const std::vector<TensorSpec> parts = args.specs(0);
  if (parts.empty()) fail("expected at least one tensor");
  DType dtype = parts[0].dtype;
  MemoryFormat format = suggested_format(parts[0]);
  for (const TensorSpec& part : parts) {
    dtype = promote(dtype, part.dtype);
    if (format != MemoryFormat::Contiguous && suggested_format(part) != format)
      format = MemoryFormat::Contiguous;
  }
  return in_format(dtype, joined_sizes(parts, args.integer(1)), format);
}

void cat(Args args, Outputs outputs, Steps& steps) {
  const int64_t axis = wrap_axis(args.integer(1), outputs[0].rank());
  int64_t start = 0;
  for (const Tensor& part : args.tensors(0)) {
    if (part.numel() == 0) continue;
    steps.copy(part, narrowed(outputs[0], axis, start, part.size(axis)));
    start += part.size(axis);
  }
}

void declare_cat(Table& table) {
  table.kernel("aten::cat(Tensor[] tensors, int dim=0) -> Tensor", cat_rule, cat)
      .alias("aten::concat")
      .alias("aten::concatenate");
  table.composite("aten::stack(Tensor[] tensors, int dim=0) -> Tensor", R"(
    for tensor in tensors:
        if not tensor.is_same_size(tensors[0]):
            raise RuntimeError("shapes {} and {} differ".format(tensors[0].size(), tensor.size()))
    return torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim))");
  table
      .composite("aten::vstack(Tensor[] tensors) -> Tensor", "return torch.cat(torch.atleast_2d(tensors), 0)")
      .alias("aten::row_stack");
  table.composite("aten::hstack(Tensor[] tensors) -> Tensor",
                  "return torch.cat(torch.atleast_1d(tensors), 0 if tensors[0].dim() <= 1 else 1)");
  table.composite("aten::dstack(Tensor[] tensors) -> Tensor",
                  "return torch.cat(torch.atleast_3d(tensors), 2)");
  table.composite("aten::column_stack(Tensor[] tensors) -> Tensor",
                  "return torch.cat([x.reshape([x.numel(), 1]) if x.dim() <= 1 else x for x in tensors], 1)");
  table.composite("aten::cartesian_prod(Tensor[] tensors) -> Tensor", R"(
    if len(tensors) == 1:
        return tensors[0]
    return torch.stack([grid.flatten() for grid in torch.meshgrid(tensors)], 1))");
  table.composite("aten::block_diag(Tensor[] tensors) -> Tensor", R"(
    blocks = torch.atleast_2d(tensors)
    before, after = 0, sum([block.size(1) for block in blocks])
    bands: List[Tensor] = []
    for block in blocks:
        if block.dim() != 2:
            raise RuntimeError("expected at most 2 dimensions, found shape {}".format(block.size()))
        after -= block.size(1)
        bands.append(torch.constant_pad_nd(block, [before, after]))
        before += block.size(1)
    return torch.cat(bands))");
}

// Each position, as many times as the argument says.
Value repeated_positions(Args args) {
  check_index_dtype(args.tensor(0).dtype());
  if (args.tensor(0).rank() != 1)
    fail("expected a vector of repeats, found shape {}", args.tensor(0).sizes());
  const Tensor repeats = converted(args.tensor(0), DType::Int64);
  const std::span<const int64_t> counts(repeats.data<int64_t>(), repeats.numel());
  int64_t total = 0;
  for (const int64_t count : counts) {
    if (count < 0 || count > INT64_MAX - total) fail("cannot repeat {} times", count);
    total += count;
  }
  if (args.has(1) && args.integer(1) != total)
    fail("output_size is {}, but the repeats add up to {}", args.integer(1), total);
  const Tensor positions = Tensor::empty(DType::Int64, {total});
  int64_t* next = positions.mutable_data<int64_t>();
  for (size_t i = 0; i < counts.size(); ++i) next = std::fill_n(next, counts[i], i);
  return converted(positions, args.tensor(0).dtype());
}

void declare_repeats(Table& table) {
  table.composite("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor", R"(
    if len(repeats) < self.dim() or min(repeats + [0]) < 0:
        raise RuntimeError("a tensor of shape {} cannot be repeated {} times".format(self.size(), repeats))
    sizes = [1] * (len(repeats) - self.dim()) + self.size()
    single: List[int] = []
    spread: List[int] = []
    for axis in range(len(sizes)):
        single += [1, sizes[axis]]
        spread += [repeats[axis], sizes[axis]]
    copies = self.view(single).expand(spread).clone(memory_format=0)
    return copies.view([repeats[axis] * sizes[axis] for axis in range(len(sizes))]))");
  table.composite("aten::tile(Tensor self, SymInt[] dims) -> Tensor",
                  "return self.repeat([1] * (self.dim() - len(dims)) + dims)");
  table.function("aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
                 repeated_positions);
  table.composite(
      "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
      R"(
    source = self.flatten() if dim is None else self
    axis = 0 if dim is None else dim
    positions = torch.repeat_interleave(repeats.expand([source.size(axis)]), output_size=output_size)
    return source.index_select(axis, positions))");
  table.composite(
      "aten::repeat_interleave.self_int(Tensor self, SymInt repeats, int? dim=None, *, SymInt? output_size=None) -> Tensor",
      R"(
    source = self.flatten() if dim is None else self
    axis = 0 if dim is None else ops.relight.wrap_axis(dim, self.dim())
    if repeats < 0 or (output_size is not None and output_size != repeats * source.size(axis)):
        raise RuntimeError("{} repeats are negative or do not give output_size".format(repeats))
    sizes = source.size()
    sizes.insert(axis + 1, repeats)
    return source.unsqueeze(axis + 1).expand(sizes).clone(memory_format=0).flatten(axis, axis + 1))");
}

void declare_flips(Table& table) {
  table.composite("aten::flip(Tensor self, int[] dims) -> Tensor", R"(
    axes = [ops.relight.wrap_axis(dim, self.dim()) for dim in dims]
    if self.dim() == 0 or len(axes) == 0:
        return self.clone()
    result = self
    for axis in axes:
        if axes.count(axis) > 1:
            raise RuntimeError("dimension {} is named twice".format(axis))
        result = result.index_select(axis, torch.arange(self.size(axis) - 1, -1, -1))
    return ops.relight.laid_out_like(result, self))");
  table.composite("aten::flipud(Tensor self) -> Tensor", "return self.flip([0])");
  table.composite("aten::fliplr(Tensor self) -> Tensor", "return self.flip([1])");
  table.composite("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", R"(
    if len(dims) != 2 or ops.relight.wrap_axis(dims[0], self.dim()) == ops.relight.wrap_axis(dims[1], self.dim()):
        raise RuntimeError("expected two different dimensions, found {}".format(dims))
    if k % 2 == 1:
        return self.flip([dims[1] if k % 4 == 1 else dims[0]]).transpose(dims[0], dims[1])
    return self.flip(dims) if k % 4 == 2 else self.clone(memory_format=0))");
  table.composite("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", R"(
    axes = [0] if len(dims) == 0 else dims
    if len(shifts) != len(axes):
        raise RuntimeError("shifts {} and dimensions {} differ in length".format(shifts, dims))
    if self.numel() == 0:
        return self.clone()
    result = self.reshape([-1]) if len(dims) == 0 else self
    for i in range(len(axes)):
        cut = -shifts[i] % result.size(axes[i])
        result = torch.cat([torch.slice(result, axes[i], cut), torch.slice(result, axes[i], 0, cut)], axes[i])
    return result.view(self.size()) if len(dims) == 0 else result)");
}

void declare_diff(Table& table) {
  table.composite(
      "aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor", R"(
    if n < 0:
        raise RuntimeError("the order cannot be negative, found {}".format(n))
    if n == 0:
        return self.clone()
    result = self if prepend is None else torch.cat([prepend, self], dim)
    result = result if append is None else torch.cat([result, append], dim)
    for _ in range(min(n, result.size(dim))):
        later, earlier = torch.slice(result, dim, 1), torch.slice(result, dim, 0, -1)
        result = later != earlier if result.dtype == 11 else later - earlier
    return result)");
}

// Central differences on an even grid, and one-sided ones at its ends.
void declare_finite_differences(Table& table) {
  table.composite("relight::slopes(Tensor self, int dim, Scalar spacing, int edge_order) -> Tensor", R"(
    if edge_order not in [1, 2] or self.size(dim) <= edge_order:
        raise RuntimeError("expected an edge order of 1 or 2 and more points than that, found {} and {}".format(
            edge_order, self.size(dim)))
    f = self.movedim(dim, 0)
    if edge_order == 1:
        first, last = f[1:2] - f[:1], f[-1:] - f[-2:-1]
    else:
        first, last = 2.0 * f[1:2] - 1.5 * f[:1] - 0.5 * f[2:3], 1.5 * f[-1:] - 2.0 * f[-2:-1] + 0.5 * f[-3:-2]
    parts = [first / spacing, (f[2:] - f[:-2]) / 2 / spacing, last / spacing]
    return torch.cat([part.movedim(0, dim) for part in parts], dim))");
  table.composite(
      "aten::gradient.scalarint(Tensor self, *, Scalar? spacing=None, int? dim=None, int edge_order=1) -> Tensor[]",
      R"(
    dims = list(range(self.dim())) if dim is None else [dim]
    if spacing is None:
        return torch.gradient(self, dim=dims, edge_order=edge_order)
    return torch.gradient(self, spacing=spacing, dim=dims, edge_order=edge_order))");
  table.composite(
      "aten::gradient.scalararray(Tensor self, *, Scalar spacing, int[] dim, int edge_order=1) -> Tensor[]",
      "return [ops.relight.slopes(self, axis, spacing, edge_order) for axis in dim]");
  table.composite("aten::gradient.array(Tensor self, *, int[] dim, int edge_order=1) -> Tensor[]",
                  "return torch.gradient(self, spacing=1, dim=dim, edge_order=edge_order)");
}

}  // namespace

void declare_joining(Table& table) {
  declare_finite_differences(table);
  declare_diff(table);
  declare_cat(table);
  declare_repeats(table);
  declare_flips(table);
}

}  // namespace rl::ops
