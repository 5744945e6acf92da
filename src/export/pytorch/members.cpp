#include "export/pytorch/members.h"

#include "base/error.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

using Role = ir::ClassType::Role;

constexpr std::string_view kContainerMethods = "append clear extend insert items keys pop update values";
constexpr std::string_view kModuleSpecials = "__call__ __contains__ __getitem__ __len__ forward";
constexpr std::string_view kClassSpecials =
    "__add__ __bool__ __contains__ __delitem__ __enter__ __eq__ __exit__ __ge__ __gt__ __init__ __le__ __lt__ "
    "__matmul__ __mul__ __ne__ __neg__ __setitem__ __sub__ __truediv__";

bool is_barred_in_module(std::string_view name) {
  return is_module_attribute(name) || is_used_in_signatures(name);
}

bool is_module_type(const ir::Type& type) {
  const ir::ClassType* found = type.class_type();
  return found && (found->is_module() || found->flavor == ir::ClassType::Flavor::Interface);
}

}  // namespace

bool is_bookkeeping(const std::string& field) {
  return field == "training" || field == "_is_full_backward_hook";
}

Members::Members(const ir::ClassType& type, const Survey& survey, Layers& layers) : type(type) {
  const std::vector<ir::ClassType::Field>& fields = type.fields();
  for (size_t slot = 0; slot < fields.size(); ++slot) {
    field_names.push_back(fields[slot].name);
    if (!type.is_module() || !is_module_type(*fields[slot].type)) continue;
    has_numbered_children &= fields[slot].name == std::to_string(children.size());
    children.push_back(slot);
  }
  is_in_library = is_layer = layers.covers(type);
  if (is_layer) return;
  if (type.is_module()) choose_base(survey);
  const auto keeps_name = [&](size_t slot) {
    return is_child(slot) || fields[slot].role != Role::Plain || is_bookkeeping(fields[slot].name);
  };
  for (size_t slot = 0; slot < fields.size(); ++slot) {
    if (keeps_name(slot)) names_.add(fields[slot].name);
  }
  name_methods();
  for (size_t slot = 0; slot < fields.size(); ++slot) {
    if (!keeps_name(slot)) field_names[slot] = add(fields[slot].name);
  }
}

// Whether forward passes its one argument through all the children in order.
bool Members::is_chain(const ir::Function& forward) const {
  const ir::Block& body = forward.graph().body();
  if (body.inputs.size() != 2 || forward.schema().parameters[1].default_value) return false;
  const ir::Var* current = body.inputs[1];
  size_t done = 0;
  for (const ir::Node* node : body.nodes) {
    if (node->kind == ir::prim::GetAttr || node->kind == ir::prim::Constant) continue;
    if (node->kind != ir::prim::CallMethod || name_of(*node) != "forward" || done == children.size())
      return false;
    const ir::Node* receiver = node->inputs[0]->node;
    if (!receiver || receiver->kind != ir::prim::GetAttr || receiver->inputs[0] != body.inputs[0] ||
        name_of(*receiver) != field_names[children[done++]] || node->inputs.size() < 2 ||
        node->inputs[1] != current) {
      return false;
    }
    const ir::ClassType& child = *node->inputs[0]->type->class_type();
    const std::vector<ir::Parameter>& parameters = child.find_method("forward")->schema().parameters;
    for (size_t i = 2; i < parameters.size(); ++i) {
      if (!parameters[i].default_value || !holds(node->inputs[i], *parameters[i].default_value)) return false;
    }
    // Hooks and traced recurrent layers need more than a plain call.
    if (child.find_method("__call__") || is_among(child.short_name(), "GRU LSTM RNN")) return false;
    current = node->output();
  }
  return done == children.size() && body.outputs[0] == current;
}

void Members::choose_base(const Survey& survey) {
  bool is_bare = true;
  for (size_t slot = 0; slot < field_names.size(); ++slot) {
    const std::string& name = field_names[slot];
    if (is_child(slot) && (is_hidden(slot) || name.empty() || name.find('.') != std::string::npos)) return;
    if (is_among(name, kContainerMethods)) return;
    is_bare &= is_child(slot) || is_bookkeeping(name);
  }
  for (const auto& method : type.methods()) {
    if (is_among(method->name(), kContainerMethods)) return;
    is_bare &= is_among(method->name(), "__contains__ __len__ forward");
  }
  const ir::Function* forward = type.find_method("forward");
  const std::string name = is_from_torch_nn(type) ? type.short_name() : "";
  const bool is_numbered = has_numbered_children && !children.empty();
  // The forward of a list or a dict of modules only raises.
  const bool is_called = survey.used_from_outside.contains({&type, "forward"});
  if (name == "ModuleDict" && is_bare && !is_called) {
    base = Base::ModuleDict;
  } else if (name == "ModuleList" && has_numbered_children && !is_called) {
    base = Base::ModuleList;
  } else if ((is_numbered || name == "Sequential") && (forward ? is_chain(*forward) : name == "Sequential")) {
    base = Base::Sequential;
  } else if (is_numbered) {
    base = Base::ModuleList;
    return;
  }
  is_in_library = base != Base::Module && is_bare && is_among(name, "ModuleDict ModuleList Sequential");
}

void Members::name_methods() {
  for (const auto& function : type.methods()) {
    const std::string& name = function->name();
    const bool is_special =
        is_among(name, kModuleSpecials) || (!type.is_module() && is_among(name, kClassSpecials));
    method_names_[name] =
        is_special ? name
                   : names_.claim(name, type.is_module() ? is_barred_in_module : is_used_in_signatures);
  }
}

std::string Members::method(const std::string& name) const {
  return is_layer ? identifier(name) : method_names_.at(name);
}

std::string Members::add(std::string_view wanted) {
  return names_.claim(wanted, type.is_module() ? is_barred_in_module : is_used_in_signatures);
}

bool Members::is_hidden(size_t slot) const {
  const std::string& name = field_names[slot];
  const bool is_registered = is_child(slot) || type.fields()[slot].role != Role::Plain;
  return is_registered && (is_module_attribute(name) || name.starts_with("__"));
}

ExprPtr Members::table_entry(const ExprPtr& object, size_t slot) const {
  const char* table = is_child(slot)                                ? "_modules"
                      : type.fields()[slot].role == Role::Parameter ? "_parameters"
                                                                    : "_buffers";
  return subscript(attribute(object, table), {literal(in_quotes(field_names[slot]))});
}

ExprPtr Members::field(const ExprPtr& object, size_t slot) const {
  const std::string& name = field_names[slot];
  if (is_child(slot) && base != Base::Module && (base == Base::ModuleDict || has_numbered_children)) {
    Expr item = *subscript(object, {literal(base == Base::ModuleDict ? in_quotes(name) : name)});
    item.role = Expr::Role::Child;
    item.index = std::ranges::find(children, slot) - children.begin();
    item.count = children.size();
    return make(std::move(item));
  }
  if (is_hidden(slot)) return table_entry(object, slot);
  return is_identifier(name) ? attribute(object, name) : call("getattr", {object, literal(in_quotes(name))});
}

}  // namespace rl::pytorch
