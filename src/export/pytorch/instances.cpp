#include "export/pytorch/instances.h"

#include "base/dict.h"
#include "base/error.h"
#include "export/pytorch/literals.h"
#include "ir/quantized.h"

namespace rl::pytorch {
namespace {

using Base = Members::Base;
using Role = ir::ClassType::Role;

constexpr size_t kMostLiftedItems = 4;

// Where a module is: in the state dict, and in code.
struct Place {
  std::string key(const std::string& name) const { return path.empty() ? name : text("{}.{}", path, name); }

  std::string path;
  ExprPtr expr;
};

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.offset() == b.offset() && a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
         a.strides() == b.strides();
}

Stmt call_on_self(const char* method, Exprs arguments) {
  return evaluation(method_call(global("self"), method, std::move(arguments)));
}

Stmt hidden_buffer(const std::string& name, const ExprPtr& value) {
  return call_on_self("register_buffer", {literal_of(name), value, keyword("persistent", literal("False"))});
}

ExprPtr with_hints(const ExprPtr& value, const std::string& name) {
  const auto is_literal = [](const ExprPtr& part) { return part->is(Expr::Kind::Literal); };
  if (value->parts.size() > kMostLiftedItems || !std::ranges::all_of(value->parts, is_literal)) return value;
  if (!value->is(Expr::Kind::List)) return value->is(Expr::Kind::Dict) ? value : with_hint(value, name);
  // Instances must not share a list, so only its items can be parameters.
  return replaced(value,
                  [&](const ExprPtr& part) { return is_literal(part) ? with_hint(part, name) : nullptr; });
}

class Constructor {
 public:
  Constructor(Program& program, const Object& root) : program_(program), root_(root) {}

  ExprPtr build(const Object& module, const Place& place) {
    const ir::ClassType& type = ir::class_of(module);
    const Members& members = program_.members(type);
    if (!first_places_.try_emplace(&module, place.expr).second) {
      tie(place.expr, first_places_.at(&module), place.path);
      return call("nn.Module");
    }
    if (members.is_layer) {
      add_layer_state(module, place);
      return program_.layers.of(module).constructor;
    }
    if (members.is_in_library) {
      if (&module == &root_ && type.find_method("forward") && members.base == Base::Sequential)
        program_.method_name(type, "forward");
      constexpr const char* kNames[] = {"", "nn.Sequential", "nn.ModuleList", "nn.ModuleDict"};
      return call(kNames[static_cast<int>(members.base)], children_as_arguments(module, place));
    }
    if (&module == &root_ && members.base == Base::Sequential && type.find_method("forward"))
      program_.method_name(type, "forward");
    Instance instance{.type = &type, .methods = program_.methods(type, &module == &root_)};
    set_up(module, place, instance);
    if (instance.setup.size() == 1 && instance.methods.empty() && members.base == Base::Module)
      return call("nn.Module");
    result.instances.push_back(std::move(instance));
    return make({.kind = Expr::Kind::Instance, .index = result.instances.size() - 1});
  }

  // Calls train() or eval() wherever a module's mode is not its parent's.
  void add_modes(const Object& module, const ExprPtr& place, std::optional<bool> inherited) {
    if (!visited_.insert(&module).second) return;
    const ir::ClassType& type = ir::class_of(module);
    const Members& members = program_.members(type);
    const std::optional<size_t> slot = type.find_field("training");
    bool is_training =
        slot && module.slots.at(*slot).is_bool() ? module.slots[*slot].to_bool() : inherited.value_or(false);
    if (members.is_layer && program_.layers.of(module).needs_eval) is_training = false;
    if (is_training != inherited)
      result.modes.push_back(evaluation(method_call(place, is_training ? "train" : "eval")));
    for (const size_t child : members.children)
      add_modes(child_at(module, child), members.field(place, child), is_training);
  }

  Construction result;

 private:
  struct Seen {
    Tensor tensor;
    ExprPtr expr;
    std::string key;
    bool is_changed;
    bool is_parameter;
  };

