// Tensors made from numbers. `empty` gives zeros, so that every run gives the same answer.
#include <cstring>

#include "ops/memory_format.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Specs full_rule(Args args) {
  return in_format(dtype_option(args, 2, default_dtype(args.kind(1))), args.shape(0),
                   MemoryFormat::Contiguous);
}

Specs full_like_rule(Args args) {
  const TensorSpec model = args.spec(0);
  return shaped_like(model, dtype_option(args, 2, model.dtype),
                     memory_format_or(args, 6, MemoryFormat::Preserve));
}

void fill(Args args, Outputs outputs, Steps& steps) {
  steps.copy(scalar_tensor(args[1], outputs[0].dtype()), outputs[0]);
}

Value empty_strided(Args args) {
  Tensor result = Tensor::empty(dtype_option(args, 2, DType::Float32), args.integers(0), args.integers(1));
  std::memset(result.mutable_data(), 0, result.storage().size());
  return result;
}

void declare_filled(Table& table) {
  const auto declare = [&](std::string_view head, const std::string& call, const char* more = "") {
    table.composite(text("aten::{}, *, {}{}) -> Tensor", head, kTensorOptions, more), "return " + call);
  };
  const char* format = ", MemoryFormat? memory_format=None";
  table.kernel(text("aten::full(SymInt[] size, Scalar fill_value, *, {}) -> Tensor", kTensorOptions),
               full_rule, fill);
  table.kernel(
      text("aten::full_like(Tensor self, Scalar fill_value, *, {}{}) -> Tensor", kTensorOptions, format),
      full_like_rule, fill);
  declare("zeros(SymInt[] size", "torch.full(size, 0.0, dtype=dtype, layout=layout)");
  declare("ones(SymInt[] size", "torch.full(size, 1.0, dtype=dtype, layout=layout)");
  declare("empty.memory_format(SymInt[] size",
          "torch.zeros(size, dtype=dtype, layout=layout).contiguous("
          "memory_format=0 if memory_format is None else memory_format)",
          format);
  declare("scalar_tensor(Scalar s", "torch.full([], s, dtype=6 if dtype is None else dtype, layout=layout)");
  declare("new_full(Tensor self, SymInt[] size, Scalar fill_value",
          "torch.full(size, fill_value, dtype=self.dtype if dtype is None else dtype, layout=layout)");
  for (const auto& [name, value] : {std::pair{"empty", 0}, {"zeros", 0}, {"ones", 1}}) {
    declare(text("{}_like(Tensor self", name),
            text("torch.full_like(self, {}, dtype=dtype, layout=layout, memory_format=memory_format)", value),
            format);
    declare(text("new_{}(Tensor self, SymInt[] size", name),
            text("self.new_full(size, {}, dtype=dtype, layout=layout)", value));
  }
  table
      .function(text("aten::empty_strided(SymInt[] size, SymInt[] stride, *, {}) -> Tensor", kTensorOptions),
                empty_strided)
      .impure();
  declare("new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride",
          "torch.empty_strided(size, stride, dtype=self.dtype if dtype is None else dtype, layout=layout)");
}

// An empty list does not show the type of its elements, so each type has a rule of its own.
Rule literal_rule(std::optional<DType> if_empty) {
  return [if_empty](Args args) -> Specs {
    Shape sizes;
    const Value* first = &args[0];
    while (first && first->is_sequence() && sizes.size() <= kMaxRank) {
      sizes.push_back(std::ssize(first->items()));
      first = first->items().empty() ? nullptr : first->items().data();
    }
    const auto inferred = first ? default_dtype(ir::kind_of(*first)) : if_empty;
    if (!inferred && !args.has(1)) fail("a nested list with no numbers needs a dtype");
    return TensorSpec(args.dtype_or(1, inferred.value_or(DType::Float32)), sizes);
  };
}

void store_nested(const Value& data, const Tensor& target, int64_t axis, std::byte*& next) {
  if (axis == target.rank()) {
    store_number(data, target.dtype(), next);
    next += element_size(target.dtype());
    return;
  }
  if (std::ssize(data.items()) != target.size(axis)) {
    fail("expected {} items at depth {}, found {}", target.size(axis), axis, data.items().size());
  }
  for (const Value& item : data.items()) store_nested(item, target, axis + 1, next);
}

void copy_literal(Args args, Outputs outputs, Steps& steps) {
  const Tensor literal = Tensor::empty(outputs[0].dtype(), outputs[0].sizes());
  std::byte* next = literal.mutable_data();
  store_nested(args[0], literal, 0, next);
  steps.copy(literal, outputs[0]);
}

void declare_literals(Table& table) {
  const auto declare = [&](std::string_view name, std::string_view head, Rule rule) {
    table.kernel(text("aten::{}{}, *, ScalarType? dtype=None, Device? device=None{}) -> Tensor", name, head,
                      name == "tensor" ? ", bool requires_grad=False" : ""),
                 std::move(rule), copy_literal);
  };
  table.composite(
      "aten::as_tensor(Tensor(a) data, *, ScalarType? dtype=None, Device? device=None) -> Tensor(b|a)",
      "return ops.relight.to(data, dtype, False, None)");
  using enum Value::Kind;
  for (const char* name : {"tensor", "as_tensor"}) {
    for (const Value::Kind kind : {Bool, Int, Float, Complex}) {
      declare(name, text(".{0}({0} t", kind), literal_rule(std::nullopt));
      declare(name, text(".{0}_list({0}[] data", kind), literal_rule(default_dtype(kind)));
    }
  }
  declare("tensor", "(t[] data", literal_rule(std::nullopt));
  declare("as_tensor", ".list(t[] data", literal_rule(std::nullopt));
}

}  // namespace

void declare_creation(Table& table) {
  declare_filled(table);
  declare_literals(table);
}

}  // namespace rl::ops
