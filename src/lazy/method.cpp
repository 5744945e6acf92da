#include "lazy/method.h"

#include <unordered_set>

#include "base/dict.h"
#include "interp/unsupported.h"
#include "ir/blame.h"
#include "lazy/grad.h"
#include "runtime/entry.h"

namespace rl::lazy {
namespace {

using interp::Instruction;
using interp::Opcode;

constexpr int kMaxCallDepth = 64;

const Symbol kGrad{"aten::grad"};
const Symbol kBackward{"aten::backward"};
const Symbol kRequiresGrad{"prim::requires_grad"};
const Symbol kSetRequiresGrad{"aten::requires_grad_"};

// An object, a list, a tuple or a dict, and what it held at one moment. A dict's keys are left out.
struct Container {
  explicit Container(const Value& value) : value(value) {
    if (value.is_dict()) {
      for (const auto& [key, item] : value.dict().entries()) {
        keys.push_back(key);
        items.push_back(item);
      }
    } else {
      items = value.is_object() ? value.object().slots : value.items();
    }
  }

  // Makes the container hold `items`.
  void store() const {
    if (value.is_dict()) {
      value.dict().clear();
      for (size_t i = 0; i < keys.size(); ++i) value.dict().set(keys[i], items[i]);
    } else {
      (value.is_object() ? value.object().slots : value.items()) = items;
    }
  }

  Value value;
  Values keys;
  Values items;
};

std::vector<Container> containers_under(Values pending) {
  std::vector<Container> containers;
  std::unordered_set<const void*> seen;
  const auto is_container = [](const Value& value) {
    return value.is_object() || value.is_sequence() || value.is_dict();
  };
  while (!pending.empty()) {
    const Value value = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(value.identity()).second) continue;
    std::ranges::copy_if(containers.emplace_back(value).items, std::back_inserter(pending), is_container);
  }
  return containers;
}

void add_objects(const Value& value, Values& objects) {
  any_leaf(value, [&](const Value& leaf) {
    if (leaf.is_object()) objects.push_back(leaf);
    return false;
  });
}

class MethodRecorder final : public Recorder {
 public:
  using Recorder::Recorder;

  Value run(runtime::Entry& entry, const Values& arguments) {
    if (entries_.size() == kMaxCallDepth) fail("a method calls itself, which TorchScript does not allow");
    entries_.push_back(&entry);
    passes::Scope scope{&runtime::constants_of(entry)};
    Value result = run_block(runtime::program_of(entry).body, arguments, scope)[0];
    entries_.pop_back();
    return result;
  }

  Value apply(const ops::Operator& op, const Values& arguments) override {
    if (op.kind == kGrad) return gradients(arguments);
    if (op.kind == kBackward) fail("a method cannot call it on lazy arrays; torch.autograd.grad works");
    if (op.kind != kRequiresGrad && op.kind != kSetRequiresGrad) return Recorder::apply(op, arguments);
    auto* array = arguments[0].capsule<Array>();
    if (op.kind == kRequiresGrad) return array && array->requires_grad;
    if (array) array->requires_grad = arguments[1].to_bool();
    return arguments[0];
  }

  // Leaves no array in any object that outlives the call.
  void store_state(const Values& objects) {
    std::vector<Container> changed = containers_under(objects);
    std::erase_if(
        changed, [](const Container& container) { return std::ranges::none_of(container.items, &is_array); });
    Values arrays;
    for (const Container& container : changed)
      std::ranges::copy_if(container.items, std::back_inserter(arrays), &is_array);
    dataflow.compute_writes(arrays);
    std::unordered_map<const void*, Value> tensors;
    for (const Value& array : arrays) {
      if (!tensors.contains(array.identity())) tensors.emplace(array.identity(), dataflow.tensor_of(array));
    }
    dataflow.write_back();
    for (Container& container : changed) {
      for (Value& item : container.items) {
        if (is_array(item)) item = tensors.at(item.identity());
      }
      container.store();
    }
  }

 private:
  void step(const Instruction& instruction, passes::Scope& scope) override {
    if (scope.is_operator_body) return Recorder::step(instruction, scope);
    dataflow.origin = &instruction.node->origin;
    try {
      Recorder::step(instruction, scope);
    } catch (Error& error) {
      ir::blame(error, *instruction.node, {});
      throw;
    }
  }

  Value execute(const Instruction& instruction, Values arguments) override {
    if (instruction.opcode == Opcode::Call)
      return run(runtime::callee_of(*entries_.back(), *instruction.node, arguments), arguments);
    if (instruction.opcode != Opcode::Unsupported)
      return Recorder::execute(instruction, std::move(arguments));
    Error error(interp::describe_unsupported(runtime::program_of(*entries_.back()), instruction));
    error.locate("", "");
    throw error;
  }

  // torch.autograd.grad(outputs, inputs, grad_outputs, retain_graph, create_graph, allow_unused)
  Value gradients(const Values& arguments) {
    const Values& outputs = arguments[0].items();
    const Values seeds = arguments[2].is_none() ? Values(outputs.size()) : arguments[2].items();
    if (seeds.size() != outputs.size())
      fail("{} gradients were given for {} outputs", seeds.size(), outputs.size());
    for (size_t i = 0; i < seeds.size(); ++i) {
      const ir::TensorSpec output = ir::spec_of(outputs[i]);
      if (seeds[i].is_none() ? output.numel() != 1 : ir::spec_of(seeds[i]).sizes != output.sizes)
        fail("an output of shape {} needs a gradient of that shape", output.sizes);
    }
    const bool was_recording = std::exchange(dataflow.records_gradients, arguments[4].to_bool());
    Values results = record_gradients(*this, outputs, seeds, arguments[1].items());
    dataflow.records_gradients = was_recording;
    if (!arguments[5].to_bool() && std::ranges::any_of(results, &Value::is_none))
      fail("no gradient reaches one of the inputs: it is unused, or the call is under no_grad");
    // Two may be one array, and the method may write to either.
    for (Value& result : results) {
      if (!result.is_none()) result = make_array(dataflow.read(result));
    }
    return Value::list(std::move(results));
  }

  std::vector<runtime::Entry*> entries_;
};

}  // namespace

Value call_method(Graph& graph, const Context& context, runtime::Session& session, runtime::Entry& entry,
                  std::span<const Value> arguments) {
  MethodRecorder recorder(graph, context);
  recorder.dataflow.hidden_writes_keep_history = context.records_gradients;
  Values own;
  Values objects = {session.root()};
  for (const Value& argument : arguments) {
    own.push_back(recorder.dataflow.enter(argument));
    add_objects(argument, objects);
  }
  const std::vector<Container> before = containers_under(objects);
  Value result;
  std::exception_ptr failure;
  try {
    result = recorder.run(entry, std::exchange(own, {}));
    recorder.dataflow.origin = &context.origin;
    recorder.dataflow.records_gradients = context.records_gradients;
    result = recorder.dataflow.publish(result);
    add_objects(result, objects);
  } catch (...) {
    failure = std::current_exception();  // what the method did until then stays done, as in an ordinary call
  }
  try {
    recorder.store_state(objects);
  } catch (...) {
    for (const Container& container : before) container.store();
    if (!failure) throw;
  }
  if (failure) std::rethrow_exception(failure);
  return result;
}

}  // namespace rl::lazy