  static const Object& child_at(const Object& module, size_t slot) {
    const Object* child = module_in(module.slots.at(slot));
    if (!child) fail("expected a module, found a {}", module.slots[slot].kind());
    return *child;
  }

  Place place_of(const Members& members, const Place& parent, size_t slot) const {
    return {parent.key(members.field_names[slot]), members.field(parent.expr, slot)};
  }

  void tie(const ExprPtr& target, const ExprPtr& source, const std::string& key) {
    if (!target->is(Expr::Kind::Call)) {
      result.ties.push_back(assignment(target, source));
    } else {
      result.ties.push_back(evaluation(call("setattr", {target->parts[1], target->parts[2], source})));
    }
    result.is_state_dict &= key.empty();
  }

  // A tensor that was met before is tied to that one, and is saved once.
  void add_tensor(const Tensor& tensor, const Place& place, const std::string& name, Role role) {
    Seen now{tensor, place.expr, place.path, program_.survey.changed_in_place.contains(name),
             role == Role::Parameter};
    std::vector<Seen>& earlier = by_storage_[&tensor.storage()];
    for (const Seen& other : earlier) {
      if (!may_overlap(tensor, other.tensor)) continue;
      if (is_same_view(tensor, other.tensor)) {
        if (now.is_parameter == other.is_parameter) return tie(place.expr, other.expr, place.path);
        // They share memory, and each stays what it is.
        result.ties.push_back(assignment(attribute(place.expr, "data"), attribute(other.expr, "data")));
      } else if (now.is_changed || other.is_changed) {
        fail("cannot write PyTorch source: {} and {} overlap in memory, and the model writes to one",
             in_quotes(other.key), in_quotes(place.path));
      }
    }
    earlier.push_back(std::move(now));
    result.is_state_dict &= role != Role::Plain;
    result.tensors.emplace_back(place.path, tensor);
  }

  void add_layer_state(const Object& module, const Place& place) {
    const Members& members = program_.members(ir::class_of(module));
    for (size_t slot = 0; slot < module.slots.size(); ++slot) {
      const ir::ClassType::Field& field = members.type.fields()[slot];
      if (members.is_child(slot)) add_layer_state(child_at(module, slot), place_of(members, place, slot));
      if (module.slots[slot].is_tensor())
        add_tensor(module.slots[slot].tensor(), place_of(members, place, slot), field.name, field.role);
    }
  }

  Exprs children_as_arguments(const Object& module, const Place& place) {
    const Members& members = program_.members(ir::class_of(module));
    const bool is_keyed = members.base == Base::ModuleDict || !members.has_numbered_children;
    Exprs items;
    for (const size_t slot : members.children) {
      if (is_keyed) items.push_back(literal_of(members.field_names[slot]));
      items.push_back(build(child_at(module, slot), place_of(members, place, slot)));
    }
    if (items.empty() || (members.base == Base::Sequential && !is_keyed)) return items;
    if (!is_keyed) return {list_of(std::move(items))};
    return {members.base == Base::Sequential ? call("OrderedDict", {dict_of(items)}) : dict_of(items)};
  }

  void set_up(const Object& module, const Place& place, Instance& instance) {
    const Members& members = program_.members(*instance.type);
    const bool takes_children = members.base != Base::Module;
    instance.setup.push_back(evaluation(method_call(
        call("super"), "__init__", takes_children ? children_as_arguments(module, place) : Exprs())));
    for (size_t slot = 0; slot < module.slots.size(); ++slot) {
      const std::string& name = members.field_names[slot];
      if (is_bookkeeping(name) && members.type.fields()[slot].role == Role::Plain && !members.is_child(slot))
        continue;
      if (name.empty() || name.find('.') != std::string::npos) {
        fail("cannot write PyTorch source: a module's member cannot be called {}", in_quotes(name));
      }
      try {
        if (!members.is_child(slot) || !takes_children) add_field(module, slot, place, instance);
      } catch (Error& error) {
        error.locate("cannot write PyTorch source", text("  in {}", escaped(place.key(name))));
        throw;
      }
    }
    for (const Program::Constant& constant : program_.constants(*instance.type)) {
      add_hidden_tensor(constant.tensor, constant.name, place, instance);
    }
  }

