#include "frontend/pt2/trees.h"

#include <algorithm>

#include "frontend/archive/json_limits.h"
#include "ir/prim.h"
#include "ops/table.h"

namespace rl::pt2 {
namespace {

using Form = Tree::Form;
using ir::Type;

// Empty unless the JSON lists `count` strings or ints.
std::optional<Values> keys_in(const Json& json, size_t count) {
  if (!json.is_array() || json.size() != count) return std::nullopt;
  Values keys;
  for (const Json& key : json) {
    if (!key.is_string() && !key.is_number_integer()) return std::nullopt;
    keys.push_back(key.is_string() ? Value(string_of(key)) : Value(key.get<int64_t>()));
  }
  return keys;
}

std::optional<Values> keys_of(const Json& context, size_t count) {
  if (context.is_object() && context.contains("dict_context")) return keys_in(context["dict_context"], count);
  const Json parsed = context.is_string()
                          ? Json::parse(archive::within_json_limits(string_of(context)), nullptr, false)
                          : Json();
  // A dataclass lists its fields, and then those that are None.
  const bool is_dataclass = parsed.is_array() && parsed.size() == 2 && parsed[0].is_array();
  return keys_in(is_dataclass ? parsed[0] : parsed, count);
}

class TreeReader {
 public:
  explicit TreeReader(const Json& graph_module)
      : named_tuples_(find(graph_module, "treespec_namedtuple_fields")) {}

  Tree read(const Json& json, size_t depth) {
    if (depth > kMaxDepth) malformed("arguments or results nest more than {} deep", kMaxDepth);
    if (json.at("type").is_null()) return {.index = leaves_++};
    const std::string& type = string_of(json.at("type"));
    Tree tree{.form = type == "builtins.list" || type == "collections.deque" ? Form::List : Form::Tuple};
    for (const Json& child : list_of(json.at("children_spec")))
      tree.children.push_back(read(child, depth + 1));
    if (type == "collections.namedtuple") {
      name_fields(tree, string_of(json.at("context")));
    } else if (std::optional<Values> keys = keys_of(json.at("context"), tree.children.size())) {
      tree.form = Form::Dict;
      tree.keys = std::move(*keys);
    } else if (type == "builtins.dict") {
      fail("the exported program has a dict whose keys are not strings or ints, which is not supported");
    }
    return tree;
  }

 private:
  void name_fields(Tree& tree, const std::string& name) const {
    const Json* definition = named_tuples_ ? find(*named_tuples_, name) : nullptr;
    if (!definition) return;
    tree.keys = keys_in(definition->at("field_names"), tree.children.size()).value_or(Values());
    tree.class_name = name.substr(name.rfind('.') + 1);
  }

