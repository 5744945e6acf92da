// x[indices] and x[indices] = values, where each index is None, a tensor of integers or a mask.
#include <algorithm>

#include "base/convert.h"
#include "ops/indexed.h"
#include "ops/memory_format.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// What integer indices select. Their common shape takes the place of the indexed dimensions if those are
// neighbours, and otherwise comes first.
class Selection {
 public:
  Selection(const TensorSpec& tensor, const Values& indices) : origins_(tensor) {
    if (std::ssize(indices) > tensor.rank())
      fail("{} indices are too many for shape {}", indices.size(), tensor.sizes);
    Shape common;
    for (int64_t axis = std::ssize(indices) - 1; axis >= 0; --axis) {
      if (indices[axis].is_none()) continue;
      const TensorSpec index = ir::spec_of(indices[axis]);
      check_index_dtype(index.dtype);
      common = broadcast(index.sizes, common);
      axes_.insert_at(0, axis);
      origins_.sizes.erase_at(axis);
      origins_.strides.erase_at(axis);
    }
    if (axes_.empty()) fail("expected at least one index");
    const int64_t place = axes_.back() - axes_[0] + 1 == std::ssize(axes_) ? axes_[0] : 0;
    trailing_ = origins_.rank() - place;
    for (size_t i = 0; i < common.size(); ++i) {
      origins_.sizes.insert_at(place + i, common[i]);
      origins_.strides.insert_at(place + i, 0);
    }
    if (tensor.numel() == 0 && origins_.numel() != 0) fail("no index is in range for shape {}", tensor.sizes);
  }

  const Sizes& axes() const { return axes_; }
  const TensorSpec& origins() const { return origins_; }

  // An index, with its dimensions where they broadcast against the selection.
  TensorSpec aligned(const Value& index) const {
    TensorSpec spec = ir::spec_of(index);
    spec.sizes.resize(spec.sizes.size() + trailing_, 1);
    spec.strides.resize(spec.sizes.size(), 0);
    return spec;
  }

  Tensor offsets(const Tensor& tensor, const Values& indices, Steps& steps) const {
    std::vector<AxisIndex> all;
    for (const int64_t axis : axes_)
      all.push_back({seen_as(indices[axis].tensor(), aligned(indices[axis])), axis});
    return offsets_into(tensor, all, Negatives::FromEnd, steps);
  }

 private:
  TensorSpec origins_;
  Sizes axes_;
  int64_t trailing_;
};

Specs index_rule(Args args) {
  const Selection selection(args.spec(0), args[1].items());
  std::vector<TensorSpec> operands = {selection.origins()};
  for (const int64_t axis : selection.axes()) operands.push_back(selection.aligned(args[1].items()[axis]));
  return following(operands[0].dtype, operands[0].sizes, operands);
}

void read(Args args, Outputs outputs, Steps& steps) {
  const Selection selection(args.spec(0), args[1].items());
  const Tensor offsets = selection.offsets(args.tensor(0), args[1].items(), steps);
  read_at_offsets(seen_as(args.tensor(0), selection.origins()), offsets, outputs[0], steps);
}

Specs index_put_rule(Args args) {
  const TensorSpec self = args.spec(0);
  const TensorSpec values = args.spec(2);
  if (values.dtype != self.dtype) fail("expected {} values, found {}", self.dtype, values.dtype);
  check_broadcasts_to(values.sizes, Selection(self, args[1].items()).origins().sizes);
  return shaped_like(self, self.dtype, MemoryFormat::Preserve);
}

Tensor expanded(const Tensor& tensor, const Sizes& sizes) {
  Sizes strides(sizes.size());
  for (int64_t back = 1; back <= tensor.rank(); ++back) {
    if (tensor.size(-back) != 1) strides[sizes.size() - back] = tensor.stride(-back);
  }
  return tensor.view(sizes, strides, tensor.offset());
}

void put_into(const Tensor& target, const Tensor& values, Args args, Steps& steps) {
  const Selection selection(TensorSpec(target), args[1].items());
  const Tensor origins = seen_as(target, selection.origins());
  if (origins.numel() == 0) return;
  const Tensor offsets = selection.offsets(target, args[1].items(), steps);
  write_at_offsets(expanded(values, origins.sizes()), origins, offsets,
                   args.flag(3) ? Combine::Add : Combine::Replace, steps);
}

