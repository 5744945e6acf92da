// Questions about a tensor's shape, layout and dtype.
#include "ops/lengths.h"
#include "ops/memory_format.h"
#include "ops/rules.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Value along_axis(const Shape& values, int64_t axis) {
  if (values.empty()) fail("a 0-d tensor has no dimension {}", axis);
  return ir::to_value(values[wrap_axis(axis, std::ssize(values))]);
}

Value sizes(Args args) { return ir::to_value(args.spec(0).sizes); }
Value size(Args args) { return along_axis(args.spec(0).sizes, args.integer(1)); }
Value strides(Args args) { return ir::to_value(args.spec(0).strides); }
Value stride(Args args) { return along_axis(args.spec(0).strides, args.integer(1)); }
Value numel(Args args) { return ir::to_value(args.spec(0).numel()); }
Value broadcast_shapes(Args args) { return ir::to_value(broadcast(args.shape(0), args.shape(1))); }

Value is_in_format(Args args) {
  const TensorSpec spec = args.spec(0);
  switch (memory_format_or(args, 1, MemoryFormat::Contiguous)) {
    case MemoryFormat::ChannelsLast: return spec.rank() == 4 && spec.is_channels_last();
    case MemoryFormat::ChannelsLast3d: return spec.rank() == 5 && spec.is_channels_last();
    default: return spec.is_contiguous();
  }
}

Value is_signed(Args args) { return args.spec(0).dtype != DType::Bool && args.spec(0).dtype != DType::UInt8; }
Value item_size(Args args) { return element_size(args.spec(0).dtype); }
Value byte_count(Args args) { return ir::to_value(args.spec(0).numel() * element_size(args.spec(0).dtype)); }
Value common_dtype(Args args) { return result_type({&args[0], 2}); }
DType dtype_at(Args args, size_t index) { return dtype_from_code(args.integer(index)); }

constexpr std::pair<const char*, Function> kQueries[] = {
    {"aten::size.int(Tensor self, int dim) -> int", size},
    {"aten::size(Tensor self) -> int[]", sizes},
    {"aten::sym_size.int(Tensor self, int dim) -> SymInt", size},
    {"aten::sym_size(Tensor self) -> SymInt[]", sizes},
    {"aten::stride.int(Tensor self, int dim) -> int", stride},
    {"aten::stride(Tensor self) -> int[]", strides},
    {"aten::numel(Tensor self) -> int", numel},
    {"aten::dim(Tensor self) -> int", [](Args args) -> Value { return args.spec(0).rank(); }},
    {"aten::len.Tensor(Tensor t) -> int", [](Args args) { return along_axis(args.spec(0).sizes, 0); }},
    {"aten::is_same_size(Tensor self, Tensor other) -> bool",
     [](Args args) -> Value { return args.spec(0).sizes == args.spec(1).sizes; }},
    {"aten::is_contiguous(Tensor self) -> bool",
     [](Args args) -> Value { return args.spec(0).is_contiguous(); }},
    {"aten::is_contiguous.memory_format(Tensor self, MemoryFormat memory_format) -> bool", is_in_format},
    {"relight::suggested_format(Tensor self) -> int",
     [](Args args) -> Value { return static_cast<int>(suggested_format(args.spec(0))); }},
    {"aten::_infer_size(int[] a, int[] b) -> int[]", broadcast_shapes},
    {"aten::broadcast_shapes(int[] a, int[] b) -> int[]", broadcast_shapes},
    {"relight::wrap_axis(int dim, int rank) -> int",
     [](Args args) -> Value { return wrap_axis(args.integer(0), args.integer(1)); }},

    {"prim::dtype(Tensor a) -> int", [](Args args) -> Value { return args.spec(0).dtype; }},
    {"aten::is_floating_point(Tensor self) -> bool",
     [](Args args) -> Value { return is_floating(args.spec(0).dtype); }},
    {"aten::is_complex(Tensor self) -> bool",
     [](Args args) -> Value { return is_complex(args.spec(0).dtype); }},
    {"aten::is_signed(Tensor self) -> bool", is_signed},
    {"aten::element_size(Tensor self) -> int", item_size},
    {"prim::itemsize(Tensor a) -> int", item_size},
    {"prim::nbytes(Tensor a) -> int", byte_count},
    {"aten::result_type.Tensor(Tensor tensor, Tensor other) -> ScalarType", common_dtype},
    {"aten::result_type.Scalar(Tensor tensor, Scalar other) -> ScalarType", common_dtype},
    {"aten::result_type.Scalar_Tensor(Scalar scalar, Tensor tensor) -> ScalarType", common_dtype},
    {"aten::result_type.Scalar_Scalar(Scalar scalar1, Scalar scalar2) -> ScalarType", common_dtype},
    {"aten::can_cast(ScalarType from_, ScalarType to) -> bool",
     [](Args args) -> Value { return can_cast(dtype_at(args, 0), dtype_at(args, 1)); }},
    {"aten::promote_types(ScalarType type1, ScalarType type2) -> ScalarType",
     [](Args args) -> Value { return promote(dtype_at(args, 0), dtype_at(args, 1)); }},

    {"prim::device(Tensor a) -> Device", [](Args) { return Value::device(); }},
    {"aten::get_device(Tensor self) -> int", [](Args) -> Value { return -1; }},
    {"prim::is_cpu(Tensor a) -> bool", [](Args) -> Value { return true; }},
    {"prim::layout(Tensor a) -> Layout", [](Args) -> Value { return 0; }},
};

