#include "api/arguments.h"
#include "api/copies.h"
#include "ir/author.h"
#include "ir/printer.h"

namespace relight {
namespace {

namespace ir = rl::ir;
using detail::Access;
using rl::api::guarded;

template <class T>
const T& as(const void* target) {
  return *static_cast<const T*>(target);
}

template <class Handle, class Parent>
Handle view_from(const Parent& parent, const void* target) {
  return Access::view<Handle>(Access::owner_of_view(parent), target);
}

template <class Handle, class Parent, class Target>
std::vector<Handle> views_from(const Parent& parent, const std::vector<Target*>& targets) {
  std::vector<Handle> handles;
  handles.reserve(targets.size());
  for (const Target* target : targets) handles.push_back(view_from<Handle>(parent, target));
  return handles;
}

}  // namespace

std::string Type::name() const { return ir::to_string(as<ir::Type>(target())); }

bool Type::is_class() const { return as<ir::Type>(target()).class_type() != nullptr; }

Function Type::get_method(std::string_view method) const {
  return guarded([&] {
    if (!is_class()) rl::fail("{} is not a class, so it has no method '{}'", name(), method);
    ir::Unit& unit = *Access::owner_of_view(*this)->model->unit;
    const ir::ClassType& type = *as<ir::Type>(target()).class_type();
    return view_from<Function>(*this, &rl::api::require_method(unit, type, method));
  });
}

std::string Var::name() const { return as<ir::Var>(target()).name; }

Type Var::type() const { return view_from<Type>(*this, as<ir::Var>(target()).type.get()); }

std::optional<Node> Var::node() const {
  const ir::Node* node = as<ir::Var>(target()).node;
  return node ? std::optional(view_from<Node>(*this, node)) : std::nullopt;
}

std::string Node::kind() const { return rl::to_string(as<ir::Node>(target()).kind); }

std::string Node::scope() const { return as<ir::Node>(target()).origin.scope(); }

std::string Node::chain() const { return as<ir::Node>(target()).origin.chain(); }

std::string Node::source() const {
  return guarded([&] { return authors_range(as<ir::Node>(target()).origin).location(); });
}

std::vector<Var> Node::inputs() const { return views_from<Var>(*this, as<ir::Node>(target()).inputs); }
std::vector<Var> Node::outputs() const { return views_from<Var>(*this, as<ir::Node>(target()).outputs); }
std::vector<Block> Node::blocks() const { return views_from<Block>(*this, as<ir::Node>(target()).blocks); }

std::vector<std::string> Node::attribute_names() const {
  std::vector<std::string> names;
  for (const auto& attribute : as<ir::Node>(target()).attributes) names.emplace_back(attribute.name.str());
  return names;
}

Value Node::attribute(std::string_view name) const {
  return guarded([&]() -> Value {
    const ir::Attribute* attribute = as<ir::Node>(target()).find(rl::Symbol(name));
    if (!attribute) rl::fail("this {} node has no attribute '{}'", kind(), name);
    if (const auto* type = std::get_if<ir::TypePtr>(&attribute->contents)) return ir::to_string(**type);
    const auto& value = std::get<rl::Value>(attribute->contents);
    return rl::api::publish(rl::api::map_tensors(value, &rl::api::snapshot), Access::owner_of_view(*this));
  });
}

std::vector<Var> Block::inputs() const { return views_from<Var>(*this, as<ir::Block>(target()).inputs); }
std::vector<Node> Block::nodes() const { return views_from<Node>(*this, as<ir::Block>(target()).nodes); }
std::vector<Var> Block::outputs() const { return views_from<Var>(*this, as<ir::Block>(target()).outputs); }

Block Graph::body() const { return view_from<Block>(*this, &as<ir::Graph>(target()).body()); }

std::string Graph::to_string() const {
  return guarded([&] { return ir::print_graph(as<ir::Graph>(target())); });
}

std::string Function::name() const { return as<ir::Function>(target()).name(); }

std::string Function::signature() const {
  return guarded([&] { return rl::api::signature_of(as<ir::Function>(target()).schema()); });
}

Graph Function::graph() const {
  return guarded([&] { return view_from<Graph>(*this, &as<ir::Function>(target()).graph()); });
}

}  // namespace relight
