#include "export/lower.h"

#include <set>

#include "ir/prim.h"
#include "ops/printing.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::layers {
namespace {

namespace prim = ir::prim;
using TypeKind = ir::Type::Kind;
using Flavor = ir::ClassType::Flavor;
using Role = ir::ClassType::Role;

constexpr size_t kMaxModuleDepth = 200;

ir::TypePtr type_for(const Type& type) {
  const TypeKind number = type.dtype == DType::Bool ? TypeKind::Bool
                          : is_integral(type.dtype) ? TypeKind::Int
                                                    : TypeKind::Float;
  const ir::TypePtr item = ir::Type::of(type.kind == Type::Kind::Tensor ? TypeKind::Tensor : number);
  return type.is_list ? ir::Type::list(item) : item;
}

class Lowering {
 public:
  Lowering(const Graph& graph, ir::Unit& unit) : graph_(graph), unit_(unit), root_(new_module(graph.name)) {
    for (const ValueInfo& value : graph.values) {
      if (value.role == ValueInfo::Role::Parameter)
        add_attribute(value.name, weight(value.data), Role::Parameter);
      if (value.role == ValueInfo::Role::Buffer) add_attribute(value.name, weight(value.data), Role::Buffer);
    }
    for (const State& state : graph.states) {
      const bool is_number = graph.type(state.input).kind == Type::Kind::Number;
      state_paths_.push_back(add_attribute(
          state.path, is_number ? ops::only_element(state.initial) : weight(state.initial), Role::Plain));
    }
  }

  Value run(const Defaults& defaults) {
    ir::Schema schema{.name = "forward", .parameters = {{"self", ir::type_of(root_)}}};
    for (const auto& [name, contents] : graph_.parameters) {
      schema.parameters.push_back({name, type_of(contents)});
      // A default of None is no use where the examples had a tensor.
      if (defaults.contains(name) && ir::conforms(defaults.at(name), *schema.parameters.back().type))
        schema.parameters.back().default_value = defaults.at(name);
    }
    schema.results = {{.type = type_of(graph_.result)}};
    const auto fill = [&](ir::Graph& body) { fill_body(body, schema); };
    // Compiled at once, since the graph does not outlive this call.
    class_of(root_).add_method(std::make_unique<ir::Function>(unit_, schema, fill)).graph();
    return root_;
  }

 private:
  static Value weight(const Tensor& tensor) {
    const Tensor copy = tensor.with_storage(tensor.storage().snapshot());
    copy.storage().mark_as_weight();
    return copy;
  }

  ir::ClassType& class_of(const Value& module) const {
    return *unit_.find_class(module.object().type->name());
  }

  ir::ClassType& new_class(const std::string& name, Flavor flavor) {
    return unit_.add_class(text("__torch__.___torch_mangle_{}.{}", class_count_++, name), flavor);
  }

  Value new_module(const std::string& name) {
    ir::ClassType& type = new_class(name, Flavor::Module);
    type.add_field({"training", ir::Type::of(TypeKind::Bool)});
    return Value(make_ref<Object>(&type, Values{false}));
  }

  // Returns the names on the way to it, which differ from the path's only where one was taken.
  std::vector<std::string> add_attribute(const std::string& path, const Value& value, Role role) {
    std::vector<std::string> names;
    Value owner = root_;
    for (size_t start = 0; start <= path.size();) {
      if (names.size() == kMaxModuleDepth)
        fail("modules are nested more than {} levels deep", kMaxModuleDepth);
      const size_t end = std::min(path.find('.', start), path.size());
      const bool is_last = end == path.size();
      std::string name = path.substr(start, end - start);
      ir::ClassType& type = class_of(owner);
      Values& slots = owner.object().slots;
      std::optional<size_t> slot;
      while ((slot = type.find_field(name)) && (is_last || !slots[*slot].is_object())) name += "_";
      if (!slot) {
        slots.push_back(is_last ? value : new_module("Module"));
        slot = type.add_field({name, ir::type_of(slots.back()), is_last ? role : Role::Plain});
      }
      owner = Value(slots[*slot]);
      names.push_back(name);
      start = end + 1;
    }
    if (role != Role::Plain) weight_paths_[path] = names;
    return names;
  }

