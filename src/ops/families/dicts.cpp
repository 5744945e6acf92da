#include "base/dict.h"
#include "ops/printing.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

Dict& dict(Args args) { return args[0].dict(); }
const Value* find_key(Args args) { return dict(args).find(args.concrete(1)); }

Value dict_length(Args args) { return dict(args).size(); }
Value has_key(Args args) { return find_key(args) != nullptr; }

// A third argument stands in for a missing entry.
Value get_entry(Args args) {
  if (const Value* found = find_key(args)) return *found;
  if (args.size() < 3) fail("KeyError: {}", printed(args.concrete(1)));
  return args[2];
}

Value get_or_none(Args args) { return find_key(args) ? *find_key(args) : Value(); }

Value set_entry(Args args) {
  dict(args).set(args.concrete(1), args[2]);
  return {};
}

Value set_default(Args args) {
  if (!find_key(args)) set_entry(args);
  return get_entry(args);
}

Value pop_entry(Args args) {
  Value item = get_entry(args);
  dict(args).erase(args.concrete(1));
  return item;
}

Value delete_entry(Args args) {
  pop_entry(args);
  return {};
}

// TorchScript takes the oldest entry, where Python takes the newest.
Value pop_oldest(Args args) {
  if (dict(args).size() == 0) fail("the dict is empty");
  const auto [key, value] = dict(args).entries().front();
  dict(args).erase(key);
  return Value::tuple({key, value});
}

Value clear_dict(Args args) {
  dict(args).clear();
  return {};
}

Value update(Args args) {
  for (const auto& [key, value] : args[1].dict().entries()) dict(args).set(key, value);
  return {};
}

Value copy_dict(Args args) {
  Value result(make_ref<Dict>());
  for (const auto& [key, value] : dict(args).entries()) result.dict().set(key, value);
  return result;
}

Value from_pairs(Args args) {
  Value result(make_ref<Dict>());
  for (const Value& pair : args[0].items()) {
    if (pair.items().size() != 2) fail("expected a key and a value, found {} items", pair.items().size());
    result.dict().set(ir::pinned(pair.items()[0]), pair.items()[1]);
  }
  return result;
}

Value list_entries(Args args, Value (*part)(const Dict::Entry&)) {
  Values parts;
  for (const Dict::Entry& entry : dict(args).entries()) parts.push_back(part(entry));
  return Value::list(std::move(parts));
}

Value keys(Args args) {
  return list_entries(args, [](const Dict::Entry& entry) { return entry.first; });
}

Value values(Args args) {
  return list_entries(args, [](const Dict::Entry& entry) { return entry.second; });
}

Value pairs(Args args) {
  return list_entries(args,
                      [](const Dict::Entry& entry) { return Value::tuple({entry.first, entry.second}); });
}

// {0} is the type of the keys.
constexpr std::pair<const char*, Function> kMethods[] = {
    {"aten::len.Dict_{0}(Dict({0}, t) self) -> int", dict_length},
    {"aten::__contains__.{0}(Dict({0}, t) dict, {0} key) -> bool", has_key},
    {"aten::__getitem__.Dict_{0}(Dict({0}, t) self, {0} key) -> t(*)", get_entry},
    {"aten::get.{0}(Dict({0}, t) self, {0} key) -> t(*)?", get_or_none},
    {"aten::get.default_{0}(Dict({0}, t) self, {0} key, t default_value) -> t(*)", get_entry},
    {"aten::keys.{0}(Dict({0}, t) self) -> {0}[](*)", keys},
    {"aten::values.{0}(Dict({0}, t) self) -> t[](*)", values},
    {"aten::items.{0}(Dict({0}, t) self) -> (({0}, t)[])", pairs},
    {"aten::copy.Dict_{0}(Dict({0}, t)(a) self) -> Dict({0}, t)", copy_dict},
    {"aten::dict.Dict_{0}(Dict({0}, t)(a) self) -> Dict({0}, t)", copy_dict},
    {"aten::dict.{0}(({0}, tVal)[] inputs) -> Dict({0}, tVal)", from_pairs},
    {"aten::_set_item.{0}(Dict({0}, t)(a!) l, {0}(b -> *) idx, t(c -> *) v) -> ()", set_entry},
    {"aten::setdefault.{0}(Dict({0}, t)(a!) self, {0}(b -> *) key, t(c -> *) default_value) -> t(*)",
     set_default},
    {"aten::update.{0}(Dict({0}, t)(a!) self, Dict({0}, t)(a!) to_add) -> ()", update},
    {"aten::pop.Dict_{0}(Dict({0}, t)(a!) self, {0} key) -> t(*)", pop_entry},
    {"aten::pop.Dict_default_{0}(Dict({0}, t)(a!) self, {0} key, t default_value) -> t(*)", pop_entry},
    {"aten::popitem.{0}(Dict({0}, t)(a!) self) -> (({0}, t))", pop_oldest},
    {"aten::Delete.Dict_{0}(Dict({0}, t)(a!) self, {0} key) -> ()", delete_entry},
    {"aten::clear.{0}(Dict({0}, t)(a!) self) -> ()", clear_dict},
};

}  // namespace

void declare_dicts(Table& table) {
  table.function("aten::dict() -> Dict(str, Tensor)", [](Args) { return Value(make_ref<Dict>()); })
      .symbolic();
  for (const std::string_view key : {"str", "int", "bool", "float", "complex", "Tensor"}) {
    for (const auto& [pattern, function] : kMethods) {
      Declaration declaration = table.function(text(pattern, key), function);
      if (key != "Tensor") declaration.symbolic();
    }
  }
}

}  // namespace rl::ops