  void add_hidden_tensor(const Tensor& tensor, const std::string& name, const Place& place,
                         Instance& instance) {
    instance.setup.push_back(hidden_buffer(name, blank_like(tensor)));
    add_tensor(tensor, {place.key(name), attribute(place.expr, name)}, name, Role::Plain);
  }

  void add_field(const Object& module, size_t slot, const Place& parent, Instance& instance) {
    const Members& members = program_.members(*instance.type);
    const ir::ClassType::Field& field = members.type.fields().at(slot);
    const Value& value = module.slots[slot];
    const Place place = place_of(members, parent, slot);
    const bool holds_tensor =
        value.is_tensor() || (value.is_none() && ir::to_string(*field.type) == "Optional[Tensor]");
    const bool is_tensor_type =
        field.type->is(ir::Type::Kind::Tensor) || ir::to_string(*field.type) == "Optional[Tensor]";
    if (!members.is_child(slot) && field.role == Role::Plain && !(holds_tensor && is_tensor_type)) {
      return add_attribute(module, slot, parent, instance);
    }
    ExprPtr made = literal("None");
    if (members.is_child(slot)) {
      made = build(child_at(module, slot), place);
    } else if (!value.is_none()) {
      if (!value.is_tensor()) fail("quantized, sparse and packed weights are not supported");
      add_tensor(value.tensor(), place, field.name, field.role);
      made = blank_like(value.tensor());
      if (field.role == Role::Parameter) {
        made =
            call("nn.Parameter",
                 {made, keyword("requires_grad", literal_of(!is_integral(value.tensor().dtype())), "True")});
      }
    }
    const std::string& name = members.field_names[slot];
    if (members.is_hidden(slot)) {
      instance.setup.push_back(assignment(members.table_entry(global("self"), slot), made));
    } else if (!members.is_child(slot) && field.role != Role::Parameter) {
      instance.setup.push_back(field.role == Role::Plain
                                   ? hidden_buffer(name, made)
                                   : call_on_self("register_buffer", {literal_of(name), made}));
    } else if (is_identifier(name) && !value.is_none()) {
      instance.setup.push_back(assignment(attribute(global("self"), name), made));
    } else {
      instance.setup.push_back(call_on_self(members.is_child(slot) ? "add_module" : "register_parameter",
                                            {literal_of(name), made}));
    }
  }

  // Tensors inside a value are kept in buffers, so that they move with the module.
  ExprPtr spell(const Value& value, const Object& module, const std::string& name, const Place& place,
                Instance& instance) {
    Members& members = program_.members(*instance.type);

    return literal_of(value, [&](const Value& other) {
      if (other.is_tensor()) {
        for (size_t slot = 0; slot < module.slots.size(); ++slot) {
          const bool is_state =
              module.slots[slot].is_tensor() && members.type.fields()[slot].role != Role::Plain;
          if (is_state && &module.slots[slot].tensor().storage() == &other.tensor().storage() &&
              is_same_view(module.slots[slot].tensor(), other.tensor())) {
            return members.field(global("self"), slot);
          }
        }
        std::vector<std::string>& names = item_names_[{instance.type, name}];
        if (items_ == names.size()) names.push_back(members.add(name + "_item"));
        add_hidden_tensor(other.tensor(), names[items_], place, instance);
        return attribute(global("self"), names[items_++]);
      }
      if (!other.is_object() || ir::is_quantized(other)) {
        fail("quantized, sparse and packed weights are not supported");
      }
      const ir::ClassType& type = ir::class_of(other.object());
      if (type.flavor == ir::ClassType::Flavor::Enum) return program_.enum_member(other.object());
      Exprs entries;
      for (size_t slot = 0; slot < other.object().slots.size(); ++slot) {
        entries.push_back(literal_of(program_.members(type).field_names.at(slot)));
        entries.push_back(spell(other.object().slots[slot], module, name, place, instance));
      }
      return call("restore", {program_.class_name(type), dict_of(entries)});
    });
  }

