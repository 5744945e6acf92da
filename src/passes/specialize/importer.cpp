#include "passes/specialize/importer.h"

#include "base/descent.h"
#include "base/dict.h"
#include "ir/quantized.h"
#include "ir/unit.h"
#include "passes/specialize/autograd.h"

namespace rl::passes {
namespace {

using Access = Source::Access;
using Check = Source::Check;

// Each item costs a check on every call, so a vocabulary is better left to the interpreter.
constexpr size_t kMaxItems = 256;

uint64_t extended_path(uint64_t path, Access access, int64_t index) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  const uint64_t mixed =
      (path + static_cast<uint64_t>(index) * 8 + static_cast<uint64_t>(access) + 1) * kOddMultiplier;
  return mixed ^ (mixed >> 29);
}

bool has_identity(const Value& value) {
  return value.is_tensor() || value.is_sequence() || value.is_dict() || value.is_object();
}

}  // namespace

Value Importer::import_register(interp::Register index, const Value& value) {
  return import({Access::Register, index, 0, extended_path(0, Access::Register, index)}, value);
}

Value Importer::import_part(size_t parent, Access access, size_t index, const Value& value) {
  const auto position = static_cast<int64_t>(index);
  return import({access, position, parent, extended_path(region_.sources[parent].path, access, position)},
                value);
}

Value Importer::import(Source description, const Value& value) {
  const size_t source = region_.sources.size();
  region_.sources.push_back(std::move(description));
  if (!has_identity(value)) return import_scalar(source, value);
  if (const auto known = copy_of_original_.find(value.identity()); known != copy_of_original_.end()) {
    const Imported& first = by_copy_.at(known->second);
    region_.sources[source].check = Check::Same;
    region_.sources[source].count = first.source;
    return first.copy;
  }
  const Descent descent(value);
  Value copy = value.is_tensor()   ? import_tensor(source, value.tensor())
               : value.is_object() ? import_object(source, value.object())
                                   : import_container(source, value);
  const size_t slots = value.is_object() ? value.object().slots.size() : 0;
  by_copy_.emplace(copy.identity(), Imported{source, value, copy, std::vector(slots, SlotState::Unread)});
  copy_of_original_.emplace(value.identity(), copy.identity());
  if (value.is_tensor() && region_.uses_autograd) import_mark(source, value.tensor(), copy);
  // Operators read the slots of enums and quantized tensors, and not through us.
  const bool is_enum =
      value.is_object() && ir::class_of(value.object()).flavor == ir::ClassType::Flavor::Enum;
  if (is_enum || ir::is_quantized(value)) {
    for (size_t slot = 0; slot < slots; ++slot) before_read(copy, slot);
  }
  return copy;
}

Value Importer::import_scalar(size_t index, const Value& value) {
  Source& source = region_.sources[index];
  const Stability stability = value.is_int() || value.is_float() ? stability_of(index) : Stability::Constant;
  if (stability == Stability::Volatile) throw Break();
  if (stability == Stability::Constant) return source.expected = value;
  ir::ShapeContext& shapes = dataflow_.shapes();
  source.check = Check::Scalar;
  source.kind = value.kind();
  source.slot = shapes.add_slot(value);
  if (value.is_int()) return ir::to_value(shapes.symbol(source.slot));
  return Value(Ref<Capsule>(make_ref<ir::SymbolicSlot>(shapes, source.slot)));
}

Value Importer::import_tensor(size_t index, const Tensor& tensor) {
  Source& source = region_.sources[index];
  if (tensor.storage().is_weight() && stability_of(index) == Stability::Constant) {
    source.check = Check::Weight;
    source.expected = tensor.with_storage(tensor.storage().snapshot());
    return dataflow_.weight(source.expected.tensor(), index);
  }
  source.check = Check::Tensor;
  source.dtype = tensor.dtype();
  source.count = tensor.sizes().size();
  return dataflow_.input(symbolic_spec(index, tensor), index);
}

// A history cannot come in: what continues it is left to the interpreter and its tape.
void Importer::import_mark(size_t source, const Tensor& tensor, const Value& copy) {
  if (!autodiff::can_have_gradient(tensor.dtype())) return;
  const ops::GradientMark* mark = ops::mark_in(tensor.gradient_record());
  if (autodiff::is_derived(mark)) throw Break();
  const bool requires_grad = mark && mark->requires_grad;
  import_part(source, Access::RequiresGrad, 0, requires_grad);
  const Value grad = import_part(source, Access::Grad, 0, mark ? mark->grad : Value());
  if (mark) Autograd::mark_as_leaf(copy, requires_grad, grad);
  marked_.push_back({copy, requires_grad, grad});
}

