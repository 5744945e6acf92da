#include "interp/program.h"

#include <unordered_map>

#include "ir/prim.h"
#include "ir/unit.h"
#include "ops/table.h"

namespace rl::interp {
namespace {

Opcode opcode_of(const ir::Node& node) {
  namespace prim = ir::prim;
  static const std::unordered_map<Symbol, Opcode> opcodes = {
      {prim::If, Opcode::If},
      {prim::Loop, Opcode::Loop},
      {prim::CallMethod, Opcode::Call},
      {prim::CallFunction, Opcode::Call},
      {prim::UncheckedCast, Opcode::Move},
      {prim::Constant, Opcode::CopyConstant},
      {prim::CreateObject, Opcode::CreateObject},
      {prim::GetAttr, Opcode::GetAttr},
      {prim::SetAttr, Opcode::SetAttr},
      {prim::ListConstruct, Opcode::List},
      {prim::TupleConstruct, Opcode::Tuple},
      {prim::DictConstruct, Opcode::Dict},
      {prim::ListUnpack, Opcode::Unpack},
      {prim::TupleUnpack, Opcode::Unpack},
      {prim::IsInstance, Opcode::IsInstance},
  };
  if (const auto found = opcodes.find(node.kind); found != opcodes.end()) return found->second;
  return ops::operator_of(node) ? Opcode::Operator : Opcode::Unsupported;
}

std::optional<size_t> slot_of(const ir::Node& node) {
  const ir::ClassType* owner = node.inputs[0]->type->class_type();
  return owner ? owner->find_field(node.value(ir::attr::name).string()) : std::nullopt;
}

class Assembler {
 public:
  explicit Assembler(Program& program) : program_(program), registers_(program.graph.var_count()) {}

  Code assemble(const ir::Block& block) {
    Code code;
    code.instructions.reserve(block.nodes.size());
    const size_t depth = positions_.size();
    positions_.push_back(kToTheEnd);
    code.inputs = define(block.inputs);
    for (const ir::Node* node : block.nodes) {
      positions_[depth] = code.instructions.size();
      if (!becomes_operand(*node)) code.instructions.push_back(assemble(*node));
    }
    positions_[depth] = kToTheEnd;
    code.outputs = use(block.outputs);
    positions_.pop_back();
    mark_dead(code, code.inputs);
    for (const Instruction& instruction : code.instructions) mark_dead(code, instruction.outputs);
    return code;
  }

 private:
  static constexpr size_t kToTheEnd = SIZE_MAX;

  struct Lifetime {
    size_t depth;     // of the block that defines the register
    size_t last_use;  // an instruction of that block
  };

  bool becomes_operand(const ir::Node& node) {
    const bool is_constant = node.kind == ir::prim::Constant;
    if (!is_constant && node.kind != ir::prim::Uninitialized) return false;
    const Value value = is_constant ? node.value(ir::attr::value) : Value();
    if (value.is_sequence() || value.is_dict()) return false;
    registers_[node.output()->id] = add_constant(value);
    return true;
  }

  Instruction assemble(const ir::Node& node) {
    Instruction instruction{opcode_of(node), &node};
    instruction.number = program_.instruction_count++;
    instruction.inputs = use(node.inputs);
    if (instruction.opcode == Opcode::Operator) instruction.op = ops::operator_of(node);
    if (instruction.opcode == Opcode::CopyConstant)
      instruction.inputs = {add_constant(node.value(ir::attr::value))};
    if (instruction.opcode == Opcode::GetAttr || instruction.opcode == Opcode::SetAttr) {
      const std::optional<size_t> slot = slot_of(node);
      instruction.slot = slot.value_or(0);
      if (!slot) instruction.opcode = Opcode::Unsupported;
    }
    for (const ir::Block* block : node.blocks) instruction.blocks.push_back(assemble(*block));
    instruction.outputs = define(node.outputs);
    return instruction;
  }

  Register add_constant(const Value& value) {
    program_.constants.push_back(value);
    return ~static_cast<Register>(program_.constants.size() - 1);
  }

  RegisterList define(const ir::Vars& vars) {
    RegisterList list;
    for (const ir::Var* var : vars) {
      list.push_back(registers_[var->id] = static_cast<Register>(program_.register_count++));
      lifetimes_.push_back({positions_.size() - 1, positions_.back()});
    }
    return list;
  }

  RegisterList use(const ir::Vars& vars) {
    RegisterList list;
    for (const ir::Var* var : vars) {
      const Register used = registers_[var->id];
      if (used >= 0) lifetimes_[used].last_use = positions_[lifetimes_[used].depth];
      list.push_back(used);
    }
    return list;
  }

  void mark_dead(Code& code, const RegisterList& defined) const {
    for (const Register each : defined) {
      const size_t last_use = lifetimes_[each].last_use;
      (last_use == kToTheEnd ? code.dead : code.instructions[last_use].dead).push_back(each);
    }
  }

  Program& program_;
  std::vector<Register> registers_;  // by var
  std::vector<Lifetime> lifetimes_;  // by register
  std::vector<size_t> positions_;    // the current instruction of each enclosing block
};

}  // namespace

Program::Program(const ir::Graph& graph) : graph(graph) { body = Assembler(*this).assemble(graph.body()); }

}  // namespace rl::interp
