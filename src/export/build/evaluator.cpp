// Instructions, and the values that come from outside.
#include "export/build/evaluator.h"

#include "base/dict.h"
#include "interp/structure.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::layers {
namespace {

using interp::Opcode;

constexpr size_t kMaxSteps = 5'000'000;
constexpr int kMaxDepth = 200;

std::string child_path(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

}  // namespace

Value narrowed(const Value& value, const ir::Type& type) {
  const auto* optional = value.capsule<MaybeNone>();
  return optional && !ir::conforms(Value(), type) ? optional->contents : value;
}

Evaluator::Evaluator(const Target& target, Programs& programs, const Rehearsal& rehearsal,
                     const Remedies& remedies)
    : emitter(prover, heap, target),
      target_(target),
      programs_(programs),
      rehearsal_(rehearsal),
      remedies_(remedies) {}

Value Evaluator::run_method(const interp::Program& program, const Values& arguments) {
  grad_mode_ = rehearsal_.autograd == interp::AutogradUse::Gradients;
  if (rehearsal_.autograd != interp::AutogradUse::None) tape_.emplace(static_cast<autodiff::Driver&>(*this));
  return run_program(program, arguments);
}

Value Evaluator::run_program(const interp::Program& program, const Values& arguments) {
  if (call_depth_ == kMaxDepth) cannot_export("a method calls itself, which TorchScript does not allow");
  passes::Scope scope{&program.constants};
  ++call_depth_;
  try {
    Value result = run_block(program.body, arguments, scope)[0];
    --call_depth_;
    return result;
  } catch (...) {
    --call_depth_;
    throw;
  }
}

Value Evaluator::call(std::string_view name, const Values& arguments) {
  return apply(ops::table().get(name), arguments);
}

Refusal Evaluator::refusal_here(std::string cause) const {
  return {std::move(cause), emitter.origin.place()};
}

void Evaluator::step(const Instruction& instruction, passes::Scope& scope) {
  if (++steps_ > kMaxSteps) cannot_export("it takes more than {} steps to unroll", kMaxSteps);
  if (scope.is_operator_body) return Walker::step(instruction, scope);
  const Values arguments = read(instruction.inputs, scope);
  const auto focus = [&] {
    instruction_ = &instruction;
    arguments_ = arguments;
    emitter.origin = instruction.node->origin;
    operator_depth_ = 0;
  };
  const auto placed = [&](Refusal refusal) {
    focus();
    if (refusal.place.empty()) {
      if (instruction.op) refusal.cause = text("{}: {}", instruction.op->kind.unqualified(), refusal.cause);
      refusal.place = emitter.origin.place();
    }
    if (!refusal.remedy) refusal.remedy = remedy();
    return refusal;
  };
  focus();
  try {
    if (const auto found = remedies_.find(&instruction); found != remedies_.end())
      apply_remedy(found->second);
    Walker::step(instruction, scope);
  } catch (const Refusal& refusal) {
    throw placed(refusal);
  } catch (const Error& error) {
    throw placed({error.what()});
  }
}

Value Evaluator::read_unset(interp::Register index, passes::Scope& scope) {
  const Value constant = Walker::read_unset(index, scope);
  return scope.is_operator_body ? constant : import(constant, "", 0);
}

void Evaluator::before_write(const Cell& cell) {
  heap.before_write(cell, refusal_here("this write may also change a tensor or a list that is read later, "
                                       "depending on strides or on a branch; clone it first"));
}

Value Evaluator::execute(const Instruction& instruction, Values arguments) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::Unsupported)
    cannot_export("the operator {} is not supported", instruction.node->kind);
  if (opcode == Opcode::Call) return run_program(programs_.callee(*instruction.node, arguments), arguments);
  if (opcode == Opcode::Move) return narrowed(arguments[0], *instruction.node->output()->type);
  if (opcode == Opcode::GetAttr || opcode == Opcode::SetAttr || opcode == Opcode::Unpack ||
      opcode == Opcode::IsInstance)
    require_expressible(arguments[0]);
  if (opcode == Opcode::IsInstance) {
    for_each_part(arguments[0], [](const Value& part) {
      require_expressible(part);
      if (part.capsule<MaybeNone>() || part.capsule<RuntimeItems>())
        cannot_export("isinstance of a value that varies");
    });
  }
  if (opcode == Opcode::SetAttr) {
    interp::receiver_of(instruction, arguments[0]);
    before_write({arguments[0], instruction.slot});
  }
  if (opcode == Opcode::Unpack && runtime_items_of(arguments[0])) {
    const size_t count = instruction.outputs.size();
    check(call("aten::eq.int", {call("aten::len.t", arguments), count}), true,
          text("expected {} values to unpack", count));
    Values items;
    for (size_t index = 0; index < count; ++index) items.push_back(list_item(arguments[0], index));
    arguments = {Value::tuple(std::move(items))};
  }
  Value result = Walker::execute(instruction, std::move(arguments));
  heap.adopt(result);
  return result;
}

