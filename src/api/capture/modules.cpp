// Makes ordinary modules from a tape.
#include <algorithm>
#include <map>

#include "api/capture/tape.h"
#include "api/handles.h"
#include "base/parallel.h"
#include "base/system.h"
#include "frontend/script/emitter.h"
#include "ir/prim.h"

namespace rl::api::capture {
namespace {

using ir::Type;
using ir::Var;
using ir::Vars;
using Kind = Term::Kind;

const ir::TypePtr& tensor_type() { return Type::of(Type::Kind::Tensor); }

ir::TypePtr list_in(const ir::TypePtr& type) {
  if (type->is(Type::Kind::List)) return type->elements()[0]->is(Type::Kind::Variable) ? nullptr : type;
  const auto is_list = [](const ir::TypePtr& member) { return member->is(Type::Kind::List); };
  const auto found = std::ranges::find_if(type->elements(), is_list);
  return found == type->elements().end() ? nullptr : *found;
}

// Writes the body of forward().
class Writer : public script::Emitter {
 public:
  Writer(ir::Graph& graph, const Tape& tape)
      : Emitter(graph, /*from_archive=*/false), vars(tape.variables.size()), tape_(tape) {
    origin.frame = tape.frames.at(0);
  }

  void bind_inputs(const std::vector<size_t>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) vars[inputs[i]] = graph.body().inputs[i + 1];
  }

  void write(const Recorded& call) {
    origin = call.origin;
    Vars inputs;
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      inputs.push_back(operand(call.arguments[i], call.op->parameters[i]));
    }
    ir::Node& node = *add(call.op->kind, std::move(inputs));
    node.schema = call.op;
    for (const ir::Parameter& result : call.op->results) graph.add_output(node, result.type);
    if (node.outputs.size() == 1) return define(call.result, node.outputs[0]);
    for (size_t i = 0; i < node.outputs.size(); ++i) define(call.result.items[i], node.outputs[i]);
  }

  Var* result(const Term& term) {
    if (term.kind == Kind::Tensor) return vars[term.integer];
    if (term.kind != Kind::Tuple && term.kind != Kind::List) return constant(literal(term));
    Vars items;
    for (const Term& item : term.items) items.push_back(result(item));
    return tuple(std::move(items));
  }

  Vars vars_of(const std::vector<size_t>& variables) const {
    Vars found;
    for (const size_t variable : variables) found.push_back(vars[variable]);
    return found;
  }

  // The tape holds only for these sizes. Saying so also makes them constants in a plan.
  void require_form(size_t variable) {
    if (!tape_.variables[variable].tensor) return;
    const ir::TensorSpec& spec = tape_.variables[variable].tensor->spec;
    call("relight::__require_tensor",
         {vars[variable], constant(tape_.variables[variable].name), constant(spec.dtype),
          constant(ir::hints(spec.sizes), Type::list(Type::of(Type::Kind::Int)))});
  }

  // A plan knows the sizes of what this gives, and so can fuse what follows a borrowed weight.
  void fix_sizes(size_t variable) {
    const Ref<StandIn>& tensor = tape_.variables[variable].tensor;
    if (!tensor || tensor->spec.rank() < 2 || tensor->memory->is_written) return;
    Var* sizes = constant(ir::hints(tensor->spec.sizes), Type::list(Type::of(Type::Kind::Int)));
    vars[variable] = call("aten::view", {vars[variable], sizes});
  }

  Vars vars;

 private:
  static Value literal(const Term& term) {
    return value_of(term, [](const Term&) { return Value(); });
  }

  Var* operand(const std::optional<Term>& term, const ir::Parameter& parameter) {
    const ir::TypePtr list_type = list_in(parameter.type);
    bool is_literal = true;
    if (term) for_each_variable(*term, [&](size_t) { is_literal = false; });
    if (is_literal) {
      const Value value = term ? literal(*term) : parameter.default_value.value();
      return constant(value, value.is_list() ? list_type : nullptr);
    }
    if (term->kind != Kind::List) return vars[term->integer];
    Vars items;
    for (const Term& item : term->items) items.push_back(result(item));
    return list(std::move(items), list_type->elements()[0]);
  }