  ir::TypePtr type_of(const Operand& operand) {
    if (operand.is_constant()) return ir::type_of(operand.constant);
    if (operand.is_value()) return type_for(graph_.type(operand.value));
    if (const auto found = named_tuples_.find(&operand); found != named_tuples_.end()) return found->second;
    ir::Types items;
    for (const Operand& item : operand.items) items.push_back(type_of(item));
    const ir::TypePtr item = items.empty() ? ir::Type::of(TypeKind::Tensor) : ir::Type::union_of(items);
    if (operand.kind == Operand::Kind::List) return ir::Type::list(item);
    if (operand.kind == Operand::Kind::Dict)
      return ir::Type::dict(ir::type_of(operand.keys.empty() ? "" : operand.keys[0]), item);
    if (operand.tuple_name.empty()) return ir::Type::tuple(items);
    ir::ClassType& type = new_class(operand.tuple_name, Flavor::NamedTuple);
    for (size_t i = 0; i < items.size(); ++i) type.add_field({operand.keys[i].string(), items[i]});
    return named_tuples_[&operand] = ir::Type::of_class(type);
  }

  ir::Var* constant(const Value& value) { return builder_->constant(value); }

  ir::Var* call(const std::string& name, ir::Vars inputs, const ir::TypePtr& result = nullptr) {
    const ops::Operator& op = ops::table().get(name);
    ir::Types types;
    if (!op.results.empty()) types.push_back(result ? result : op.results[0].type);
    ir::Node* node = builder_->add(op.kind, std::move(inputs), types);
    node->schema = &op;
    return types.empty() ? nullptr : node->output();
  }

  void require(ir::Var* condition, const std::string& message) {
    call("relight::__require", {condition, constant(message)});
  }

  ir::Var* attribute(std::span<const std::string> names) {
    ir::Var* var = self_;
    for (const std::string& name : names) {
      const ir::ClassType& type = *var->type->class_type();
      ir::Node* node = builder_->add(prim::GetAttr, {var}, {type.fields()[*type.find_field(name)].type});
      node->attributes.push_back({ir::attr::name, Value(name)});
      var = node->output();
    }
    return var;
  }

  ir::Var* use(const Operand& operand) {
    if (operand.is_constant()) return constant(operand.constant);
    if (operand.is_value()) {
      const ValueInfo& info = graph_.values[operand.value];
      if (info.role == ValueInfo::Role::Computed) return vars_.at(operand.value);
      return info.role == ValueInfo::Role::Constant ? constant(weight(info.data))
                                                    : attribute(weight_paths_.at(info.name));
    }
    ir::Vars items;
    for (size_t i = 0; i < operand.items.size(); ++i) {
      if (operand.kind == Operand::Kind::Dict) items.push_back(constant(operand.keys[i]));
      items.push_back(use(operand.items[i]));
    }
    const Symbol kind = operand.kind == Operand::Kind::List   ? prim::ListConstruct
                        : operand.kind == Operand::Kind::Dict ? prim::DictConstruct
                                                              : prim::TupleConstruct;
    return builder_->add(kind, std::move(items), {type_of(operand)})->output();
  }

  void check_tensor(ir::Var* var, const ValueInfo& input) {
    Sizes fixed;
    for (const Size& size : input.type.sizes) fixed.push_back(size.is_constant() ? size.value : -1);
    call("relight::__require_tensor",
         {var, constant(input.name), constant(input.type.dtype),
          builder_->constant(fixed, ir::Type::list(ir::Type::of(TypeKind::Int)))});
    for (int64_t axis = 0; axis < input.type.rank(); ++axis) {
      const auto symbol =
          std::ranges::find(graph_.symbols, input.type.sizes[axis].expression, &SizeSymbol::name);
      if (symbol == graph_.symbols.end()) continue;
      ir::Var* size = call("aten::size.int", {var, constant(axis)});
      const std::string subject = text("dimension {} of {}", axis, input.name);
      const auto [first, is_new] = sizes_.try_emplace(symbol->name, size);
      if (!is_new)
        require(call("aten::eq.int", {size, first->second}),
                text("{} must be the same as every other {}", subject, symbol->name));
      if (is_new)
        require(call("aten::ge.int", {size, constant(symbol->least)}),
                text("{} must be at least {}", subject, symbol->least));
    }
  }

