// The core views, and the operators that change a tensor's geometry in place.
#include <cstring>

#include "ops/indexed.h"
#include "ops/memory_format.h"
#include "ops/rules.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

void drop_axis(TensorSpec& spec, int64_t axis) {
  spec.sizes.erase_at(axis);
  spec.strides.erase_at(axis);
}

int64_t existing_axis(const TensorSpec& spec, int64_t axis) {
  if (spec.rank() == 0) fail("a 0-d tensor has no dimension {}", axis);
  return wrap_axis(axis, spec.rank());
}

// The sizes asked for, with the one that is -1 worked out.
Shape completed_sizes(const TensorSpec& input, Shape sizes) {
  Dim* unknown = nullptr;
  Dim known = 1;
  for (Dim& size : sizes) {
    if (size >= 0) {
      known *= size;
    } else if (size == -1 && !unknown) {
      unknown = &size;
    } else {
      fail("{} is not a shape: it may have one -1 and no other negative size", sizes);
    }
  }
  const Dim count = input.numel();
  if (unknown ? known == 0 || count % known != 0 : known != count) {
    fail("shape {} does not fit the {} elements of a tensor of shape {}", sizes, count, input.sizes);
  }
  if (unknown) *unknown = count / known;
  return sizes;
}

TensorSpec view(Args args) {
  const TensorSpec input = args.spec(0);
  const Shape sizes = completed_sizes(input, args.shape(1));
  const auto strides = view_strides(input, sizes);
  if (!strides) {
    fail("a tensor of shape {} and strides {} cannot be seen as {} without a copy; use reshape", input.sizes,
         input.strides, sizes);
  }
  return {input.dtype, sizes, *strides, input.offset};
}

Value can_view(Args args) {
  const TensorSpec input = args.spec(0);
  return view_strides(input, completed_sizes(input, args.shape(1))).has_value();
}

TensorSpec expand(Args args) {
  const TensorSpec input = args.spec(0);
  const Shape wanted = args.shape(1);
  const int64_t added = std::ssize(wanted) - input.rank();
  const auto refuse = [&] { fail("a tensor of shape {} cannot be expanded to {}", input.sizes, wanted); };
  if (added < 0) refuse();
  TensorSpec result(input.dtype, wanted, Shape(wanted.size()), input.offset);
  for (int64_t axis = result.rank() - 1; axis >= 0; --axis) {
    const bool is_new = axis < added;
    const Dim size = is_new ? 1 : input.size(axis - added);
    if (wanted[axis] < 0) {
      if (is_new || wanted[axis] != -1) refuse();
      result.sizes[axis] = size;
    }
    // A size that varies gets stride zero even when it is one, which saves a guard.
    if (size.same_as(1) ? !result.sizes[axis].same_as(1) : size != result.sizes[axis]) {
      if (size != 1) refuse();
    } else if (!is_new) {
      result.strides[axis] = input.stride(axis - added);
    } else if (input.rank() > 0) {
      result.strides[axis] = result.sizes[axis + 1] * result.strides[axis + 1];
    }
  }
  return result;
}

TensorSpec permute(Args args) {
  const TensorSpec input = args.spec(0);
  const Sizes order = args.integers(1);
  if (std::ssize(order) != input.rank()) fail("the order {} does not fit shape {}", order, input.sizes);
  TensorSpec result = input;
  Sizes uses(order.size());
  for (size_t position = 0; position < order.size(); ++position) {
    const int64_t axis = wrap_axis(order[position], input.rank());
    if (uses[axis]++) fail("the order {} names dimension {} twice", order, axis);
    result.sizes[position] = input.size(axis);
    result.strides[position] = input.stride(axis);
  }
  return result;
}

TensorSpec transpose(Args args) {
  TensorSpec result = args.spec(0);
  const int64_t first = wrap_axis(args.integer(1), result.rank());
  const int64_t second = wrap_axis(args.integer(2), result.rank());
  if (first == second) return result;
  std::swap(result.sizes[first], result.sizes[second]);
  std::swap(result.strides[first], result.strides[second]);
  return result;
}

Dim clamped_bound(Dim bound, Dim size) {
  constexpr int64_t kBeyondAnySize = int64_t{1} << 60;
  if (bound.is_constant() && bound >= kBeyondAnySize) return size;
  if (bound.is_constant() && bound <= -kBeyondAnySize) return 0;
  if (bound >= 0) return bound > size ? size : bound;
  return bound + size < 0 ? 0 : bound + size;
}

TensorSpec slice(Args args) {
  TensorSpec result = args.spec(0);
  const int64_t axis = existing_axis(result, args.integer(1));
  const Dim size = result.size(axis);
  const Dim start = args.has(2) ? clamped_bound(args.dim(2), size) : 0;
  const Dim end = args.has(3) ? clamped_bound(args.dim(3), size) : size;
  const Dim step = args.dim(4);
  if (step <= 0) fail("a slice's step must be positive, found {}", step);
  result.sizes[axis] = end < start ? 0 : (end - start - 1) / step + 1;
  result.offset += start * result.stride(axis);
  result.strides[axis] *= step;
  return result;
}