  void define(const Term& term, Var* var) {
    if (term.kind == Kind::Tensor && !vars[term.integer]) vars[term.integer] = cast(var, tensor_type());
    if (term.items.empty()) return;
    const Vars items = unpack(var, term.items.size());
    for (size_t i = 0; i < items.size(); ++i) define(term.items[i], items[i]);
  }

  const Tape& tape_;
};

// A tree of modules in which each instance has a class of its own.
class ModelBuilder {
 public:
  explicit ModelBuilder(const Tape& tape) : tape_(tape) {
    for (const auto& frame : tape.frames) {
      if (!frame->class_name.empty()) class_names_.emplace(frame->path, frame->class_name);
    }
    schema_.parameters.push_back({"self", Type::of_class(*module_at("").type)});
  }

  void add_parameter(std::string name, ir::TypePtr type) {
    schema_.parameters.push_back({std::move(name), std::move(type)});
  }

  void add_inputs(const std::vector<size_t>& inputs) {
    for (const size_t input : inputs) {
      add_parameter(text("input{}", schema_.parameters.size() - 1),
                    tape_.variables[input].tensor ? tensor_type() : Type::of(Type::Kind::Float));
    }
  }

  void add_called_modules() {
    for (const auto& frame : tape_.frames) module_at(frame->path);
  }

  void add_attribute(const Attribute& attribute) {
    const auto [owner, name] = split(attribute.path);
    module_at(owner).add(name, Access::open(attribute.value), static_cast<Role>(attribute.role));
  }

  Var* read(Writer& writer, const std::string& path) {
    if (path.empty()) return writer.graph.body().inputs[0];
    const auto [owner, name] = split(path);
    const ir::ClassType& type = *module_at(owner).type;
    return writer.named(ir::prim::GetAttr, name, {read(writer, owner)},
                        type.fields()[type.find_field(name).value()].type);
  }

  relight::Module finish(const relight::Options& options, FunctionRef<Var*(Writer&)> body) {
    schema_.results.emplace_back();
    const auto lower = [this, body](ir::Graph& graph) {
      for (const ir::Parameter& each : schema_.parameters)
        graph.add_input(graph.body(), each.type, each.name);
      Writer writer(graph, tape_);
      graph.body().outputs = {body(writer)};
    };
    // The function keeps `lower`, but never calls it again once it has its graph.
    module_at("").type->add_method(std::make_unique<ir::Function>(*unit_, schema_, lower)).graph();
    auto model = std::make_shared<Model>();
    const Value root(module_at("").object);
    model->unit = unit_;
    model->extra_files = std::make_shared<const ExtraFiles>();
    model->options.threads =
        std::min(options.threads ? options.threads : system::usable_cores(), Workers::kMaxThreads);
    model->session = std::make_unique<runtime::Session>(unit_, root, model->options);
    return relight::Module(
        Access::object(std::make_shared<Receiver>(Receiver{.model = model, .object = root})));
  }

 private:
  using Role = ir::ClassType::Role;

  struct Instance {
    void add(const std::string& name, const Value& value, Role role = {}) const {
      if (type->find_field(name)) fail("two attributes are named {}", name);
      type->add_field({name, ir::type_of(value), role});
      object->slots.push_back(value);
    }

    ir::ClassType* type;
    Ref<Object> object;
  };

  static std::pair<std::string, std::string> split(const std::string& path) {
    const size_t dot = path.rfind('.');
    if (dot == std::string::npos) return {"", path};
    return {path.substr(0, dot), path.substr(dot + 1)};
  }

  const Instance& module_at(const std::string& path) {
    if (const auto found = modules_.find(path); found != modules_.end()) return found->second;
    const auto [parent_path, name] = split(path);
    const Instance* parent = path.empty() ? nullptr : &module_at(parent_path);
    const std::string& class_name = class_names_.try_emplace(path, "Module").first->second;
    ir::ClassType& type = unit_->add_class(
        text("__torch__.___torch_mangle_{}.{}", modules_.size(), class_name), ir::ClassType::Flavor::Module);
    const Instance& instance = modules_[path] = {&type, make_ref<Object>(&type, Values())};
    instance.add("training", false);
    if (parent) parent->add(name, Value(instance.object));
    return instance;
  }