  void take_apart(const Operand& contents, ir::Var* var, const std::string& name) {
    if (contents.is_value()) {
      vars_[contents.value] = var;
      if (var->type->is(TypeKind::Tensor)) check_tensor(var, graph_.values[contents.value]);
    } else if (contents.is_constant()) {
      const Value& fixed = contents.constant;
      if (!fixed.is_number() && !fixed.is_string()) return;
      // As text, so that a NaN is equal to itself.
      ir::Var* given = call("aten::str", {var});
      require(call("aten::eq.str", {given, constant(ops::printed(fixed))}),
              text("{} must be {}, as when the graph was exported", name, ops::printed(fixed)));
    } else {
      take_items(contents, var, name);
    }
  }

  // The items of a list or a dict have one type, which may be wider than this one's.
  ir::Var* narrowed(ir::Var* item, const ir::TypePtr& type, const std::string& name) {
    if (ir::is_subtype(*item->type, *type)) return item;
    ir::Node* test = builder_->add(prim::IsInstance, {item}, {ir::Type::of(TypeKind::Bool)});
    test->attributes.push_back({ir::attr::type, type});
    require(test->output(), text("{} must be {}, as when the graph was exported", name, *type));
    return builder_->add(prim::UncheckedCast, {item}, {type})->output();
  }

  ir::Vars items_of(const Operand& contents, ir::Var* var, const std::string& name) {
    const size_t count = contents.items.size();
    if (contents.kind == Operand::Kind::Tuple)
      return builder_->add(prim::TupleUnpack, {var}, *ir::tuple_elements(*var->type))->outputs;
    const ir::TypePtr& item = var->type->elements().back();
    if (contents.kind == Operand::Kind::List) {
      require(call("aten::eq.int", {call("aten::len.t", {var}), constant(count)}),
              text("{} must have {} items, as when the graph was exported", name, count));
      return builder_->add(prim::ListUnpack, {var}, ir::Types(count, item))->outputs;
    }
    // The model may have walked through the dict, so the order counts.
    const std::string key = to_string(*var->type->elements()[0]);
    const std::string keys = ops::printed(Value::list(contents.keys));
    require(call("aten::eq.str", {call("aten::str", {call("aten::keys." + key, {var})}), constant(keys)}),
            text("{} must have the keys {} in that order, as when the graph was exported", name, keys));
    ir::Vars items;
    for (const Value& each : contents.keys)
      items.push_back(call("aten::__getitem__.Dict_" + key, {var, constant(each)}, item));
    return items;
  }

  void take_items(const Operand& contents, ir::Var* var, const std::string& name) {
    const ir::Vars items = items_of(contents, var, name);
    for (size_t i = 0; i < items.size(); ++i) {
      const std::string part = text(
          "{}.{}", name, ops::printed(contents.kind == Operand::Kind::Dict ? contents.keys[i] : Value(i)));
      take_apart(contents.items[i], narrowed(items[i], type_of(contents.items[i]), part), part);
    }
  }

  ir::Block* lower_block(const Block& block) {
    ir::Block* lowered = builder_->graph.new_block();
    ir::Block* outer = std::exchange(builder_->block, lowered);
    for (const ValueId input : block.inputs)
      vars_[input] = builder_->graph.add_input(*lowered, type_for(graph_.type(input)));
    for (const Node& node : block.nodes) lower_node(node);
    for (const Operand& output : block.outputs) lowered->outputs.push_back(use(output));
    builder_->block = outer;
    return lowered;
  }

