#include "ir/inline.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/budget.h"
#include "base/error.h"
#include "base/limits.h"
#include "ir/prim.h"

namespace rl::ir {
namespace {

// About what a node or a var takes. A name that is copied counts as one for each so many bytes.
constexpr size_t kBytesPerPart = 128;

const Symbol kUncheckedUnwrap{"prim::unchecked_unwrap_optional"};
const Symbol kUnwrap{"aten::_unwrap_optional"};
const Symbol kTupleIndex{"prim::TupleIndex"};

using Classes = std::map<std::string, const ClassType*>;

struct Callee {
  const Function* function = nullptr;
  const ClassType* owner = nullptr;  // null for a free function
};

// One copy of a function's graph, while it is being made.
struct Activation {
  const Function& function;
  std::shared_ptr<const Frame> frame;
  Vars copies;  // by the original's id
  std::unordered_map<const Frame*, std::shared_ptr<const Frame>> inner_frames;
  std::optional<Origin> operator_origin;  // if the function is the body of an operator

  // A graph that was saved already inlined has frames of its own, whose outermost stands for this call.
  std::shared_ptr<const Frame> frame_under(const Frame* original) {
    if (!original || !original->caller) return frame;
    if (const auto found = inner_frames.find(original); found != inner_frames.end()) return found->second;
    Frame copy = *original;
    copy.caller = frame_under(original->caller.get());
    if (!frame->path.empty()) copy.path = copy.path.empty() ? frame->path : frame->path + "." + copy.path;
    return inner_frames[original] = std::make_shared<const Frame>(std::move(copy));
  }

  Vars copies_of(const Vars& originals) const {
    Vars result;
    result.reserve(originals.size());
    for (const Var* original : originals) result.push_back(copies[original->id]);
    return result;
  }
};

bool may_be_module(const Type& type) {
  if (const ClassType* class_type = type.class_type()) {
    return class_type->is_module() || class_type->flavor == ClassType::Flavor::Interface;
  }
  return type.is(Type::Kind::Union) &&
         std::ranges::any_of(type.elements(), [](const TypePtr& member) { return may_be_module(*member); });
}

// The class of which `function` is a method, if any.
const ClassType* owner_of(const Function& function) {
  const Vars& inputs = function.graph().body().inputs;
  const ClassType* type = inputs.empty() ? nullptr : inputs[0]->type->class_type();
  return type && type->find_method(function.name()) == &function ? type : nullptr;
}

Frame frame_for(const Callee& callee, std::string path) {
  const std::string& name = callee.function->name();
  return {.path = std::move(path),
          .class_name = callee.owner ? callee.owner->short_name() : std::string(),
          .method = callee.owner ? name : name.substr(name.rfind('.') + 1)};
}

// Which module instance each var of the inlined graph holds, where that is certain.
class InstancePaths {
 public:
  void set(const Var* var, std::string path) { paths_[var] = std::move(path); }

  const std::string* find(const Var* var) const {
    const auto found = paths_.find(var);
    return found == paths_.end() ? nullptr : &found->second;
  }

  // The child of the module at `path` that the var was read from, however deep in it, or null.
  const Var* child_holding(const Var* var, const std::string& path) const {
    for (; var->node && var->node->kind == prim::GetAttr; var = var->node->inputs[0]) {
      const std::string* holder = find(var->node->inputs[0]);
      if (holder && *holder == path) return find(var) && var->type->class_type() ? var : nullptr;
    }
    return nullptr;
  }

  void follow(const Node& node) {
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (!may_be_module(*node.outputs[index]->type)) continue;
      const std::string* path = find(source_of(node, index));
      if (!path) continue;
      if (node.kind == prim::GetAttr) {
        const std::string& name = node.value(attr::name).string();
        set(node.outputs[index], path->empty() ? name : *path + "." + name);
      } else {
        set(node.outputs[index], *path);
      }
    }
  }

 private:
  // The var that an output repeats or is an attribute of, or null.
  const Var* source_of(const Node& node, size_t index) const {
    if (node.inputs.empty()) return nullptr;
    const Var* first = node.inputs[0];
    if (node.kind == prim::GetAttr || node.kind == prim::UncheckedCast || node.kind == kUncheckedUnwrap ||
        node.kind == kUnwrap) {
      return first;
    }
    if (node.kind == prim::TupleUnpack) return tuple_item(first, static_cast<int64_t>(index));
    if (node.kind == kTupleIndex) {
      const Value* position = constant_of(node.inputs[1]);
      return position && position->is_int() ? tuple_item(first, position->to_int()) : nullptr;
    }
    if (node.kind != prim::If) return nullptr;
    return either(node.blocks[0]->outputs[index], node.blocks[1]->outputs[index]);
  }