  // A list inside another value is written out in place, so a change to it would not show elsewhere.
  void refuse_shared_parts(const Value& value, size_t depth) {
    const bool is_member =
        value.is_object() && ir::class_of(value.object()).flavor == ir::ClassType::Flavor::Enum;
    if (value.kind() < Value::Kind::List || value.kind() > Value::Kind::Object || is_member) return;
    const Survey& survey = program_.survey;
    const bool may_change =
        value.is_object() || survey.changes_unknown_containers || survey.changes_attribute_containers;
    const bool is_again = !parts_.insert(value.identity()).second;
    if (depth > kMostNestedObjects)
      fail("a value nests more than {} deep, or holds itself", kMostNestedObjects);
    if (is_again && may_change && !value.is_tuple())
      fail("a {} that may change is shared between values", value.kind());
    if (value.is_dict()) {
      for (const auto& [key, item] : value.dict().entries()) refuse_shared_parts(item, depth + 1);
      return;
    }
    for (const Value& item : value.is_object() ? value.object().slots : value.items())
      refuse_shared_parts(item, depth + 1);
  }

  void add_attribute(const Object& module, size_t slot, const Place& parent, Instance& instance) {
    const Members& members = program_.members(*instance.type);
    const std::string& name = members.field_names[slot];
    const std::string& original = members.type.fields()[slot].name;
    const Value& value = module.slots[slot];
    const Survey& survey = program_.survey;
    const bool may_change = survey.is_assigned(members.type, original) ||
                            survey.may_change_container(original) || value.is_object();
    const bool can_be_shared = value.is_list() || value.is_dict() || value.is_object();
    if (can_be_shared && !first_places_.try_emplace(value.identity(), attribute(parent.expr, name)).second &&
        (may_change || survey.changes_attribute_containers)) {
      instance.setup.push_back(assignment(attribute(global("self"), name), literal("None")));
      return tie(attribute(parent.expr, name), first_places_.at(value.identity()), "");
    }
    items_ = 0;
    refuse_shared_parts(value, 0);
    const ExprPtr spelled = spell(value, module, name, parent, instance);
    if (value.is_object() && spelled->is(Expr::Kind::Attribute))  // an enum's member
      return instance.setup.push_back(assignment(attribute(global("self"), name), with_hint(spelled, name)));
    bool reads_self = false;
    visit(spelled, [&](const Expr& part) { reads_self |= part.is(Expr::Kind::Global, "self"); });
    if (!reads_self || may_change || survey.changes_attribute_containers) {
      return instance.setup.push_back(assignment(attribute(global("self"), name), with_hints(spelled, name)));
    }
    const ExprPtr self = make({Expr::Kind::Parameter, "", {global("self"), nullptr, nullptr}});
    instance.methods.push_back({.kind = Stmt::Kind::Def,
                                .value = call(literal(name), {self}),
                                .body = {{Stmt::Kind::Return, spelled}},
                                .text = "property"});
  }

  static constexpr size_t kMostNestedObjects = 16;

  Program& program_;
  const Object& root_;
  std::map<const void*, ExprPtr> first_places_;
  std::map<const Storage*, std::vector<Seen>> by_storage_;
  std::map<Member, std::vector<std::string>> item_names_;
  std::set<const Object*> visited_;
  std::set<const void*> parts_;
  size_t items_ = 0;
};

}  // namespace

Construction construct(Program& program, const Object& root) {
  Constructor constructor(program, root);
  constructor.result.root = constructor.build(root, {"", global("model")});
  constructor.add_modes(root, global("model"), std::nullopt);
  return std::move(constructor.result);
}

}  // namespace rl::pytorch
