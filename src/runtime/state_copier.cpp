#include "runtime/state_copier.h"

#include <cstring>

#include "base/descent.h"
#include "base/dict.h"
#include "ir/unit.h"
#include "ops/gradient_mark.h"

namespace rl::runtime {
namespace {

bool can_change(const Value& value) {
  if (value.is_object()) return ir::class_of(value.object()).flavor != ir::ClassType::Flavor::Enum;
  return value.is_tensor() || value.is_sequence() || value.is_dict();
}

}  // namespace

Value StateCopier::copy(const Value& value) {
  if (!can_change(value)) return value;
  if (const auto found = values_.find(value.identity()); found != values_.end()) return found->second.copy;
  const Descent descent(value);
  // Remembered before it is filled, since an object may hold itself.
  Value result = empty_like(value);
  values_.emplace(value.identity(), Pair<Value>{value, result});
  fill(result, value);
  return result;
}

Values StateCopier::copy(std::span<const Value> values) {
  Values copies;
  copies.reserve(values.size());
  for (const Value& value : values) copies.push_back(copy(value));
  return copies;
}

Ref<Storage> StateCopier::copy(Storage& storage) {
  Pair<Ref<Storage>>& pair = storages_[&storage];
  if (!pair.copy) pair = {Ref(&storage), storage.snapshot()};
  return pair.copy;
}

Value StateCopier::empty_like(const Value& value) {
  if (value.is_tensor()) return value.tensor().with_storage(copy(value.tensor().storage()));
  if (value.is_dict()) return Value(make_ref<Dict>());
  if (value.is_object()) return Value(make_ref<Object>(value.object().type, Values()));
  return value.is_list() ? Value::list({}) : Value::tuple({});
}

void StateCopier::fill(const Value& result, const Value& original) {
  if (const ops::GradientMark* mark =
          original.is_tensor() ? ops::mark_in(original.tensor().gradient_record()) : nullptr)
    ops::reset_mark(result.tensor().gradient_record(), mark->requires_grad, copy(mark->grad));
  if (original.is_sequence()) result.items() = copy(original.items());
  if (original.is_object()) result.object().slots = copy(original.object().slots);
  if (!original.is_dict()) return;
  for (const auto& [key, item] : original.dict().entries()) result.dict().set(copy(key), copy(item));
}

StateCopier StateCopier::followed_by(StateCopier& next) const {
  StateCopier both = *this;
  for (auto& [identity, pair] : both.values_) pair.copy = next.copy(pair.copy);
  for (auto& [identity, pair] : both.storages_) pair.copy = next.copy(*pair.copy);
  return both;
}

void StateCopier::restore(const StateCopier& saved) const {
  for (const auto& [identity, pair] : storages_) {
    const auto found = saved.storages_.find(identity);
    const Storage& before = found == saved.storages_.end() ? *pair.original : *found->second.copy;
    if (pair.copy->buffer() == before.buffer() || before.size() == 0) continue;
    std::memcpy(pair.copy->mutable_data(), before.data(), before.size());
  }
}

void StateCopier::unshare_as(const StateCopier& earlier) const {
  for (const auto& [identity, pair] : earlier.storages_) {
    const auto found = storages_.find(identity);
    if (pair.copy->version() > 0 && found != storages_.end()) found->second.copy->mutable_data();
  }
}

void StateCopier::unshare_written() const {
  for (const auto& [identity, pair] : storages_) {
    if (pair.copy->version() > 0 && !pair.original->is_foreign()) pair.original->mutable_data();
  }
}

}  // namespace rl::runtime