// First, so that a tensor that a list holds too gets its name in the state dict.
void Evaluator::name_weights(const Value& module, const std::string& path, std::set<const void*>& seen) {
  if (!module.is_object() || !ir::class_of(module.object()).is_module() ||
      !seen.insert(module.identity()).second)
    return;
  if (std::ranges::count(path, '.') > kMaxDepth)
    fail("modules are nested more than {} levels deep", kMaxDepth);
  const Values& slots = module.object().slots;
  const auto& fields = ir::class_of(module.object()).fields();
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (fields.at(slot).role == ir::ClassType::Role::Plain || !slots[slot].is_tensor()) continue;
    emitter.add_weight(slots[slot].tensor(), child_path(path, fields[slot].name),
                       fields[slot].role == ir::ClassType::Role::Parameter ? ValueInfo::Role::Parameter
                                                                           : ValueInfo::Role::Buffer);
  }
  for (size_t slot = 0; slot < slots.size(); ++slot)
    name_weights(slots[slot], child_path(path, fields[slot].name), seen);
}

Value Evaluator::import(const Value& value) {
  std::set<const void*> seen;
  name_weights(value, "", seen);
  return import(value, "", 0);
}

Value Evaluator::import(const Value& value, const std::string& path, int depth) {
  if (!value.is_tensor() && !value.is_sequence() && !value.is_dict() && !value.is_object()) return value;
  if (const auto found = imported_.find(value.identity()); found != imported_.end())
    return found->second.second;
  if (depth > kMaxDepth) fail("attributes are nested more than {} levels deep", kMaxDepth);
  const auto remember = [&](const Value& copy, const Value& owner) {
    imported_[value.identity()] = {value, copy};
    paths_.emplace(owner.identity(), path);
    heap.adopt(copy);
    return copy;
  };
  const auto part = [&](const Value& item, const std::string& name) {
    return import(item, child_path(path, name), depth + 1);
  };
  if (value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    const Value copy = emitter.stand_in(emitter.add_weight(tensor, path),
                                        tensor.is_contiguous() ? Packing::Contiguous : Packing::Scattered);
    const Value& memory = tensor_of(copy).memory;
    heap.link(memories_.try_emplace(&tensor.storage(), memory).first->second, memory);
    return remember(copy, memory);
  }
  if (value.is_sequence()) {
    size_t index = 0;
    const Value copy =
        map_items(value, [&](const Value& item) { return part(item, std::to_string(index++)); });
    return remember(copy, copy);
  }
  if (value.is_dict()) {
    const Value copy(make_ref<Dict>());
    for (const auto& [key, item] : value.dict().entries())
      copy.dict().set(key, part(item, key.is_string() ? key.string() : std::to_string(copy.dict().size())));
    return remember(copy, copy);
  }
  const Object& object = value.object();
  const Value copy(make_ref<Object>(object.type, Values(object.slots.size())));
  remember(copy, copy);
  for (size_t slot = 0; slot < object.slots.size(); ++slot)
    copy.object().slots[slot] = part(object.slots[slot], ir::class_of(object).fields().at(slot).name);
  return copy;
}

}  // namespace rl::layers