TensorSpec select(Args args) {
  TensorSpec result = args.spec(0);
  const int64_t axis = existing_axis(result, args.integer(1));
  const Dim index = args.dim(2) < 0 ? args.dim(2) + result.size(axis) : args.dim(2);
  if (index < 0 || index >= result.size(axis)) {
    fail("index {} is out of range for dimension {} of shape {}", args.dim(2), axis, result.sizes);
  }
  result.offset += index * result.stride(axis);
  drop_axis(result, axis);
  return result;
}

// Takes no axis, one, or a list.
TensorSpec squeeze(Args args) {
  TensorSpec result = args.spec(0);
  Sizes chosen(result.rank() + 1, args.size() == 1);
  if (args.size() > 1) {
    for (const int64_t axis : args[1].is_list() ? args.integers(1) : Sizes{args.integer(1)}) {
      if (chosen[wrap_axis(axis, result.rank())]++) fail("dimension {} is named twice", axis);
    }
  }
  for (int64_t axis = result.rank() - 1; axis >= 0; --axis) {
    if (chosen[axis] && result.size(axis) == 1) drop_axis(result, axis);
  }
  return result;
}

TensorSpec unsqueeze(Args args) {
  TensorSpec result = args.spec(0);
  const int64_t axis = wrap_axis(args.integer(1), result.rank() + 1);
  result.strides.insert_at(axis, axis == result.rank() ? 1 : result.size(axis) * result.stride(axis));
  result.sizes.insert_at(axis, 1);
  return result;
}

TensorSpec diagonal(Args args) {
  TensorSpec result = args.spec(0);
  int64_t rows = existing_axis(result, args.integer(2));
  int64_t columns = existing_axis(result, args.integer(3));
  if (rows == columns) fail("a diagonal needs two dimensions, found {} twice", rows);
  Dim shift = args.dim(1);
  if (shift < 0) {
    std::swap(rows, columns);
    shift = -shift;
  }
  const Dim length = std::max<Dim>(std::min(result.size(rows), result.size(columns) - shift), 0);
  if (length != 0) result.offset += shift * result.stride(columns);
  result.strides.push_back(result.stride(rows) + result.stride(columns));
  result.sizes.push_back(length);
  drop_axis(result, std::max(rows, columns));
  drop_axis(result, std::min(rows, columns));
  return result;
}

TensorSpec unfold(Args args) {
  TensorSpec result = args.spec(0);
  const int64_t axis = wrap_axis(args.integer(1), result.rank());
  const Dim window = args.dim(2);
  const Dim step = args.dim(3);
  const Dim size = result.rank() ? result.size(axis) : 1;
  const Dim stride = result.rank() ? result.stride(axis) : 1;
  if (window < 0 || window > size)
    fail("a window of {} does not fit dimension {} of shape {}", window, axis, result.sizes);
  if (step <= 0) fail("the step must be positive, found {}", step);
  if (result.rank()) {
    result.sizes[axis] = (size - window) / step + 1;
    result.strides[axis] *= step;
  }
  result.sizes.push_back(window);
  result.strides.push_back(stride);
  return result;
}

TensorSpec unchanged(Args args) { return args.spec(0); }

void declare_core_views(Table& table) {
  table.view("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)", view);
  table.function("relight::can_view(Tensor self, SymInt[] size) -> bool", can_view).symbolic();
  table.view("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)", expand);
  table.view("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", permute);
  table.view("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", transpose);
  table.view(
      "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)",
      slice);
  table.view("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)", select);
  table.view("aten::squeeze(Tensor(a) self) -> Tensor(a)", squeeze);
  table.view("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", squeeze);
  table.view("aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", squeeze);
  table.view("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", unsqueeze);
  table.view("aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)", diagonal);
  table.view("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)", unfold);
  table.view("aten::alias(Tensor(a) self) -> Tensor(a)", unchanged);
  table.view("aten::detach(Tensor(a) self) -> Tensor(a)", unchanged);
}

Value as_strided(Args args) {
  const Tensor& input = args.tensor(0);
  return input.view(args.integers(1), args.integers(2), args.has(3) ? args.integer(3) : input.offset());
}

Value view_as_real(Args args) {
  TensorSpec spec = args.spec(0);
  if (!is_complex(spec.dtype)) fail("expected a complex tensor, found {}", spec.dtype);
  spec.dtype = spec.dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
  for (Dim& stride : spec.strides) stride *= 2;
  spec.offset *= 2;
  spec.sizes.push_back(2);
  spec.strides.push_back(1);
  return seen_as(args.tensor(0), spec);
}

