#include "interp/structure.h"

#include "base/dict.h"
#include "base/footprint.h"
#include "ir/prim.h"
#include "ir/unit.h"

namespace rl::interp {
namespace {

Value copy_of_containers(const Value& value) {
  if (value.is_dict()) {
    const auto copy = make_ref<Dict>();
    for (const auto& [key, item] : value.dict().entries()) copy->set(key, copy_of_containers(item));
    return Value(copy);
  }
  return value.is_sequence() ? map_items(value, &copy_of_containers) : value;
}

Value make_dict(const Values& keys_and_values) {
  const auto dict = make_ref<Dict>();
  for (size_t i = 0; i + 1 < keys_and_values.size(); i += 2) {
    dict->set(ir::pinned(keys_and_values[i]), keys_and_values[i + 1]);
  }
  return Value(dict);
}

Value make_object(const ir::Type& type) {
  RL_ASSERT(type.class_type());
  return Value(counted_object(type.class_type(), Values(type.class_type()->fields().size())));
}

Value unpack(const Value& sequence, size_t count) {
  const Values& items = sequence.items();
  if (items.size() != count) fail("expected {} values to unpack, found {}", count, items.size());
  return count == 1 ? items[0] : sequence;
}

}  // namespace

Value move_values(const Instruction& instruction, Values arguments) {
  switch (instruction.opcode) {
    case Opcode::CopyConstant: return copy_of_containers(arguments[0]);
    case Opcode::CreateObject: return make_object(*instruction.node->output()->type);
    case Opcode::GetAttr: return receiver_of(instruction, arguments[0]).slots[instruction.slot];
    case Opcode::SetAttr:
      receiver_of(instruction, arguments[0]).slots[instruction.slot] = arguments[1];
      return {};
    case Opcode::List: return Value::list(std::move(arguments));
    case Opcode::Tuple: return Value::tuple(std::move(arguments));
    case Opcode::Dict: return make_dict(arguments);
    case Opcode::Unpack: return unpack(arguments[0], instruction.outputs.size());
    case Opcode::IsInstance: return ir::conforms(arguments[0], *instruction.node->type(ir::attr::type));
    default: RL_ASSERT(instruction.opcode == Opcode::Move); return arguments[0];
  }
}

std::span<const Value> results_of(const Instruction& instruction, const Value& returned) {
  const size_t count = instruction.outputs.size();
  return count <= 1 ? std::span(&returned, count) : std::span<const Value>(returned.items());
}

Object& receiver_of(const Instruction& instruction, const Value& value) {
  Object& object = value.object();
  const ir::ClassType* expected = instruction.node->inputs[0]->type->class_type();
  if (object.type != expected) fail("expected a {}, found a {}", expected->name(), object.type->name());
  if (instruction.slot >= object.slots.size()) object.slots.resize(expected->fields().size());
  return object;
}

}  // namespace rl::interp