void write(Args args, Outputs outputs, Steps& steps) {
  steps.copy(args.tensor(0), outputs[0]);
  put_into(outputs[0], args.tensor(2), args, steps);
}

Value write_in_place(Args args) {
  index_put_rule(args);
  const Tensor& target = args.tensor(0);
  ImmediateSteps steps;
  put_into(target, apart_from(target, args.tensor(2)), args, steps);
  return args[0];
}

Value selected_count(Args args) {
  return ir::to_value(Selection(args.spec(0), args[1].items()).origins().numel());
}

// One row for each dimension, and one column for each element that is not zero.
Tensor nonzero_coordinates(const Tensor& tensor) {
  const Tensor mask = converted(tensor, DType::Bool);
  const std::span<const uint8_t> flags(mask.data<uint8_t>(), mask.numel());
  const int64_t count = std::ssize(flags) - std::ranges::count(flags, 0);
  Tensor result = Tensor::empty(DType::Int64, {mask.rank(), count});
  int64_t* column = result.mutable_data<int64_t>();
  Sizes place(mask.rank());
  for (const uint8_t flag : flags) {
    for (int64_t axis = 0; flag && axis < mask.rank(); ++axis) column[axis * count] = place[axis];
    column += flag && mask.rank() ? 1 : 0;
    for (int64_t axis = mask.rank() - 1; axis >= 0 && ++place[axis] == mask.size(axis); --axis)
      place[axis] = 0;
  }
  return result;
}

Value nonzero(Args args) {
  const Tensor rows = nonzero_coordinates(args.tensor(0));
  return rows.view({rows.size(1), rows.size(0)}, {1, rows.stride(0)}, 0);
}

bool is_mask(const Value& index) {
  if (index.is_none()) return false;
  const DType dtype = ir::spec_of(index).dtype;
  return dtype == DType::Bool || dtype == DType::UInt8;
}

Value without_masks(Args args) {
  const Sizes& sizes = args.tensor(0).sizes();
  Values indices;
  for (const Value& index : args[1].items()) {
    if (!is_mask(index)) {
      indices.push_back(index);
      continue;
    }
    const Sizes& own = index.tensor().sizes();
    if (own.empty() || indices.size() + own.size() > sizes.size() ||
        !std::equal(own.begin(), own.end(), &sizes[indices.size()])) {
      fail("a mask of shape {} does not fit shape {} at dimension {}", own, sizes, indices.size());
    }
    const Tensor rows = nonzero_coordinates(index.tensor());
    for (int64_t axis = 0; axis < rows.size(0); ++axis)
      indices.emplace_back(rows.view({rows.size(1)}, {1}, axis * rows.size(1)));
  }
  return Value::list(std::move(indices));
}

void declare_core(Table& table) {
  table.kernel("relight::index(Tensor self, Tensor?[] indices) -> Tensor", index_rule, read);
  table.kernel("relight::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate) -> Tensor",
               index_put_rule, write);
  table
      .function(
          "relight::index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate) -> Tensor(a!)",
          write_in_place)
      .impure();
  table.function("relight::selected_count(Tensor self, Tensor?[] indices) -> int", selected_count).symbolic();
  table.function("aten::nonzero(Tensor self) -> Tensor", nonzero).alias("aten::argwhere");
  table.function("relight::without_masks(Tensor self, Tensor?[] indices) -> Tensor?[]", without_masks);
  table
      .function("relight::has_mask(Tensor?[] indices) -> bool",
                [](Args args) -> Value { return std::ranges::any_of(args[0].items(), is_mask); })
      .symbolic();
  table
      .function("relight::as_optionals(Tensor[] indices) -> Tensor?[]",
                [](Args args) { return Value::list(args[0].items()); })
      .symbolic();
}

void declare_indexing(Table& table) {
  table.composite("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor", R"(
    integers = ops.relight.without_masks(self, indices) if ops.relight.has_mask(indices) else indices
    return ops.relight.index(self, integers))");
  table.composite("aten::index.Tensor_hacked_twin(Tensor self, Tensor[] indices) -> Tensor",
                  "return torch.index(self, ops.relight.as_optionals(indices))");
}

