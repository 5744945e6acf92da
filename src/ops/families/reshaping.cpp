// Rearrangements that are written over the core views.
#include <utility>

#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Value flattened_sizes(Args args) {
  Shape sizes = args.shape(0);
  const int64_t first = wrap_axis(args.integer(1), std::ssize(sizes));
  const int64_t last = wrap_axis(args.integer(2), std::ssize(sizes));
  if (first > last) fail("the first dimension, {}, comes after the last, {}", first, last);
  if (sizes.empty()) sizes.push_back(1);
  for (int64_t axis = last; axis > first; --axis) {
    sizes[first] *= sizes[axis];
    sizes.erase_at(axis);
  }
  return ir::to_value(sizes);
}

Value unflattened_sizes(Args args) {
  Shape sizes = args.shape(0);
  Shape parts = args.shape(2);
  if (sizes.empty() || parts.empty()) fail("cannot split a dimension of shape {} into {}", sizes, parts);
  const int64_t axis = wrap_axis(args.integer(1), std::ssize(sizes));
  for (Dim& part : parts) {
    if (part < 0 && part == -1 && product_of(parts) != 0) part = sizes[axis] / -product_of(parts);
  }
  if (product_of(parts) != sizes[axis])
    fail("cannot split dimension {} of shape {} into {}", axis, sizes, args.shape(2));
  sizes.erase_at(axis);
  for (size_t i = 0; i < parts.size(); ++i) sizes.insert_at(axis + i, parts[i]);
  return ir::to_value(sizes);
}

void declare_reshapes(Table& table) {
  table.composite("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", R"(
    if ops.relight.can_view(self, shape):
        return self.view(shape)
    return self.clone(memory_format=0).view(shape))");
  table.function("relight::flattened_sizes(int[] sizes, int first, int last) -> int[]", flattened_sizes)
      .symbolic();
  table.composite("aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
                  R"(
    sizes = ops.relight.flattened_sizes(self.size(), start_dim, end_dim)
    return self if len(sizes) == self.dim() else self.reshape(sizes))");
  table.function("relight::unflattened_sizes(int[] sizes, int dim, int[] parts) -> int[]", unflattened_sizes)
      .symbolic();
  table.composite("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)",
                  "return self.view(ops.relight.unflattened_sizes(self.size(), dim, sizes))");
  table.composite("aten::ravel(Tensor(a) self) -> Tensor(a)", "return self.contiguous().view([-1])");
  table.composite("aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor", "return self.view(size)");
  table.composite("aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)",
                  "return self.view(other.size())");
  table.composite("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
                  "return self.reshape(other.size())");
}

