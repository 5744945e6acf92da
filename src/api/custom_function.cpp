// A user's function, as an operator that the interpreter calls between plans.
#include "api/arguments.h"
#include "api/copies.h"
#include "api/custom_operator.h"
#include "ops/scalars.h"

namespace rl::api {
namespace {

// The same elements under a storage of its own, which the user may keep for as long as they like.
Tensor lent(const Tensor& tensor, bool writable) {
  const Storage& storage = tensor.storage();
  auto* data = const_cast<std::byte*>(storage.data());
  return tensor.with_storage(
      Storage::borrow(data, storage.size(), writable, [kept = Ref<Buffer>(storage.buffer())] {}));
}

// Calls `visit` with each tensor among the arguments whose parameter has that mark.
void for_each_tensor(const ir::Schema& schema, ops::Args args, bool ir::Parameter::* mark,
                     FunctionRef<void(const Tensor&)> visit) {
  for (size_t i = 0; i < args.size(); ++i) {
    if (!(schema.parameters[i].*mark)) continue;
    for_each_leaf(args[i], [&](const Value& leaf) {
      if (leaf.is_tensor()) visit(leaf.tensor());
    });
  }
}

std::vector<relight::Value> lend_arguments(const ir::Schema& schema, ops::Args args) {
  // Taking a storage for writing may move it, so that comes before any address is read.
  for_each_tensor(schema, args, &ir::Parameter::written, [](const Tensor& tensor) { tensor.mutable_data(); });
  std::vector<relight::Value> arguments;
  for (size_t i = 0; i < args.size(); ++i) {
    const auto lend = [&](const Tensor& tensor) { return lent(tensor, schema.parameters[i].written); };
    arguments.push_back(plain_argument(map_tensors(args[i], lend)));
  }
  return arguments;
}

// `result` as a view of the argument's own storage, or nothing if it lies elsewhere.
Tensor as_view_of(const Tensor& result, const Tensor& argument) {
  Storage& storage = argument.storage();
  const uintptr_t start =
      reinterpret_cast<uintptr_t>(result.data()) - reinterpret_cast<uintptr_t>(storage.data());
  if (start >= storage.size()) return {};
  const auto element = static_cast<uintptr_t>(element_size(result.dtype()));
  if (start % element != 0) fail("the result is a view that is not aligned to its {}", result.dtype());
  const Tensor view(Ref<Storage>(&storage), result.dtype(), result.sizes(), result.strides(),
                    static_cast<int64_t>(start / element));
  const bool is_same = view.dtype() == argument.dtype() && view.offset() == argument.offset() &&
                       view.sizes() == argument.sizes() && view.strides() == argument.strides();
  return is_same ? argument : view;
}

// The user may keep the memory of a result, and the model may write to it.
Tensor own_copy(const Tensor& result) {
  const ir::TensorSpec spec(result);
  Tensor copy = spec.is_dense() ? ops::allocate(spec) : Tensor::empty(result.dtype(), result.sizes());
  if (copy.numel()) ops::ImmediateSteps().copy(result, copy);
  return copy;
}

Value adopt(const Value& returned, const ir::Parameter& declared, const ir::Schema& schema, ops::Args args) {
  std::optional<Value> result = coerced(returned, *declared.type);
  if (!result && returned.is_tensor() && returned.tensor().rank() == 0) {
    result = coerced(ops::only_element(returned.tensor()), *declared.type);
  }
  if (!result) fail("the kernel must return {}, got {}", *declared.type, *ir::type_of(returned));
  return map_tensors(*result, [&](const Tensor& tensor) {
    Tensor view;
    for_each_tensor(schema, args, &ir::Parameter::aliased, [&](const Tensor& argument) {
      if (declared.aliased && !view) view = as_view_of(tensor, argument);
    });
    if (!view && declared.written && tensor.numel()) fail("the kernel must return the tensor that it writes");
    return view ? view : own_copy(tensor);
  });
}

Value call_function(const relight::OperatorFunction& function, const ir::Schema& schema, ops::Args args) {
  const std::vector<relight::Value> arguments = lend_arguments(schema, args);
  const relight::Value held = call_user([&] { return function(arguments); });
  const Value& returned = Access::open(held).value;
  if (holds_object(returned)) fail("the kernel cannot return an object");
  const size_t count = schema.results.size();
  if (count == 1) return adopt(returned, schema.results[0], schema, args);
  if (count == 0 && returned.is_none()) return {};
  if (!returned.is_sequence() || returned.items().size() != count) {
    fail("the kernel must return {} results, got {}", count, *ir::type_of(returned));
  }
  Values results;
  for (size_t i = 0; i < count; ++i) {
    results.push_back(adopt(returned.items()[i], schema.results[i], schema, args));
  }
  return Value::tuple(std::move(results));
}

}  // namespace

std::unique_ptr<ops::CustomOperator> function_operator(std::string_view schema,
                                                       relight::OperatorFunction function) {
  auto op = declared_operator(schema);
  op->is_impure = true;
  op->closure = [function = std::move(function), declared = op.get()](ops::Args args) {
    return call_function(function, *declared, args);
  };
  return op;
}

}  // namespace rl::api