  static const Var* tuple_item(const Var* tuple, int64_t index) {
    if (!tuple->node || tuple->node->kind != prim::TupleConstruct) return nullptr;
    const Vars& items = tuple->node->inputs;
    if (index < 0) index += std::ssize(items);
    return index >= 0 && index < std::ssize(items) ? items[index] : nullptr;
  }

  const Var* either(const Var* a, const Var* b) const {
    const auto is_unread = [](const Var* var) { return var->node && var->node->kind == prim::Uninitialized; };
    if (is_unread(a)) return b;
    if (is_unread(b)) return a;
    return find(a) && find(b) && *find(a) == *find(b) ? a : nullptr;
  }

  std::unordered_map<const Var*, std::string> paths_;
};

class Inliner {
 public:
  Inliner(Graph& graph, const Classes& classes, std::vector<InlinedCall>& calls, const OperatorBodies& bodies)
      : graph_(graph), builder_(graph), classes_(classes), calls_(calls), bodies_(bodies) {}

  void copy_entry(const Function& function, const std::string& path) {
    const Graph& original = function.graph();
    const Callee entry{&function, owner_of(function)};
    graph_.shapes = original.shapes;
    for (const Var* input : original.body().inputs) graph_.add_input(graph_.body(), input->type, input->name);
    if (entry.owner && entry.owner->is_module()) paths_.set(graph_.body().inputs[0], path);
    graph_.body().outputs = copy_function(function, frame_for(entry, path), graph_.body().inputs);
  }

 private:
  Vars copy_function(const Function& function, Frame frame, const Vars& arguments) {
    const Graph& original = function.graph();
    if (!active_.insert(&function).second) {
      refuse(text("{} calls itself, which TorchScript does not allow", function.name()));
    }
    grow(original.var_count() +
         (frame.path.size() + frame.class_name.size() + frame.method.size()) / kBytesPerPart);
    Activation activation{function, std::make_shared<const Frame>(std::move(frame)),
                          Vars(original.var_count())};
    Vars results = copy_nodes(original.body(), arguments, activation);
    calls_.push_back({activation.frame, builder_.block, builder_.block->nodes.size(), results});
    active_.erase(&function);
    return results;
  }

  // Appends to the current block, and returns the copies of the block's outputs.
  Vars copy_nodes(const Block& block, const Vars& inputs, Activation& activation) {
    if (++depth_ > limits::kCallDepth)
      refuse(text("calls and blocks nest more than {} deep", limits::kCallDepth));
    grow(block.nodes.size());
    for (size_t i = 0; i < inputs.size(); ++i) activation.copies[block.inputs[i]->id] = inputs[i];
    for (const Node* node : block.nodes) {
      Vars arguments = activation.copies_of(node->inputs);
      const Origin origin = builder_.origin = origin_of(*node, arguments, activation);
      if (node->kind == prim::CallMethod) arguments[0] = implementation_of(arguments[0]);
      const Callee callee = resolve(*node, arguments, activation.function.unit());
      const Vars outputs =
          callee.function ? copy_call(callee, arguments) : copy_node(*node, std::move(arguments), activation);
      for (size_t i = 0; i < outputs.size(); ++i) activation.copies[node->outputs[i]->id] = outputs[i];
      if (activation.operator_origin && origin.frame != activation.operator_origin->frame)
        note_call(origin.frame, outputs);
    }
    --depth_;
    return activation.copies_of(block.outputs);
  }

  Origin origin_of(const Node& node, const Vars& arguments, Activation& activation) const {
    if (!activation.operator_origin)
      return {activation.frame_under(node.origin.frame.get()), node.origin.range};
    const Origin& whole = *activation.operator_origin;
    for (const Var* argument : arguments) {
      if (!argument->type->is(Type::Kind::Tensor)) continue;
      const Var* child = paths_.child_holding(argument, whole.scope());
      if (!child) continue;
      Frame frame{whole.frame, whole.range, *paths_.find(child), child->type->class_type()->short_name(),
                  "forward"};
      return {std::make_shared<const Frame>(std::move(frame)), whole.range};
    }
    return whole;
  }

  // A node of an operator's body that stands for a submodule's call, which returns one value.
  void note_call(const std::shared_ptr<const Frame>& frame, Vars results) {
    if (results.size() != 1) {
      Types types;
      for (const Var* result : results) types.push_back(result->type);
      results = builder_.add(prim::TupleConstruct, results, {Type::tuple(std::move(types))})->outputs;
    }
    calls_.push_back({frame, builder_.block, builder_.block->nodes.size(), std::move(results)});
  }

  Vars copy_operator_body(const Function& body, const Vars& arguments) {
    Activation activation{
        .function = body, .copies = Vars(body.graph().var_count()), .operator_origin = builder_.origin};
    grow(activation.copies.size());
    return copy_nodes(body.graph().body(), arguments, activation);
  }