Value view_as_complex(Args args) {
  TensorSpec spec = args.spec(0);
  if (spec.dtype != DType::Float32 && spec.dtype != DType::Float64)
    fail("expected float32 or float64, found {}", spec.dtype);
  bool is_paired = spec.rank() > 0 && spec.size(-1) == 2 && spec.stride(-1) == 1 && spec.offset % 2 == 0;
  for (int64_t axis = 0; axis + 1 < spec.rank(); ++axis) {
    is_paired &= spec.size(axis) == 1 || spec.stride(axis) % 2 == 0;
    spec.strides[axis] = spec.stride(axis) / 2;
  }
  if (!is_paired) {
    fail("expected aligned pairs in the last dimension, found shape {} and strides {}", spec.sizes,
         args.tensor(0).strides());
  }
  spec.dtype = promote(spec.dtype, DType::Complex64);
  spec.offset = spec.offset / 2;
  drop_axis(spec, spec.rank() - 1);
  return seen_as(args.tensor(0), spec);
}

// The same bytes, read as another dtype. The last axis takes up any difference in size.
Value view_as_dtype(Args args) {
  TensorSpec spec = args.spec(0);
  const auto old_size = static_cast<int64_t>(element_size(spec.dtype));
  spec.dtype = dtype_from_code(args.integer(1));
  const auto new_size = static_cast<int64_t>(element_size(spec.dtype));
  if (new_size == old_size) return seen_as(args.tensor(0), spec);
  bool fits = spec.rank() > 0 && spec.stride(-1) == 1;
  const auto rescale = [&](Dim& count) {
    fits &= count * old_size % new_size == 0;
    count = count * old_size / new_size;
  };
  rescale(spec.offset);
  for (int64_t axis = 0; axis < spec.rank(); ++axis)
    rescale(axis + 1 < spec.rank() ? spec.strides[axis] : spec.sizes[axis]);
  if (!fits) {
    fail("a {} tensor of shape {} with strides {} cannot be viewed as {}", args.spec(0).dtype,
         args.spec(0).sizes, args.spec(0).strides, spec.dtype);
  }
  return seen_as(args.tensor(0), spec);
}

// These depend on where elements lie in memory, which a plan is free to change.
void declare_raw_views(Table& table) {
  // Unlike PyTorch's, this dtype is given by keyword: TorchScript reads x.view(6) as a size.
  table.function("aten::view.dtype(Tensor(a) self, *, ScalarType dtype) -> Tensor(a)", view_as_dtype)
      .impure();
  table
      .function(
          "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)",
          as_strided)
      .impure();
  table.function("aten::view_as_real(Tensor(a) self) -> Tensor(a)", view_as_real).impure();
  table.function("aten::view_as_complex(Tensor(a) self) -> Tensor(a)", view_as_complex).impure();
}

template <ViewRule kRule>
Value become(Args args) {
  args.tensor(0).become(seen_as(args.tensor(0), kRule(args)));
  return args[0];
}

Value become_other(Args args) {
  args.tensor(0).become(args.tensor(1));
  return args[0];
}

Tensor in_larger_storage(const Tensor& tensor, size_t bytes) {
  const Storage& old = tensor.storage();
  if (old.size() > 0 && !old.has_one_owner()) fail("a tensor cannot grow while others share its memory");
  const Ref<Storage> larger = Storage::allocate(bytes);
  std::memset(larger->mutable_data(), 0, bytes);
  if (old.size() > 0) std::memcpy(larger->mutable_data(), old.data(), old.size());
  return tensor.with_storage(larger);
}

Value resize(Args args) {
  const Tensor& tensor = args.tensor(0);
  const Shape sizes = args.is_tensor(1) ? args.spec(1).sizes : args.shape(1);
  if (hints(sizes) == tensor.sizes() && !args.has(2)) return args[0];
  TensorSpec spec = in_format(tensor.dtype(), sizes, memory_format_or(args, 2, MemoryFormat::Contiguous));
  spec.offset = tensor.offset();
  const size_t bytes = (tensor.offset() + element_count(hints(sizes))) * element_size(tensor.dtype());
  tensor.become(seen_as(bytes > tensor.storage().size() ? in_larger_storage(tensor, bytes) : tensor, spec));
  return args[0];
}

void declare_geometry_writes(Table& table) {
  const auto declare = [&](const char* head, Function function) {
    table.function(text("aten::{} -> Tensor(a!)", head), function).impure();
  };
  declare("squeeze_(Tensor(a!) self)", become<squeeze>);
  declare("squeeze_.dim(Tensor(a!) self, int dim)", become<squeeze>);
  declare("squeeze_.dims(Tensor(a!) self, int[] dim)", become<squeeze>);
  declare("unsqueeze_(Tensor(a!) self, int dim)", become<unsqueeze>);
  declare("transpose_(Tensor(a!) self, int dim0, int dim1)", become<transpose>);
  declare("set_.source_Tensor(Tensor(a!) self, Tensor source)", become_other);
  declare("resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None)", resize);
  declare("resize_as_(Tensor(a!) self, Tensor the_template, *, MemoryFormat? memory_format=None)", resize);
  table.composite("aten::t_(Tensor(a!) self) -> Tensor(a!)", "return self.set_(self.t())");
}

}  // namespace

void declare_views(Table& table) {
  declare_core_views(table);
  declare_raw_views(table);
  declare_geometry_writes(table);
}

}  // namespace rl::ops