  const Json* named_tuples_;
  size_t leaves_ = 0;
};

ir::TypePtr dict_type(const Values& keys, const ir::Types& items) {
  ir::Types key_types;
  for (const Value& key : keys) key_types.push_back(ir::type_of(key));
  return Type::dict(keys.empty() ? Type::of(Kind::String) : Type::union_of(key_types), common_type(items));
}

std::string subscript(const Value& key) {
  return key.is_string() ? text("[{}]", quote(key.string())) : text("[{}]", key.to_int());
}

Var* apply_to_dict(Emitter& emitter, std::string_view name, Vars inputs, const ir::TypePtr& result) {
  const bool has_int_keys = inputs[0]->type->elements()[0]->is(Kind::Int);
  const ops::Operator& op = ops::table().get(text("{}{}", name, has_int_keys ? "int" : "str"));
  Var* output = emitter.make(op.kind, std::move(inputs), result);
  output->node->schema = &op;
  return output;
}

Vars dict_items(Emitter& emitter, const Tree& tree, const Leaf& dict, const ir::Types& leaf_types) {
  Vars items;
  for (size_t i = 0; i < tree.keys.size(); ++i) {
    const std::string name = dict.name + subscript(tree.keys[i]);
    Var* key = emitter.constant(tree.keys[i]);
    emitter.require(apply_to_dict(emitter, "aten::__contains__.", {dict.var, key}, Type::of(Kind::Bool)),
                    {text("{} is missing", name)});
    Var* item =
        apply_to_dict(emitter, "aten::__getitem__.Dict_", {dict.var, key}, dict.var->type->elements()[1]);
    const ir::TypePtr type = argument_type(tree.children[i], leaf_types);
    Var* conforms = emitter.make(ir::prim::IsInstance, {item}, Type::of(Kind::Bool));
    conforms->node->attributes.push_back({ir::attr::type, type});
    emitter.require(conforms, {text("{} must be {}", name, *type)});
    items.push_back(emitter.cast(item, type));
  }
  Var* size = apply_to_dict(emitter, "aten::len.Dict_", {dict.var}, Type::of(Kind::Int));
  emitter.require(
      emitter.apply("aten::eq", {size, items.size()}),
      {text("{} must have {} keys, as when the program was exported, got ", dict.name, items.size()), size});
  return items;
}

ir::TypePtr named_tuple_type(ir::Unit& unit, const Tree& tree, const ir::Types& fields, size_t number) {
  ir::ClassType& type =
      unit.add_class(text("__torch__.results.___torch_mangle_{}.{}", number, tree.class_name),
                     ir::ClassType::Flavor::NamedTuple);
  for (size_t i = 0; i < fields.size(); ++i) type.add_field({tree.keys[i].string(), fields[i]});
  return Type::of_class(type);
}

}  // namespace

const Tree* Tree::child(const Value& key) const {
  for (size_t i = 0; i < children.size(); ++i) {
    if (i < keys.size() && identical(keys[i], key)) return &children[i];
    if (form != Form::Dict && identical(i, key)) return &children[i];
  }
  return nullptr;
}

size_t Tree::leaf_count() const {
  size_t count = form == Form::Leaf ? 1 : 0;
  for (const Tree& each : children) count += each.leaf_count();
  return count;
}

Tree read_tree(const Json& spec, const Json& graph_module) {
  const Json versioned = parse_json(string_of(spec));
  const auto version = versioned.at(0).get<int64_t>();
  if (version != 1) fail("the exported program's pytree version is {}, but Relight reads version 1", version);
  return TreeReader(graph_module).read(versioned.at(1), 0);
}

ir::TypePtr argument_type(const Tree& tree, const ir::Types& leaves) {
  if (tree.form == Form::Leaf) return leaves[tree.index];
  ir::Types items;
  for (const Tree& child : tree.children) items.push_back(argument_type(child, leaves));
  return tree.form == Form::Dict ? dict_type(tree.keys, items) : Type::tuple(std::move(items));
}

void flatten(Emitter& emitter, const Tree& tree, const Leaf& argument, const ir::Types& types,
             std::vector<Leaf>& leaves) {
  if (tree.form == Form::Leaf) {
    leaves[tree.index] = argument;
    return;
  }
  const bool is_dict = tree.form == Form::Dict;
  const Vars items =
      is_dict ? dict_items(emitter, tree, argument, types)
              : emitter.add(ir::prim::TupleUnpack, {argument.var}, argument.var->type->elements())->outputs;
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string name = argument.name + subscript(is_dict ? tree.keys[i] : Value(i));
    flatten(emitter, tree.children[i], {name, items[i]}, types, leaves);
  }
}

Var* unflatten(Emitter& emitter, ir::Unit& unit, const Tree& tree, const Vars& leaves) {
  if (tree.form == Form::Leaf) return leaves[tree.index];
  Vars inputs;
  ir::Types types;
  for (size_t i = 0; i < tree.children.size(); ++i) {
    if (tree.form == Form::Dict) inputs.push_back(emitter.constant(tree.keys[i]));
    types.push_back(inputs.emplace_back(unflatten(emitter, unit, tree.children[i], leaves))->type);
  }
  if (tree.form == Form::Dict)
    return emitter.make(ir::prim::DictConstruct, inputs, dict_type(tree.keys, types));
  if (tree.form == Form::List)
    return emitter.make(ir::prim::ListConstruct, inputs, Type::list(common_type(types)));
  return emitter.make(ir::prim::TupleConstruct, inputs,
                      tree.keys.empty() ? Type::tuple(types)
                                        : named_tuple_type(unit, tree, types, emitter.graph.var_count()));
}

}  // namespace rl::pt2