  Vars copy_node(const Node& original, Vars inputs, Activation& activation) {
    if (const auto body = bodies_.find(original.schema); body != bodies_.end())
      return copy_operator_body(*body->second, inputs);
    grow(inputs.size());
    Node& node = *builder_.add(original.kind, std::move(inputs));
    node.attributes = original.attributes;
    node.fused_origins = original.fused_origins;
    node.schema = original.schema;
    Block* outer = builder_.block;
    for (const Block* inner : original.blocks) {
      Block& block = *node.blocks.emplace_back(graph_.new_block());
      for (const Var* input : inner->inputs) graph_.add_input(block, input->type, counted(input->name));
      builder_.block = &block;
      block.outputs = copy_nodes(*inner, block.inputs, activation);
    }
    builder_.block = outer;
    for (const Var* output : original.outputs)
      graph_.add_output(node, output->type)->name = counted(output->name);
    paths_.follow(node);
    for (const Var* output : node.outputs) {
      if (const std::string* path = paths_.find(output)) counted(*path);
    }
    return node.outputs;
  }

  // A receiver that is no module, or that is chosen at run time, keeps the caller's path.
  Vars copy_call(const Callee& callee, const Vars& arguments) {
    const Origin& call = builder_.origin;
    const std::string* path = callee.owner ? paths_.find(arguments[0]) : nullptr;
    Frame frame = frame_for(callee, path ? *path : call.frame->path);
    frame.caller = call.frame;
    frame.call_site = call.range;
    return copy_function(*callee.function, std::move(frame), arguments);
  }

  // The receiver as an instance of its own class, if it is an interface and that is known.
  Var* implementation_of(Var* receiver) {
    const ClassType* declared = receiver->type->class_type();
    const std::string* path = paths_.find(receiver);
    if (!declared || declared->flavor != ClassType::Flavor::Interface || !path) return receiver;
    const auto known = classes_.find(*path);
    if (known == classes_.end()) return receiver;
    const Node& cast = *builder_.add(prim::UncheckedCast, {receiver}, {Type::of_class(*known->second)});
    paths_.follow(cast);
    return cast.output();
  }

  // Has no function unless the node is a call that can be inlined.
  Callee resolve(const Node& node, const Vars& arguments, Unit& unit) {
    if (node.kind != prim::CallMethod && node.kind != prim::CallFunction) return {};
    const std::string& name = node.value(attr::name).string();
    Callee callee;
    try {
      callee = node.kind == prim::CallFunction ? Callee{unit.find_function(name)}
                                               : find_method(*arguments[0]->type, name);
      if (!callee.function || broken_.contains(callee.function)) return {};
      return callee.function->graph().body().inputs.size() == arguments.size() ? callee : Callee{};
    } catch (const Error&) {
      // The error is raised when the call is reached, which may be never.
      broken_.insert(callee.function);
      return {};
    }
  }

  static Callee find_method(const Type& receiver, const std::string& name) {
    using Flavor = ClassType::Flavor;
    const ClassType* owner = receiver.class_type();
    if (!owner || owner->flavor == Flavor::Interface || owner->flavor == Flavor::Native) return {};
    return {owner->find_method(name), owner};
  }

  void grow(size_t amount) {
    Budget::check();
    size_ += amount;
    Budget::require_room(size_ * kBytesPerPart);
    if (size_ > limits::kProgramSize) {
      refuse(
          text("the program is too large: inlined, it has over {} nodes and values", limits::kProgramSize));
    }
  }

  const std::string& counted(const std::string& name) {
    if (name.size() >= kBytesPerPart) grow(name.size() / kBytesPerPart);
    return name;
  }

  [[noreturn]] void refuse(std::string cause) const {
    Error error(std::move(cause));
    error.locate("", builder_.origin.place());
    throw error;
  }

  Graph& graph_;
  Builder builder_;
  const Classes& classes_;
  std::vector<InlinedCall>& calls_;
  const OperatorBodies& bodies_;
  InstancePaths paths_;
  std::unordered_set<const Function*> active_;
  std::unordered_set<const Function*> broken_;
  size_t depth_ = 0;
  size_t size_ = 0;
};

}  // namespace

std::unique_ptr<Graph> inline_calls(const Function& function, const std::string& path) {
  std::vector<InlinedCall> calls;
  return inline_calls(function, path, {}, calls);
}

std::unique_ptr<Graph> inline_calls(const Function& function, const std::string& path, const Classes& classes,
                                    std::vector<InlinedCall>& calls, const OperatorBodies& bodies) {
  auto graph = std::make_unique<Graph>();
  Inliner(*graph, classes, calls, bodies).copy_entry(function, path);
  return graph;
}

}  // namespace rl::ir