// Zero and one stay constants, since nearly every rule treats them apart. The strides of a dense tensor
// are products of its sizes, so that rules can tell that it is dense for all of them.
ir::TensorSpec Importer::symbolic_spec(size_t source, const Tensor& tensor) {
  ir::ShapeContext& shapes = dataflow_.shapes();
  region_.sources[source].slot = shapes.hints().size();
  const auto symbols = [&](const Sizes& values) {
    ir::Shape dims;
    for (const int64_t value : values) dims.push_back(shapes.symbol(shapes.add_slot(value)));
    return dims;
  };
  const auto simplify = [](ir::Dim& dim) { dim = dim <= 1 ? dim.pin() : dim; };
  ir::TensorSpec spec(tensor.dtype(), symbols(tensor.sizes()), {}, 0);
  spec.strides = symbols(tensor.strides());
  std::ranges::for_each(spec.sizes, simplify);
  const Sizes order = ir::TensorSpec(tensor).memory_order();
  if (spec.is_in_order(order)) return ir::TensorSpec::in_order(spec.dtype, spec.sizes, order);
  std::ranges::for_each(spec.strides, simplify);
  return spec;
}

Value Importer::import_container(size_t source, const Value& value) {
  const size_t count = value.is_dict() ? value.dict().size() : value.items().size();
  if (count > kMaxItems) throw Break();
  region_.sources[source].check = Check::Container;
  region_.sources[source].kind = value.kind();
  region_.sources[source].count = count;
  size_t index = 0;
  if (!value.is_dict()) {
    return map_items(value,
                     [&](const Value& item) { return import_part(source, Access::Item, index++, item); });
  }
  const auto copy = make_ref<Dict>();
  for (const auto& [key, item] : value.dict().entries()) {
    const Value copied_key = ir::pinned(import_part(source, Access::DictKey, index, key));
    copy->set(copied_key, import_part(source, Access::DictValue, index++, item));
  }
  return Value(copy);
}

Value Importer::import_object(size_t source, const Object& object) {
  region_.sources[source].check = Check::Object;
  region_.sources[source].type = object.type;
  region_.sources[source].count = object.slots.size();
  return Value(make_ref<Object>(object.type, Values(object.slots.size())));
}

void Importer::before_read(const Value& object, size_t slot) {
  const auto found = by_copy_.find(object.identity());
  if (found == by_copy_.end()) return;
  Imported& imported = found->second;
  if (slot >= imported.slots.size()) throw Break();
  if (imported.slots[slot] != SlotState::Unread) return;
  imported.slots[slot] = SlotState::Read;
  object.object().slots[slot] =
      import_part(imported.source, Access::Slot, slot, imported.original.object().slots[slot]);
}

void Importer::before_write(const Value& object, size_t slot) {
  const auto found = by_copy_.find(object.identity());
  if (found == by_copy_.end()) return;
  if (slot >= found->second.slots.size()) throw Break();
  if (std::exchange(found->second.slots[slot], SlotState::Written) != SlotState::Written) {
    written_slots_.push_back({object, slot});
  }
}

void Importer::before_write(const Value& dict) {
  if (std::ranges::find(written_dicts_, dict.identity(), &Value::identity) == written_dicts_.end())
    written_dicts_.push_back(dict);
}

void Importer::assume_distinct(const Value& a, const Value& b) {
  const std::optional<size_t> first = source_of(a);
  const std::optional<size_t> second = source_of(b);
  if (!first || !second || first == second) return;
  const std::pair<size_t, size_t> pair = std::minmax(*first, *second);
  if (std::ranges::find(region_.distinct_sources, pair) == region_.distinct_sources.end()) {
    region_.distinct_sources.push_back(pair);
  }
}

void Importer::separate_written_objects() {
  for (const WrittenSlot& written : written_slots_) {
    for (const auto& [identity, other] : by_copy_) {
      if (other.copy.is_object() && other.copy.object().type == written.object.object().type) {
        assume_distinct(written.object, other.copy);
      }
    }
  }
  for (const Value& written : written_dicts_) {
    for (const auto& [identity, other] : by_copy_) {
      if (other.copy.is_dict()) assume_distinct(written, other.copy);
    }
  }
}

std::optional<size_t> Importer::source_of(const Value& value) const {
  const auto found = by_copy_.find(value.identity());
  return found == by_copy_.end() ? std::nullopt : std::optional(found->second.source);
}

Stability Importer::stability_of(size_t source) const {
  const auto found = stabilities_.find(region_.sources[source].path);
  return found == stabilities_.end() ? Stability::Constant : found->second;
}

}  // namespace rl::passes