void declare_index_put(Table& table) {
  // One value under one mask needs no size that depends on the data.
  table.composite(
      "aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
      R"(
    if not ops.relight.has_mask(indices):
        return ops.relight.index_put(self, indices, values, accumulate)
    mask = indices[0]
    if mask is not None:
        if len(indices) == 1 and values.dim() == 0 and not accumulate and mask.size() == self.size()[:mask.dim()]:
            spread = mask.to(11).view(mask.size() + [1] * (self.dim() - mask.dim()))
            return ops.relight.laid_out_like(torch.where(spread, values.to(self.dtype), self), self)
    return ops.relight.index_put(self, ops.relight.without_masks(self, indices), values, accumulate))");
  table.composite(
      "aten::index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
      R"(
    if not ops.relight.has_mask(indices) and ops.relight.is_mostly_kept(self, ops.relight.selected_count(self, indices)):
        return ops.relight.index_put_(self, indices, values, accumulate)
    return ops.relight.assign(self, torch.index_put(self, indices, values, accumulate)))");
  table.composite(
      "aten::index_put.hacked_twin(Tensor self, Tensor[] indices, Tensor values, bool accumulate=False) -> Tensor",
      "return torch.index_put(self, ops.relight.as_optionals(indices), values, accumulate)");
  table.composite(
      "aten::index_put_.hacked_twin(Tensor(a!) self, Tensor[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
      "return torch.index_put_(self, ops.relight.as_optionals(indices), values, accumulate)");
  table.composite(
      "aten::_index_put_impl_(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False, "
      "bool unsafe=False) -> Tensor(a!)",
      "return torch.index_put_(self, indices, values, accumulate)");
}

void declare_flat_indexing(Table& table) {
  table.composite("aten::take(Tensor self, Tensor index) -> Tensor",
                  "return ops.relight.index(self.flatten(), ops.relight.as_optionals([index.contiguous()]))");
  table
      .composite("aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor", R"(
    indices = ops.relight.as_optionals([index.flatten()])
    flat = ops.relight.index_put(self.flatten(), indices, source.reshape([index.numel()]), accumulate)
    return ops.relight.laid_out_like(flat.view_as(self), self))")
      .in_place();
  table
      .composite("aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
                 R"(
    if index.dim() > 1 or value.dim() != 0:
        raise RuntimeError("expected a vector of indices and a 0-d value, found {} and {}".format(index.size(), value.size()))
    columns = torch.atleast_1d(self).transpose(-1, dim)
    # Through a mask, so that an index which repeats counts once in the value's gradient.
    none = torch.zeros([columns.size(-1)], dtype=11)
    chosen = ops.relight.index_put(none, ops.relight.as_optionals([index]), none.new_ones([]), False)
    filled = torch.where(chosen, value.to(self.dtype), columns).transpose(-1, dim)
    return ops.relight.laid_out_like(filled.view_as(self), self))")
      .in_place();
  table
      .composite("aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
                 "return self.index_fill(dim, index, self.new_full([], value))")
      .in_place();
}

void declare_masks(Table& table) {
  table.composite("aten::nonzero_numpy(Tensor self) -> Tensor[]",
                  "return torch.atleast_1d(self).nonzero().unbind(1)");
  table.composite("aten::where(Tensor condition) -> Tensor[]", "return torch.nonzero_numpy(condition)");
  table.composite("relight::masked_places(Tensor mask) -> Tensor", R"(
    if mask.dtype != 11:
        raise RuntimeError("the mask must be bool, found {}".format(ops.relight.dtype_name(mask.dtype)))
    return mask.flatten().nonzero().select(1, 0))");
  table.composite("aten::masked_select(Tensor self, Tensor mask) -> Tensor", R"(
    both = torch.broadcast_tensors([self, mask])
    return both[0].take(ops.relight.masked_places(both[1])))");
  table
      .composite("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", R"(
    both = torch.broadcast_tensors([self, mask])
    places = ops.relight.masked_places(both[1])
    return both[0].contiguous().put(places, source.flatten().narrow(0, 0, places.numel())))")
      .in_place();
}

}  // namespace

void declare_advanced_indexing(Table& table) {
  declare_core(table);
  declare_indexing(table);
  declare_index_put(table);
  declare_flat_indexing(table);
  declare_masks(table);
}

}  // namespace rl::ops
