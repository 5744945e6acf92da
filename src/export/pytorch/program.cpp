#include "export/pytorch/program.h"

#include "base/error.h"
#include "export/pytorch/literals.h"

namespace rl::pytorch {
namespace {

using Flavor = ir::ClassType::Flavor;

constexpr size_t kMostNestedCalls = 200;

// Enums and named tuples keep names that start with an underscore for themselves.
std::string public_member(const ir::ClassType& type, const std::string& name) {
  if (!is_identifier(name) || name.starts_with('_') || is_used_in_signatures(name) || name == "mro") {
    fail("{} has a member {}, which Python cannot call so", identifier(type.short_name()), in_quotes(name));
  }
  return name;
}

// Whether the class's base, or Python, has no use for the method.
bool is_unwanted(const Members& members, const std::string& name) {
  if (is_among(name, "__getstate__ __setstate__")) return true;
  if (members.base == Members::Base::Sequential && name == "forward") return true;
  return members.base != Members::Base::Module && name == "__len__";
}

}  // namespace

bool is_barred_at_top(std::string_view name) {
  return is_reserved(name) || !helper_source(name).empty() ||
         is_among(name, "model name saved tensors weights");
}

Stmt renamed(Stmt definition, const std::string& name) {
  definition.value =
      call(literal(name), Exprs(definition.value->parts.begin() + 1, definition.value->parts.end()));
  return definition;
}

Members& Program::members(const ir::ClassType& type) {
  return members_.try_emplace(&type, type, survey, layers).first->second;
}

const Stmt& Program::translated(const ir::Function& function, const ir::ClassType* owner) {
  if (const auto found = translations_.find(&function); found != translations_.end()) return found->second;
  if (in_progress_.size() > kMostNestedCalls || !in_progress_.insert(&function).second) {
    fail("{} calls itself, or calls nest more than {} deep", identifier(function.name()), kMostNestedCalls);
  }
  try {
    Stmt definition = translate(*this, function, owner);
    in_progress_.erase(&function);
    return translations_.emplace(&function, std::move(definition)).first->second;
  } catch (const Error&) {
    in_progress_.erase(&function);
    throw;
  }
}

std::string Program::method_name(const ir::ClassType& type, const std::string& name) {
  if (type.flavor == Flavor::Interface) {
    for (const auto& [other, instances] : survey.instances) {
      if (other->find_method(name) && !in_progress_.contains(other->find_method(name)))
        method_name(*other, name);
    }
    return is_forward(name) ? name : NameSet().claim(name, is_module_attribute);
  }
  const Members& own = members(type);
  if (own.is_layer) return is_forward(name) ? "forward" : own.method(name);
  if (own.is_in_library || is_unwanted(own, name)) {
    if (name != "forward") return own.method(name);
    for (const size_t slot : own.children) method_name(*type.fields()[slot].type->class_type(), name);
    return name;
  }
  const Stmt& definition = translated(*type.find_method(name), &type);
  // A trace makes a method of each call, and they are often the same.
  const ir::Function* forward = type.find_method("forward");
  if (name != "forward" && is_forward(name) && forward && !in_progress_.contains(forward) &&
      !is_unwanted(own, "forward") && survey.paths.contains(&type) && !survey.paths.at(&type).empty() &&
      fingerprint_without_names(renamed(definition, "forward")) ==
          fingerprint_without_names(translated(*forward, &type))) {
    return "forward";
  }
  return own.method(name);
}

Stmts Program::methods(const ir::ClassType& type, bool are_needed) {
  Stmts definitions;
  for (const auto& method : type.methods()) {
    if (is_unwanted(members(type), method->name())) continue;
    try {
      const std::string name = method_name(type, method->name());
      if (name == members(type).method(method->name()))
        definitions.push_back(renamed(translated(*method, &type), name));
    } catch (const Error&) {
      // If it is called, its caller fails in the same way.
      if (are_needed) throw;
    }
  }
  return definitions;
}

ExprPtr Program::function(const std::string& qualified_name) {
  const Stmt& definition = translated(*unit.find_function(qualified_name), nullptr);
  const auto [entry, is_new] = function_names_.try_emplace(fingerprint(definition));
  if (is_new) {
    entry->second = globals.claim(qualified_name.substr(qualified_name.rfind('.') + 1), is_barred_at_top);
    functions_.push_back(renamed(definition, entry->second));
  }
  return global(entry->second);
}

Exprs Program::parameters_of(const std::string& qualified_name) {
  const Exprs& head = translated(*unit.find_function(qualified_name), nullptr).value->parts;
  return {head.begin() + 1, head.end()};
}

ExprPtr Program::class_name(const ir::ClassType& type) {
  if (ir::strip_mangling(type.name()) == "__torch__.torch.nn.utils.rnn.PackedSequence") {
    return global("nn.utils.rnn.PackedSequence");
  }
  if (type.flavor == Flavor::Native || type.flavor == Flavor::Interface || type.is_module()) {
    fail("{} cannot be made or tested for in Python source", identifier(type.short_name()));
  }
  const auto [entry, is_new] = class_names_.try_emplace(&type);
  if (is_new) {
    entry->second = globals.claim(type.short_name(), is_barred_at_top);
    classes_.push_back(&type);
  }
  return global(entry->second);
}

ExprPtr Program::enum_member(const Object& member) {
  const ir::ClassType& type = ir::class_of(member);
  return attribute(class_name(type), public_member(type, member.slots.at(0).string()));
}

std::string Program::constant(const ir::ClassType& owner, const Tensor& tensor) {
  std::vector<Constant>& known = constants_[&owner];
  for (const Constant& each : known) {
    if (each.tensor.identity() == tensor.identity()) return each.name;
  }
  known.push_back({members(owner).add("constant"), tensor});
  return known.back().name;
}

Stmt Program::class_definition(const ir::ClassType& type) {
  const ExprPtr name = literal(class_names_.at(&type));
  if (type.flavor == Flavor::Class)
    return {.kind = Stmt::Kind::Class, .value = name, .body = methods(type, false)};
  Stmt definition{Stmt::Kind::Class,
                  call(name, {global(type.flavor == Flavor::Enum ? "Enum" : "NamedTuple")})};
  if (type.flavor == Flavor::Enum) {
    for (const auto& [key, member] : type.constants) {
      definition.body.push_back(
          assignment(named(public_member(type, key)), literal_of(member.object().slots.at(1))));
    }
    return definition;
  }
  for (const ir::ClassType::Field& field : type.fields()) {
    const ExprPtr annotation = annotation_of(*field.type);
    const Exprs parts = {named(public_member(type, field.name)), annotation ? annotation : global("Any"),
                         nullptr};
    definition.body.push_back(evaluation(make({Expr::Kind::Parameter, "", parts})));
  }
  return definition;
}

Stmts Program::definitions() {
  Stmts all;
  // Methods may name further classes. Defaults can only name enums, so those go first.
  while (all.size() < classes_.size()) all.push_back(class_definition(*classes_[all.size()]));
  std::ranges::stable_partition(all, [](const Stmt& each) { return each.value->is(Expr::Kind::Call); });
  all.insert(all.end(), functions_.begin(), functions_.end());
  return all;
}

}  // namespace rl::pytorch
