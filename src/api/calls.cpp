#include "api/arguments.h"
#include "api/copies.h"
#include "api/lazy/arguments.h"
#include "base/convert.h"
#include "frontend/script/compiler.h"

namespace rl::api {
namespace {

using Positional = std::span<const relight::Value>;
using Keywords = std::span<const relight::Keyword>;
using Outputs = std::span<const relight::Tensor>;

// The receiver's own two callees find their function here. The caller holds the lock.
void resolve(const Receiver& receiver, Callee& callee) {
  if (callee.entry) return;
  if (&callee == &receiver.with_hooks) {
    const std::lock_guard lock(receiver.model->unit->mutex());
    callee.function = script::call_method_of(receiver.type());
  }
  if (!callee.function) callee.function = &require_method(*receiver.model->unit, receiver.type(), "forward");
  callee.schema = &callee.function->schema();
  callee.entry = &receiver.model->session->entry(*callee.function, receiver.path);
}

Value run(const Receiver& receiver, Callee& callee, Positional positional, Keywords keywords,
          LazyArrays arrays) {
  resolve(receiver, callee);
  const Arguments arguments(receiver, *callee.schema, positional, keywords, arrays);
  if (std::ranges::any_of(arguments.values(), holds_lazy_array))
    return call_lazily(*receiver.model->session, *callee.entry, arguments.values());
  return receiver.model->session->call(*callee.entry, arguments.values());
}

relight::Value call(const Owner& owner, Callee& callee, Positional positional, Keywords keywords) {
  return guarded([&] {
    const auto lock = owner->lock();
    const Value result = run(*owner, callee, positional, keywords, LazyArrays::Kept);
    return publish(detached(result, owner->model->session->root()), owner,
                   callee.schema->results[0].type.get());
  });
}

void prepare(const Receiver& receiver, Callee& callee, Positional positional, Keywords keywords) {
  guarded([&] {
    const auto lock = receiver.lock();
    resolve(receiver, callee);
    const Arguments arguments(receiver, *callee.schema, positional, keywords);
    receiver.model->session->prepare(*callee.entry, arguments.values());
  });
}

DType dtype_of_number(const Value& number) {
  if (number.is_complex()) return DType::Complex128;
  if (number.is_float()) return DType::Float64;
  return number.is_int() ? DType::Int64 : DType::Bool;
}

void check_output(size_t index, const Value& result, const Tensor& output) {
  if (!output.storage().is_writable()) fail("output {} is read-only", index);
  if (result.is_tensor()) {
    const Tensor& tensor = result.tensor();
    if (tensor.dtype() == output.dtype() && tensor.sizes() == output.sizes()) return;
    fail("output {} must be {}{}, got {}{}", index, tensor.dtype(), tensor.sizes(), output.dtype(),
         output.sizes());
  }
  if (!result.is_number()) fail("result {} is a {}, which no tensor can hold", index, result.kind());
  if (output.numel() != 1 || output.dtype() != dtype_of_number(result)) {
    fail("output {} must be one {} element, got {}{}", index, dtype_of_number(result), output.dtype(),
         output.sizes());
  }
}

// Returns whether writing the outputs could change the result.
bool check_outputs(const Value& result, Outputs outputs) {
  size_t count = 0;
  bool overlap = false;
  for_each_leaf(result, [&](const Value& leaf) {
    if (leaf.is_none()) return;
    if (count < outputs.size()) check_output(count, leaf, Access::open(outputs[count]));
    ++count;
    for (const relight::Tensor& output : outputs) {
      overlap |= leaf.is_tensor() && may_overlap(leaf.tensor(), Access::open(output));
    }
  });
  if (count != outputs.size()) fail("wrong number of outputs: expected {}, got {}", count, outputs.size());
  return overlap;
}

void write_output(const Value& result, const Tensor& output) {
  if (result.is_tensor()) {
    copy_elements(result.tensor(), output);
  } else if (result.is_complex()) {
    *output.mutable_data<Complex>() = result.to_complex();
  } else if (result.is_float()) {
    *output.mutable_data<double>() = result.to_float();
  } else if (result.is_int()) {
    *output.mutable_data<int64_t>() = result.to_int();
  } else {
    *output.mutable_data<bool>() = result.to_bool();
  }
}

void write_outputs(Value result, Outputs outputs) {
  if (check_outputs(result, outputs)) {
    result = map_tensors(result, [](const Tensor& tensor) { return converted(tensor, tensor.dtype()); });
  }
  size_t index = 0;
  for_each_leaf(result, [&](const Value& leaf) {
    if (!leaf.is_none()) write_output(leaf, Access::open(outputs[index++]));
  });
}

}  // namespace
}  // namespace rl::api

namespace relight {

using detail::Access;

Value Method::operator()(Span<Value> arguments, Span<Keyword> keywords) const {
  return rl::api::call(Access::owner_of_view(*this), *binding_, arguments, keywords);
}

void Method::prepare(Span<Value> arguments, Span<Keyword> keywords) const {
  rl::api::prepare(*Access::owner_of_view(*this), *binding_, arguments, keywords);
}

void Method::run_into(Span<Value> arguments, Span<Tensor> outputs) const {
  rl::api::guarded([&] {
    const detail::Receiver& receiver = *Access::owner_of_view(*this);
    const auto lock = receiver.lock();
    rl::api::write_outputs(rl::api::run(receiver, *binding_, arguments, {}, rl::api::LazyArrays::Computed),
                           outputs);
  });
}

Graph Method::inlined_graph() const {
  return rl::api::guarded([&] {
    const rl::api::Owner& owner = Access::owner_of_view(*this);
    const auto lock = owner->lock();
    rl::api::resolve(*owner, *binding_);
    return Access::view<Graph>(owner, &owner->model->session->inlined_graph(*binding_->entry));
  });
}

Value Module::forward(Span<Value> arguments, Span<Keyword> keywords) const {
  const rl::api::Owner& owner = Access::owner(*this);
  return rl::api::call(owner, owner->forward, arguments, keywords);
}

Value Module::operator()(Span<Value> arguments, Span<Keyword> keywords) const {
  const rl::api::Owner& owner = Access::owner(*this);
  return rl::api::call(owner, owner->with_hooks, arguments, keywords);
}

void Module::prepare(Span<Value> arguments, Span<Keyword> keywords) const {
  const rl::api::Owner& owner = Access::owner(*this);
  rl::api::prepare(*owner, owner->with_hooks, arguments, keywords);
}

}  // namespace relight
