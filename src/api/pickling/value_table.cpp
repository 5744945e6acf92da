#include "api/pickling/value_table.h"

#include <cstring>

#include "base/dict.h"
#include "base/error.h"
#include "ir/opaque.h"
#include "ir/quantized.h"
#include "ops/gradient_mark.h"

namespace rl::api {
namespace {

Value row(Values cells) { return Value::tuple(std::move(cells)); }

template <class Items>
const auto& item_at(const Items& items, const Value& position) {
  if (position.to_int() < 0 || position.to_int() >= std::ssize(items)) fail("the pickle is damaged");
  return items[position.to_int()];
}

Sizes sizes_in(const Value& list) {
  Sizes sizes;
  for (const Value& size : list.items()) sizes.push_back(size.to_int());
  return sizes;
}

const ir::ClassType& class_named(ir::Unit& unit, const Value& name) {
  const ir::ClassType* type = unit.find_class(name.string());
  if (!type) fail("the pickle is damaged: it lacks the class {}", name.string());
  return *type;
}

Value member_of(const ir::ClassType& enumeration, const std::string& name) {
  for (const auto& [member, value] : enumeration.constants) {
    if (member == name) return value;
  }
  fail("the pickle is damaged: {} has no member {}", enumeration.short_name(), name);
}

// With none of the values that it holds, which may come later or lead back to it.
Value empty_value(const Values& cells, std::span<const Ref<Storage>> storages, ir::Unit& unit) {
  const std::string& kind = cells.at(0).string();
  const Value& first = cells.at(1);
  if (kind == "plain") return first;
  if (kind == "device") return Value::device(first.string());
  if (kind == "list") return Value::list({});
  if (kind == "tuple") return Value::tuple({});
  if (kind == "dict") return Value(make_ref<Dict>());
  if (kind == "quantized") return ir::to_value(ir::Quantized());
  if (kind == "enum") return member_of(class_named(unit, first), cells.at(2).string());
  if (kind == "object") return Value(make_ref<Object>(&class_named(unit, first), Values()));
  if (kind == "native") return Value(Ref<Capsule>(make_ref<ir::NativeObject>(first.string(), Value())));
  if (kind == "opaque") return Value(Ref<Capsule>(make_ref<ir::OpaqueTensor>(first.string())));
  if (kind != "tensor") fail("the pickle is damaged");
  return Tensor(item_at(storages, first), dtype_from_code(cells.at(2).to_int()), sizes_in(cells.at(3)),
                sizes_in(cells.at(4)), cells.at(5).to_int());
}

// A row's last cell lists the values that it holds.
void fill_value(const Value& value, const Values& cells, const Values& all) {
  if (!cells.back().is_sequence()) return;
  Values held;
  for (const Value& position : cells.back().items()) held.push_back(item_at(all, position));
  if (value.is_sequence()) {
    value.items() = std::move(held);
  } else if (value.is_dict()) {
    for (size_t i = 0; i < held.size(); i += 2) value.dict().set(held[i], held.at(i + 1));
  } else if (value.is_object()) {
    if (held.size() != ir::class_of(value.object()).fields().size()) fail("the pickle is damaged");
    value.object().slots = std::move(held);
  } else if (auto* native = value.capsule<ir::NativeObject>()) {
    native->state = held.at(0);
  } else if (auto* opaque = value.capsule<ir::OpaqueTensor>()) {
    opaque->parts = std::move(held);
  } else if (!held.empty()) {
    ops::reset_mark(value.tensor().gradient_record(), held[0].to_bool(), held.at(1));
  }
}

}  // namespace

Value TableWriter::add(const Value& value) {
  const size_t next = values_.size();
  const size_t position =
      value.identity() ? positions_.try_emplace(value.identity(), next).first->second : next;
  if (position == next) values_.push_back(value);
  return position;
}

Value TableWriter::add(std::span<const Value> values) {
  Values positions;
  for (const Value& value : values) positions.push_back(add(value));
  return row(std::move(positions));
}

Value TableWriter::add(Storage& storage) {
  const auto [position, is_new] = positions_.try_emplace(&storage, storages_.size());
  if (!is_new) return position->second;
  const Ref<Storage> contents = storage.snapshot();
  const auto [buffer, is_new_buffer] = positions_.try_emplace(contents->buffer(), buffers_.size());
  if (is_new_buffer)
    buffers_.emplace_back(contents, DType::UInt8, Sizes{static_cast<int64_t>(storage.size())}, Sizes{1});
  storages_.push_back(row({buffer->second, storage.is_weight()}));
  return storages_.size() - 1;
}

Value TableWriter::row_of(const Value& value) {
  if (value.kind() == Value::Kind::Device) return row({"device", std::string(value.device_name())});
  if (value.is_sequence()) return row({value.is_list() ? "list" : "tuple", add(value.items())});
  if (value.is_dict()) {
    Values keys_and_items;
    for (const auto& [key, item] : value.dict().entries())
      keys_and_items.insert(keys_and_items.end(), {key, item});
    return row({"dict", add(keys_and_items)});
  }
  if (ir::is_quantized(value)) return row({"quantized", add(value.object().slots)});
  if (value.is_object()) {
    const ir::ClassType& type = ir::class_of(value.object());
    if (type.flavor == ir::ClassType::Flavor::Enum)
      return row({"enum", type.name(), value.object().slots.at(0)});
    return row({"object", type.name(), add(value.object().slots)});
  }
  if (value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    const ops::GradientMark* mark = ops::mark_in(tensor.gradient_record());
    return row({"tensor", add(tensor.storage()), tensor.dtype(), tensor.sizes(), tensor.strides(),
                tensor.offset(), add(mark ? Values{mark->requires_grad, mark->grad} : Values())});
  }
  if (const auto* native = value.capsule<ir::NativeObject>())
    return row({"native", native->class_name, add(Values{native->state})});
  if (const auto* opaque = value.capsule<ir::OpaqueTensor>())
    return row({"opaque", opaque->variety, add(opaque->parts)});
  if (const auto* other = value.capsule<Capsule>())
    fail("a model that holds a {} does not pickle", other->describe());
  return row({"plain", value});
}

Value TableWriter::rows() {
  Values rows;
  while (rows.size() < values_.size()) {
    const Value next = values_[rows.size()];
    rows.push_back(row_of(next));
  }
  return row(std::move(rows));
}

void TableWriter::forget_values() {
  for (const Value& value : values_) positions_.erase(value.identity());
  values_.clear();
}

std::vector<Ref<Storage>> read_storages(const Value& storages, std::span<const Tensor> buffers) {
  std::vector<Ref<Storage>> copies;
  for (const Tensor& buffer : buffers) {
    const Ref<Storage>& copy = copies.emplace_back(Storage::allocate(buffer.numel()));
    if (buffer.numel() > 0) std::memcpy(copy->mutable_data(), buffer.data(), buffer.numel());
  }
  std::vector<Ref<Storage>> result;
  for (const Value& cells : storages.items()) {
    const Ref<Storage>& storage = result.emplace_back(item_at(copies, cells.items().at(0))->snapshot());
    if (cells.items().at(1).to_bool()) storage->mark_as_weight();
  }
  return result;
}

Values read_rows(const Value& rows, std::span<const Ref<Storage>> storages, ir::Unit& unit) {
  Values values;
  for (const Value& cells : rows.items()) values.push_back(empty_value(cells.items(), storages, unit));
  for (size_t i = 0; i < values.size(); ++i) fill_value(values[i], rows.items()[i].items(), values);
  return values;
}

}  // namespace rl::api