  const Tape& tape_;
  std::shared_ptr<ir::Unit> unit_ = std::make_shared<ir::Unit>();
  ir::Schema schema_{.name = "forward"};
  std::map<std::string, std::string> class_names_;
  std::map<std::string, Instance> modules_;
};

void write_with_gradients(Writer& writer, const Slice& slice) {
  bool enabled = true;
  const auto set = [&](bool wanted) {
    if (std::exchange(enabled, wanted) != wanted)
      writer.call("aten::set_grad_enabled", {writer.constant(wanted)});
  };
  for (const Recorded* call : slice.calls) {
    set(call->grad_enabled);
    writer.write(*call);
  }
  set(true);
}

}  // namespace

relight::Module flat_module(const Tape& tape, const std::vector<size_t>& outputs,
                            const relight::Options& options) {
  const Slice slice = slice_of(tape, outputs, Effects::Kept);
  ModelBuilder builder(tape);
  builder.add_inputs(slice.inputs);
  return builder.finish(options, [&](Writer& writer) {
    writer.bind_inputs(slice.inputs);
    for (const size_t input : slice.inputs) writer.fix_sizes(input);
    for (const Recorded* call : slice.calls) writer.write(*call);
    Vars results = writer.vars_of(outputs);
    for (Var* unread : writer.vars_of(slice.unread)) results.push_back(unread);
    return writer.tuple(std::move(results));
  });
}

relight::Module gradient_module(const Tape& tape, const std::vector<size_t>& inputs,
                                const std::vector<size_t>& outputs, const relight::Options& options) {
  ModelBuilder builder(tape);
  builder.add_inputs(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) builder.add_parameter(text("gradient{}", i), tensor_type());
  return builder.finish(options, [&](Writer& writer) {
    writer.bind_inputs(inputs);
    writer.call("aten::set_grad_enabled", {writer.constant(true)});
    std::vector<size_t> wanted;
    for (const size_t input : inputs) {
      if (!tape.variables[input].tensor || !tape.variables[input].tensor->requires_grad()) continue;
      writer.vars[input] =
          writer.call("aten::requires_grad_", {writer.call("aten::detach", {writer.vars[input]})});
      wanted.push_back(input);
    }
    write_with_gradients(writer, slice_of(tape, outputs, Effects::Dropped));
    const Vars& parameters = writer.graph.body().inputs;
    const Vars seeds(parameters.end() - std::ssize(outputs), parameters.end());
    Var* gradients =
        writer.call("aten::grad", {writer.list(writer.vars_of(outputs), tensor_type()),
                                   writer.list(writer.vars_of(wanted), tensor_type()),
                                   writer.list(seeds, Type::optional(tensor_type())), writer.none(),
                                   writer.constant(false), writer.constant(true)});
    const Vars found = writer.unpack(gradients, wanted.size());
    Vars results;
    for (const size_t input : inputs) {
      const size_t position = std::ranges::find(wanted, input) - wanted.begin();
      results.push_back(position < found.size() ? found[position] : writer.none());
    }
    return writer.tuple(std::move(results));
  });
}

relight::Module tree_module(const Tape& tape, const std::vector<size_t>& inputs, const Term& result,
                            const std::vector<Attribute>& attributes, const relight::Options& options) {
  std::vector<size_t> outputs;
  for_each_variable(result, [&](size_t variable) { outputs.push_back(variable); });
  ModelBuilder builder(tape);
  builder.add_inputs(inputs);
  for (const Attribute& attribute : attributes) builder.add_attribute(attribute);
  builder.add_called_modules();
  return builder.finish(options, [&](Writer& writer) {
    writer.bind_inputs(inputs);
    for (const size_t input : inputs) writer.require_form(input);
    for (const Attribute& attribute : attributes) {
      writer.vars[attribute.variable] = builder.read(writer, attribute.path);
    }
    for (const Recorded* call : slice_of(tape, outputs, Effects::Kept).calls) writer.write(*call);
    return writer.result(result);
  });
}

}  // namespace rl::api::capture