  void lower_node(const Node& node) {
    builder_->origin = node.origin;
    ir::Vars inputs;
    for (const Operand& argument : node.arguments) {
      // An empty list does not show its type.
      const ir::TypePtr wanted = node.op && inputs.size() < node.op->parameters.size()
                                     ? node.op->parameters[inputs.size()].type
                                     : nullptr;
      const bool takes_type =
          wanted && argument.constant.is_list() && ir::conforms(argument.constant, *wanted);
      inputs.push_back(takes_type ? builder_->constant(argument.constant, wanted) : use(argument));
    }
    if (node.kind == Node::Kind::Check) return void(call("relight::__require", inputs));
    // The graph has no strides, and this operator needs them to be just so.
    if (node.op && node.op->name == "aten::view_as_complex")
      inputs[0] = call("aten::clone", {inputs[0], constant(0)});
    ir::Types types;
    for (const ValueId output : node.outputs) types.push_back(type_for(graph_.type(output)));
    const Symbol kind = node.op                         ? node.op->kind
                        : node.kind == Node::Kind::If   ? prim::If
                        : node.kind == Node::Kind::Loop ? prim::Loop
                                                        : prim::ListConstruct;
    ir::Node* lowered = builder_->add(kind, std::move(inputs), types);
    lowered->schema = node.op;
    for (const Block& block : node.blocks) lowered->blocks.push_back(lower_block(block));
    for (size_t i = 0; i < types.size(); ++i) vars_[node.outputs[i]] = lowered->outputs[i];
    if (node.op && node.op->form == ops::Operator::Form::Kernel)
      unshared_.insert(node.outputs.begin(), node.outputs.end());
  }

  // What leaves the graph shares no memory with an argument or with another result.
  ir::Var* unshared(ValueId value) {
    ir::Var* var = use(Operand::of(value));
    if (!var->type->is(TypeKind::Tensor) || unshared_.erase(value)) return var;
    return call("aten::clone", {var, constant({})});
  }

  ir::Var* result(const Operand& operand) {
    if (operand.is_value()) return unshared(operand.value);
    ir::Var* var = use(operand);
    const size_t step = operand.kind == Operand::Kind::Dict ? 2 : 1;
    if (operand.is_constant()) return var;
    ir::Vars parts = var->node->inputs;
    for (size_t i = 0; i < operand.items.size(); ++i) parts[i * step + step - 1] = result(operand.items[i]);
    return builder_->add(var->node->kind, std::move(parts), {var->type})->output();
  }

  void fill_body(ir::Graph& body, const ir::Schema& schema) {
    builder_.emplace(body);
    const ir::Origin top{
        std::make_shared<const ir::Frame>(ir::Frame{.class_name = graph_.name, .method = "forward"})};
    builder_->origin = top;
    for (const ir::Parameter& parameter : schema.parameters)
      body.add_input(body.body(), parameter.type, parameter.name);
    self_ = body.body().inputs[0];
    for (size_t i = 0; i < graph_.parameters.size(); ++i)
      take_apart(graph_.parameters[i].contents, body.body().inputs[i + 1], graph_.parameters[i].name);
    for (size_t i = 0; i < state_paths_.size(); ++i)
      vars_[graph_.states[i].input] = attribute(state_paths_[i]);
    for (const Node& node : graph_.body.nodes) lower_node(node);
    builder_->origin = top;
    body.body().outputs = {result(graph_.result)};
    for (size_t i = 0; i < state_paths_.size(); ++i) {
      ir::Var* next = result(graph_.states[i].next);
      ir::Var* owner = attribute(std::span(state_paths_[i]).first(state_paths_[i].size() - 1));
      builder_->add(prim::SetAttr, {owner, next})
          ->attributes.push_back({ir::attr::name, Value(state_paths_[i].back())});
    }
  }

  const Graph& graph_;
  ir::Unit& unit_;
  size_t class_count_ = 0;
  Value root_;
  std::map<std::string, std::vector<std::string>> weight_paths_;
  std::vector<std::vector<std::string>> state_paths_;
  std::map<const Operand*, ir::TypePtr> named_tuples_;

  std::optional<ir::Builder> builder_;
  ir::Var* self_ = nullptr;
  std::map<ValueId, ir::Var*> vars_;
  std::map<std::string, ir::Var*> sizes_;
  std::set<ValueId> unshared_;
};

}  // namespace

archive::Archive lower(const Graph& graph, const Defaults& defaults) {
  archive::Archive archive{std::make_shared<ir::Unit>()};
  archive.root = Lowering(graph, *archive.unit).run(defaults);
  return archive;
}

}  // namespace rl::layers