Value nested_list(const Tensor& tensor, int64_t axis, int64_t offset) {
  if (axis == tensor.rank()) return element_at(tensor, offset);
  Values items(tensor.size(axis));
  for (int64_t i = 0; i < tensor.size(axis); ++i)
    items[i] = nested_list(tensor, axis + 1, offset + i * tensor.stride(axis));
  return Value::list(std::move(items));
}

// The annotation around the call gives the list's depth and, by its place in kElements, its type.
Value to_list(Args args) {
  constexpr Category kElements[] = {Category::Integer, Category::Floating, Category::Bool, Category::Complex};
  const Tensor& tensor = args.tensor(0);
  if (args.integer(1) != tensor.rank()) {
    fail("the annotation has {} dimensions, but the tensor has shape {}", args.integer(1), tensor.sizes());
  }
  const int64_t element = args.integer(2);
  if (element < 0 || element >= std::ssize(kElements) || kElements[element] != category(tensor.dtype())) {
    fail("the annotation's element type does not fit a {} tensor", tensor.dtype());
  }
  // Without elements it may still have any number of empty lists.
  size_t longest = 1;
  for (const int64_t size : tensor.sizes()) longest = list_room(size, longest);
  return nested_list(tensor, 0, 0);
}

}  // namespace

void declare_tensor_queries(Table& table) {
  for (const auto& [schema, function] : kQueries) table.function(schema, function).symbolic();
  for (const char* name : {"is_cuda", "is_xpu", "is_mps", "is_xla", "is_meta", "is_vulkan", "is_mkldnn",
                           "is_nested", "is_sparse", "is_sparse_csr", "is_quantized", "requires_grad"}) {
    table.function(text("prim::{}(Tensor a) -> bool", name), [](Args) -> Value { return false; }).symbolic();
  }
  // A plan keeps no offsets: there a clone is its original.
  table
      .function("aten::storage_offset(Tensor self) -> int",
                [](Args args) -> Value { return args.tensor(0).offset(); })
      .impure();
  table.function("prim::tolist(Tensor self, int dim, int element) -> Any", to_list);
  table.composite("aten::_shape_as_tensor(Tensor self) -> Tensor",
                  "return torch.tensor(self.size(), dtype=4)");
}

}  // namespace rl::ops