void declare_least_ranks(Table& table) {
  table.composite("aten::atleast_1d(Tensor self) -> Tensor",
                  "return self.unsqueeze(0) if self.dim() == 0 else self");
  table.composite("aten::atleast_2d(Tensor self) -> Tensor",
                  "return torch.atleast_1d(self).unsqueeze(0) if self.dim() < 2 else self");
  table.composite("aten::atleast_3d(Tensor self) -> Tensor",
                  "return torch.atleast_2d(self).unsqueeze(2) if self.dim() < 3 else self");
  for (const int rank : {1, 2, 3}) {
    table.composite(text("aten::atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank),
                    text("return [torch.atleast_{}d(tensor) for tensor in tensors]", rank));
  }
}

// The permutation that takes some axes to new places and keeps the others in order.
Value moved_axes(Args args) {
  const int64_t rank = args.integer(0);
  const Sizes sources = args.integers(1);
  const Sizes targets = args.integers(2);
  if (sources.size() != targets.size())
    fail("sources {} and destinations {} differ in length", sources, targets);
  if (rank < 0 || rank > static_cast<int64_t>(kMaxRank)) fail("a tensor cannot have {} dimensions", rank);
  Sizes order(rank + 1, -1);
  Sizes is_moved(rank + 1);
  for (size_t i = 0; i < sources.size(); ++i) {
    const int64_t source = wrap_axis(sources[i], rank);
    if (std::exchange(order[wrap_axis(targets[i], rank)], source) >= 0 || is_moved[source]++) {
      fail("sources {} or destinations {} name a dimension twice", sources, targets);
    }
  }
  order.pop_back();
  int64_t next = 0;
  for (int64_t& axis : order) {
    while (axis < 0 && is_moved[next]) ++next;
    if (axis < 0) axis = next++;
  }
  return order;
}

void declare_transposes(Table& table) {
  table.composite("aten::t(Tensor(a) self) -> Tensor(a)", R"(
    if self.dim() > 2:
        raise RuntimeError("expected at most 2 dimensions, found shape {}".format(self.size()))
    return self.transpose(0, -1))");
  for (const char* overload : {"", ".a"}) {
    table.composite(text("aten::numpy_T{}(Tensor(a) self) -> Tensor(a)", overload),
                    "return self.permute([-1 - axis for axis in range(self.dim())])");
    table.composite(text("aten::mT{}(Tensor(a) self) -> Tensor(a)", overload),
                    "return self if self.dim() == 0 else self.transpose(-2, -1)");
    table.composite(text("aten::mH{}(Tensor(a) self) -> Tensor(a)", overload), "return torch.adjoint(self)");
    table.composite(text("aten::matrix_H{}(Tensor(a) self) -> Tensor(a)", overload),
                    "return torch.adjoint(self)");
  }
  table.composite("aten::adjoint(Tensor(a) self) -> Tensor(a)", "return torch.mT(self).conj()");
  table.composite("aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)",
                  "return self.transpose(axis0, axis1)");
  table.composite("aten::swapdims(Tensor(a) self, int dim0, int dim1) -> Tensor(a)",
                  "return self.transpose(dim0, dim1)");
  table.function("relight::moved_axes(int rank, int[] source, int[] destination) -> int[]", moved_axes);
  table
      .composite("aten::movedim.int(Tensor(a) self, int source, int destination) -> Tensor(a)",
                 "return self.permute(ops.relight.moved_axes(self.dim(), [source], [destination]))")
      .alias("aten::moveaxis");
  table
      .composite("aten::movedim.intlist(Tensor(a) self, int[] source, int[] destination) -> Tensor(a)",
                 "return self.permute(ops.relight.moved_axes(self.dim(), source, destination))")
      .alias("aten::moveaxis");
}

void declare_broadcasts(Table& table) {
  table.composite("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
                  "return self.expand(other.size())");
  table.composite("aten::broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)",
                  "return self.expand(size)");
  table.composite("aten::broadcast_tensors(Tensor[] tensors) -> Tensor[]", R"(
    sizes: List[int] = []
    for tensor in tensors:
        sizes = torch._infer_size(sizes, tensor.size())
    return [tensor.expand(sizes) for tensor in tensors])");
  table.composite("aten::meshgrid(Tensor[] tensors) -> Tensor[]", R"(
    sizes = [tensor.numel() for tensor in tensors]
    grids: List[Tensor] = []
    for axis in range(len(tensors)):
        if tensors[axis].dim() > 1 or tensors[axis].dtype != tensors[0].dtype:
            raise RuntimeError("expected vectors of one dtype")
        line = [1] * len(tensors)
        line[axis] = sizes[axis]
        grids.append(tensors[axis].view(line).expand(sizes))
    return grids)");
  table.composite("aten::meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]", R"(
    if indexing != "ij" and indexing != "xy":
        raise RuntimeError("indexing must be 'ij' or 'xy', found '{}'".format(indexing))
    grids = torch.meshgrid(tensors)
    if indexing == "xy" and len(tensors) > 1:
        grids = [grid.transpose(0, 1) for grid in grids]
    return grids)");
}

void declare_shuffles(Table& table) {
  table.composite("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", R"(
    r = upscale_factor
    if self.dim() < 3 or r <= 0 or self.size(-3) % (r * r) != 0:
        raise RuntimeError("the channels of shape {} do not divide by {} squared".format(self.size(), r))
    lead, c, h, w = self.size()[:-3], self.size(-3) // (r * r), self.size(-2), self.size(-1)
    blocks = self.view(lead + [c, r, r, h, w]).movedim([-4, -3], [-3, -1])
    result = blocks.clone(memory_format=0).view(lead + [c, h * r, w * r])
    return result.contiguous(memory_format=ops.relight.suggested_format(self)))");
  table.composite("aten::pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor", R"(
    r = downscale_factor
    if self.dim() < 3 or r <= 0 or self.size(-2) % r != 0 or self.size(-1) % r != 0:
        raise RuntimeError("the height and width of shape {} do not divide by {}".format(self.size(), r))
    lead, c, h, w = self.size()[:-3], self.size(-3), self.size(-2) // r, self.size(-1) // r
    blocks = self.view(lead + [c, h, r, w, r]).movedim([-3, -1], [-4, -3])
    result = blocks.clone(memory_format=0).view(lead + [c * r * r, h, w])
    return result.contiguous(memory_format=ops.relight.suggested_format(self)))");
  table
      .composite("aten::channel_shuffle(Tensor self, SymInt groups) -> Tensor", R"(
    if self.dim() < 3 or groups <= 0 or self.size(1) % groups != 0:
        raise RuntimeError("the channels of shape {} do not divide into {} groups".format(self.size(), groups))
    result = self.unflatten(1, [groups, -1]).transpose(1, 2).clone(memory_format=0).view(self.size())
    return result.contiguous(memory_format=ops.relight.suggested_format(self)))")
      .alias("aten::native_channel_shuffle");
}

void declare_aliases(Table& table) {
  table.composite("prim::data(Tensor(a) a) -> Tensor(a)", "return a.detach()");
  table.composite("aten::lift_fresh(Tensor(a) self) -> Tensor(a)", "return self")
      .alias("aten::resolve_conj")
      .alias("aten::resolve_neg");
  table.composite("aten::real(Tensor(a) self) -> Tensor(a)",
                  "return torch.view_as_real(self).select(-1, 0) if self.is_complex() else self");
  table.composite("aten::imag(Tensor(a) self) -> Tensor(a)", "return torch.view_as_real(self).select(-1, 1)");
}

// NAME_copy gives what the view NAME shows, in memory of its own.
void declare_view_copies(Table& table) {
  const auto declare = [&](const char* head, const char* view) {
    table.composite(text("aten::{} -> Tensor", head), text("return torch.{}.clone(memory_format=0)", view));
  };
  declare("alias_copy(Tensor self)", "alias(self)");
  declare("as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None)",
          "as_strided(self, size, stride, storage_offset)");
  declare("t_copy(Tensor self)", "t(self)");
  declare("view_copy(Tensor self, SymInt[] size)", "reshape(self, size)");
  declare("expand_copy(Tensor self, SymInt[] size, *, bool implicit=False)", "expand(self, size)");
  declare("permute_copy(Tensor self, int[] dims)", "permute(self, dims)");
  declare("transpose_copy.int(Tensor self, int dim0, int dim1)", "transpose(self, dim0, dim1)");
  declare("squeeze_copy(Tensor self)", "squeeze(self)");
  declare("squeeze_copy.dim(Tensor self, int dim)", "squeeze(self, dim)");
  declare("squeeze_copy.dims(Tensor self, int[] dim)", "squeeze(self, dim)");
  declare("unsqueeze_copy(Tensor self, int dim)", "unsqueeze(self, dim)");
  declare("diagonal_copy(Tensor self, int offset=0, int dim1=0, int dim2=1)",
          "diagonal(self, offset, dim1, dim2)");
  declare("unfold_copy(Tensor self, int dimension, int size, int step)",
          "unfold(self, dimension, size, step)");
  table.composite("aten::unbind_copy.int(Tensor self, int dim=0) -> Tensor[]",
                  "return [part.clone(memory_format=0) for part in self.unbind(dim)]");
  table.composite("aten::split_with_sizes_copy(Tensor self, SymInt[] split_sizes, int dim=0) -> Tensor[]",
                  "return [part.clone(memory_format=0) for part in self.split(split_sizes, dim)]");
}

}  // namespace

void declare_reshaping(Table& table) {
  declare_reshapes(table);
  declare_least_ranks(table);
  declare_transposes(table);
  declare_broadcasts(table);
  declare_shuffles(table);
  declare_aliases(table);
  declare_view_copies(table);
}

}  // namespace rl::ops
