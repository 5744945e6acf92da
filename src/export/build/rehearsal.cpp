#include "export/build/rehearsal.h"

#include "base/parallel.h"
#include "ir/inline.h"
#include "ir/prim.h"
#include "ops/grad_mode.h"
#include "runtime/state_copier.h"

namespace rl::layers {
namespace {

constexpr size_t kMaxSightings = 64;
constexpr size_t kLongestSightedList = 64;
constexpr int kMaxCallDepth = 50;

class Observer : public interp::Host {
 public:
  Observer(Programs& programs, Rehearsal& rehearsal) : programs_(programs), rehearsal_(rehearsal) {}

  Value run(const interp::Program& program, std::span<const Value> arguments) {
    if (++depth_ > kMaxCallDepth) fail("a method calls itself, which TorchScript does not allow");
    const Values constants = copier.copy(program.constants);
    interp::Frame frame(program, constants);
    Value result = interp::Interpreter(program, frame, this).run(arguments);
    --depth_;
    return result;
  }

  Value call(const ir::Node& node, std::span<const Value> arguments) override {
    return run(programs_.callee(node, arguments), arguments);
  }

  size_t accelerate(interp::Interpreter& interpreter, const interp::Code& code, size_t index) override {
    const interp::Instruction& instruction = code.instructions[index];
    if (instruction.opcode > interp::Opcode::Loop) return index;
    std::vector<int64_t> numbers;
    for (const interp::Register input : instruction.inputs) {
      for_each_sighted(interpreter.frame()[input],
                       [&](const Value& number, bool) { numbers.push_back(number.to_int()); });
      if (instruction.opcode == interp::Opcode::Loop) break;
    }
    Rehearsal::Sightings& seen = rehearsal_.sightings[&instruction];
    seen.insert(seen.size() < kMaxSightings ? std::move(numbers) : std::vector<int64_t>());
    return index;
  }

  runtime::StateCopier copier;

 private:
  Programs& programs_;
  Rehearsal& rehearsal_;
  int depth_ = 0;
};

}  // namespace

const interp::Program& Programs::of(const ir::Function& method, const std::string& path) {
  Compiled& compiled = compiled_[{&method, path}];
  if (!compiled.program) {
    compiled.graph = ir::inline_calls(method, path);
    compiled.program = std::make_unique<interp::Program>(*compiled.graph);
  }
  return *compiled.program;
}

const interp::Program& Programs::callee(const ir::Node& call, std::span<const Value> arguments) {
  const std::string& name = call.value(ir::attr::name).string();
  std::string path = call.origin.scope();
  const ir::Function* function = nullptr;
  if (call.kind == ir::prim::CallFunction) {
    function = unit_.find_function(name);
  } else if (arguments[0].is_object()) {
    function = ir::class_of(arguments[0].object()).find_method(name);
    const ir::Node* read = call.inputs[0]->node;
    if (read && read->kind == ir::prim::GetAttr)
      path += (path.empty() ? "" : ".") + read->value(ir::attr::name).string();
  }
  if (!function) fail("unsupported call: {}", name);
  return of(*function, path);
}

void for_each_sighted(const Value& value, FunctionRef<void(const Value&, bool)> visit) {
  const Value::Kind kind = ir::kind_of(value);
  if (kind == Value::Kind::Int || kind == Value::Kind::Bool) {
    visit(value, false);
  } else if (kind == Value::Kind::Tensor) {
    for (const ir::Dim size : ir::spec_of(value).sizes) visit(ir::to_value(size), true);
  } else if (value.is_list() && value.items().size() <= kLongestSightedList) {
    for (const Value& item : value.items()) for_each_sighted(item, visit);
  }
}

Rehearsal rehearse(const exporting::Request& request, Programs& programs) {
  Rehearsal rehearsal;
  Observer observer(programs, rehearsal);
  Workers workers(request.threads);
  const Workers::Scope scope(workers);
  const Value module = observer.copier.copy(request.module);
  const interp::Program& program = programs.of(*request.method, "");
  rehearsal.autograd = interp::autograd_use(program.graph, module);
  for (const Values& example : request.examples) {
    Values arguments = runtime::StateCopier().copy(example);
    arguments.insert(arguments.begin(), module);
    interp::Recording recording(program.body);
    const autodiff::Override tape(interp::Recording::current(),
                                  rehearsal.autograd == interp::AutogradUse::None ? nullptr : &recording);
    const autodiff::Override mode(ops::grad_mode(), rehearsal.autograd == interp::AutogradUse::Gradients);
    try {
      rehearsal.results.push_back(runtime::StateCopier().copy(observer.run(program, arguments)));
    } catch (const Error& error) {
      fail("the model fails on example {}: {}", rehearsal.results.size() + 1, error.what());
    }
  }
  return rehearsal;
}

}  // namespace rl::layers
