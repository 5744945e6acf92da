#include "runtime/results.h"

#include "base/dict.h"
#include "base/footprint.h"
#include "ops/grad_mode.h"
#include "ops/gradient_mark.h"
#include "runtime/schedule.h"

namespace rl::runtime {
namespace {

// One for this call, one that the model keeps as state, and one that the caller still holds.
constexpr size_t kMaxPooled = 3;

}  // namespace

Results::Results(const passes::Region& region, ir::ShapeContext::Evaluation& evaluation)
    : region_(region), built_(region.results.size()), receivers_(region.attribute_writes.size()) {
  for (const passes::Result& result : region.results) {
    Item& item = items_.emplace_back(Item{evaluation.resolve(result.value)});
    if (!result.spec) continue;
    const ir::TensorSpec spec = evaluated(*result.spec, evaluation);
    item.sizes = ir::hints(spec.sizes);
    item.strides = ir::hints(spec.strides);
    item.offset = spec.offset.hint();
  }
}

void Results::allocate_outputs(std::span<const Ref<Storage>> outputs) {
  if (recycles_) release_idle();
  auto output = outputs.begin();
  for (size_t index = 0; index < items_.size(); ++index) {
    const passes::Result& result = region_.results[index];
    if (result.kind != passes::Result::Kind::Output) continue;
    built_[index] = make_output(items_[index], result.spec->dtype);
    (*output++)->place(built_[index].tensor().mutable_data());
  }
}

// Idle tuples and views still hold tensors, which would keep those from being used again.
void Results::release_idle() {
  for (size_t index = items_.size(); index-- > 0;) {
    Item& item = items_[index];
    const bool is_view = region_.results[index].kind == passes::Result::Kind::View;
    std::erase_if(item.pool, [&](const Value& value) {
      return value.is_tensor() &&
             (value.tensor().sizes() != item.sizes || value.tensor().strides() != item.strides);
    });
    for (const Value& value : item.pool) {
      if (value.is_sole_owner()) value.items().clear();
      if (value.is_tensor() && value.tensor().is_sole_handle()) value.tensor().gradient_record() = {};
      if (is_view && value.tensor().is_sole_handle()) value.tensor().move_to({}, 0);
    }
  }
}

void Results::deliver(const Guard& guard, interp::Frame& frame) {
  for (size_t index = 0; index < items_.size(); ++index) {
    if (region_.results[index].kind != passes::Result::Kind::Output) built_[index] = build(index, guard);
  }
  // One write may drop the last reference to another's receiver.
  const auto& writes = region_.attribute_writes;
  for (size_t i = 0; i < writes.size(); ++i) receivers_[i] = guard.value(writes[i].object);
  for (size_t i = 0; i < writes.size(); ++i) {
    std::exchange(receivers_[i], {}).object().slots[writes[i].slot] = built_[writes[i].result];
  }
  for (const auto& write : region_.dict_writes) {
    Dict& dict = built_[write.dict].dict();
    dict.clear();
    for (const auto& [key, item] : built_[write.entries].dict().entries()) dict.set(key, item);
  }
  for (const auto& write : region_.mark_writes) {
    ops::rewrite_mark(built_[write.tensor].tensor().gradient_record(), write.requires_grad,
                      built_[write.grad]);
  }
  if (region_.last_grad_mode) ops::grad_mode() = *region_.last_grad_mode;
  for (const auto& write : region_.register_writes) frame.set(write.target, built_[write.result]);
  frame.clear(region_.dead_registers);
  for (Value& value : built_) value = Value();
}

Value Results::build(size_t index, const Guard& guard) {
  const passes::Result& result = region_.results[index];
  Item& item = items_[index];
  switch (result.kind) {
    case passes::Result::Kind::Source: return guard.value(result.index);
    case passes::Result::Kind::View: return make_view(item, built_[result.parts[0]].tensor());
    case passes::Result::Kind::List:
    case passes::Result::Kind::Tuple: return make_sequence(item, result);
    case passes::Result::Kind::Dict: {
      const auto dict = make_ref<Dict>();
      for (size_t i = 0; i < result.parts.size(); i += 2)
        dict->set(built_[result.parts[i]], built_[result.parts[i + 1]]);
      return Value(dict);
    }
    case passes::Result::Kind::Object: {
      Values slots;
      for (const size_t part : result.parts) slots.push_back(built_[part]);
      return Value(counted_object(result.type, std::move(slots)));
    }
    default: return item.scalar;
  }
}

Value Results::make_output(Item& item, DType dtype) {
  for (const Value& value : item.pool) {
    if (value.tensor().is_sole_owner()) return value;
  }
  return remember(item, Tensor::empty(dtype, item.sizes, item.strides));
}

Value Results::make_view(Item& item, const Tensor& base) {
  for (const Value& value : item.pool) {
    if (!value.tensor().is_sole_handle()) continue;
    value.tensor().move_to(Ref(&base.storage()), base.offset() + item.offset);
    return value;
  }
  return remember(item, base.view(item.sizes, item.strides, base.offset() + item.offset));
}

Value Results::make_sequence(Item& item, const passes::Result& result) {
  const auto idle = std::ranges::find_if(item.pool, &Value::is_sole_owner);
  Value sequence =
      idle != item.pool.end()
          ? *idle
          : remember(item, result.kind == passes::Result::Kind::List ? Value::list({}) : Value::tuple({}));
  Values& items = sequence.items();
  if (!result.parts.empty()) reserve_items(sequence, result.parts.size(), built_[result.parts[0]]);
  items.resize(result.parts.size());
  for (size_t i = 0; i < items.size(); ++i) items[i] = built_[result.parts[i]];
  return sequence;
}

Value Results::remember(Item& item, Value value) const {
  if (recycles_ && item.pool.size() < kMaxPooled) item.pool.push_back(value);
  return value;
}

}  // namespace rl::runtime
