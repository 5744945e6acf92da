// Lists, dicts, sets and cells. Of those from outside, as little is read as the program needs, so that one
// which grows on each call does not force a new capture.
#include <set>

#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;
using Names = std::set<std::string_view>;

// Each item costs a guard on every call.
constexpr Py_ssize_t kMaxItems = 4096;

// These keep their last arguments without looking at them.
const Names kStoring = {"append", "add", "insert", "__setitem__", "setdefault", "get", "pop"};
const Names kReading = {
    "__len__", "__iter__",     "__reversed__", "__getitem__", "__contains__", "__add__",
    "__mul__", "__rmul__",     "__eq__",       "__ne__",      "__lt__",       "__le__",
    "__gt__",  "__ge__",       "__or__",       "__ror__",     "__and__",      "__rand__",
    "__sub__", "__rsub__",     "__repr__",     "__hash__",    "index",        "count",
    "copy",    "keys",         "values",       "items",       "get",          "indices",
    "union",   "intersection", "difference",   "issubset",    "issuperset",   "isdisjoint"};
// For a subclass, these ask for its name, its constructor or its other methods.
const Names kOfTheSubclass = {"__repr__", "__reduce__", "__reduce_ex__", "copy", "__or__", "__ror__"};

void store(const Py& dict, const Py& key, const Py& value) {
  checked(value ? PyObject_SetItem(dict, key, value) : PyObject_DelItem(dict, key));
}

}  // namespace

// The real key for an outside dict.
Py Tracer::key_of(const Py& value) {
  if (symbol_of(value) && !is_atomic(value) && type_of(value) != &PyTuple_Type) {
    if (!GLUE("has_plain_hash")(Py(type_of(value))).to_bool())
      throw Break{"it hashes a " + name_of(type_of(value))};
    return pin(value);
  }
  const Py key = plain(value);
  if (!PyTuple_CheckExact(key.get())) return pin(key);
  Pys parts = key.items();
  for (Py& part : parts) part = key_of(part);
  return tuple_of(parts);
}

Py Tracer::item(const Py& dict, const Py& key) {
  Symbol* symbol = outside(dict);
  if (!symbol) return dict_item(dict, key);
  const Py real = key_of(key);
  if (const Py index = symbol->last_changes ? dict_item(symbol->last_changes, real) : Py()) {
    return symbol->changes[index.to_int()].second;
  }
  return read(Do::Item, *symbol, real);
}

// A null value deletes a key that is there.
void Tracer::set_item(const Py& dict, const Py& key, const Py& value) {
  Symbol* symbol = outside(dict);
  if (!symbol) return store(dict, key, value);
  const Py real = key_of(key);
  mark_written(*symbol);
  if (symbol->contents) store(symbol->contents, constant(real), value);
  if (!symbol->last_changes) symbol->last_changes = new_dict();
  const Py last = dict_item(symbol->last_changes, real);
  // Nobody can see a value that is overwritten, but its key keeps its place.
  if (last && symbol->changes[last.to_int()].second) {
    symbol->changes[last.to_int()].second = value ? value : Py(Py_None);
    if (value) return;
  }
  set_dict_item(symbol->last_changes, real, integer(std::ssize(symbol->changes)));
  symbol->changes.emplace_back(real, value);
}

Py Tracer::dict_contents(Symbol& symbol) {
  const Py keys = GLUE("keys_of")(symbol.object);
  guards.add({Do::Keys, symbol.source, 0, keys});
  Py contents = Py(container_base(symbol.type.as_type()))();
  for (const Py& key : keys.items()) store(contents, constant(key), read(Do::Item, symbol, key));
  for (const auto& [key, value] : symbol.changes) store(contents, constant(key), value);
  return contents;
}

Py Tracer::contents_of(Symbol& symbol) {
  if (symbol.contents) return symbol.contents;
  const Py token = import(symbol.object, symbol.source);
  PyTypeObject* base = container_base(type_of(token));
  symbol.is_read = true;
  if (base != &PySlice_Type && Py(base).attr("__len__")(symbol.object).to_int() > kMaxItems) {
    throw Break{"it goes through a " + name_of(base) + " of more than " + std::to_string(kMaxItems) +
                " items"};
  }
  if (base == &PyTuple_Type || base == &PyList_Type) {
    guards.share({Do::Length, symbol.source, static_cast<int64_t>(symbol.object.size())});
    Pys items;
    while (items.size() < symbol.object.size())
      items.push_back(read(Do::Element, symbol, {}, std::ssize(items)));
    items.insert(items.end(), symbol.parts.begin(), symbol.parts.end());
    symbol.contents = base == &PyList_Type ? list_of(items) : tuple_of(items);
  } else if (PyDict_Check(symbol.object.get())) {
    symbol.contents = dict_contents(symbol);
  } else {
    const Py items = pin(read_call(GLUE("items_of"), {&token, 1}));
    symbol.contents = GLUE("copy_with")(symbol.object, items);
    if (symbol.contents.is_none()) throw Break{"it looks into a " + name_of(base) + " of objects"};
  }
  // The empty tuple is one object, and so belongs to nobody.
  if (base == symbol.type.as_type() && symbol.contents.get() != tuple_of({}).get())
    owners[symbol.contents] = token;
  return symbol.contents;
}

// These two give null for a method that needs all the items.
Py Tracer::call_outside_dict(const std::string& name, const Pys& arguments) {
  const size_t count = arguments.size();
  if (count < 2 || count > 3) return {};
  const Py& dict = arguments[0];
  if (name == "__setitem__" && count == 3) return set_item(dict, arguments[1], arguments[2]), Py_None;
  if (name == "update" && count == 2) return call(constant(GLUE("update_by_items")), {arguments});
  const bool has_default = name == "get" || name == "setdefault" || (name == "pop" && count == 3);
  const bool removes = name == "pop" || name == "__delitem__";
  if (!has_default && !removes && name != "__getitem__" && name != "__contains__") return {};
  const Py found = item(dict, arguments[1]);
  if (name == "__contains__") return boolean(!!found);
  if (found && removes) set_item(dict, arguments[1], {});
  if (found) return name == "__delitem__" ? Py(Py_None) : found;
  if (!has_default) throw_exception(PyExc_KeyError);
  Py fallback = count == 3 ? arguments[2] : Py(Py_None);
  if (name == "setdefault") set_item(dict, arguments[1], fallback);
  return fallback;
}

Py Tracer::call_outside_list(const std::string& name, const Pys& arguments) {
  Symbol& list = *symbol_of(arguments[0]);
  if (list.contents) return {};
  if (name == "__len__") {
    list.is_read = true;
    return call(GLUE("add"), {{read_call(GLUE("list_len"), arguments), integer(std::ssize(list.parts))}});
  }
  if (arguments.size() != 2) return {};
  if (name == "__getitem__" && list.parts.empty() && type_of(arguments[1]) == &PyLong_Type) {
    list.is_read = true;
    const Py found = read_call(GLUE("has_index"), arguments);
    if (!truth(found)) throw_exception(PyExc_IndexError);
    return read_call(GLUE("list_getitem"), arguments);
  }
  if (name != "append") return {};
  mark_written(list);
  list.parts.push_back(arguments[1]);
  return Py_None;
}

Py Tracer::call_container_method(const Py& descriptor, Arguments arguments) {
  const std::string name = Py(PyDescr_NAME(descriptor.get())).text();
  Pys& given = arguments.positional;
  const Py self = given[0];
  PyTypeObject* type = type_of(self);
  PyTypeObject* base = container_base(type);
  const bool is_filled_by_subclass =
      base == &PyODict_Type && (given.size() > 1 || !arguments.keywords.empty()) &&
      (name == "__init__" || name == "update" || name == "setdefault" || name == "pop");
  if (type != base && (kOfTheSubclass.contains(name) || is_filled_by_subclass))
    throw Break{"it calls " + name_of(descriptor)};
  if (type != base && name == "__getitem__" && lookup(type, NAME("__missing__")) &&
      !truth(call(constant(GLUE("dict_contains")), {given}))) {
    return call_special(self, NAME("__missing__"), {given.at(1)});
  }
  if (Symbol* symbol = outside(self)) {
    const bool is_dict = PyType_IsSubtype(base, &PyDict_Type);
    if (arguments.keywords.empty() && (is_dict || base == &PyList_Type)) {
      if (Py done = is_dict ? call_outside_dict(name, given) : call_outside_list(name, given)) return done;
    }
    if (name == "__contains__" && PyAnySet_Check(symbol->object.get())) {
      return read_call(descriptor, Pys{self, constant(key_of(given.at(1)))});
    }
    if (!kReading.contains(name) && base != &PyList_Type) throw Break{"it calls " + name_of(descriptor)};
    if (!kReading.contains(name)) mark_written(*symbol);
  }
  const size_t read = name == "append" || name == "add" ? 1 : kStoring.contains(name) ? 2 : given.size();
  const bool is_operator =
      name.starts_with("__") && !name.ends_with("item__") && name != "__contains__" && name != "__init__";
  for (size_t i = 0; i < std::min(read, given.size()); ++i) {
    given[i] = i == 0 || is_operator ? as_builtin(given[i]) : plain(given[i]);
  }
  Py returned = call_native(descriptor, arguments);
  return name.starts_with("__i") && returned.get() == given[0].get() ? self : returned;
}

Py Tracer::stored_field(Symbol& symbol, const Py& key) {
  return symbol.fields && !symbol.is(Kind::Function) ? dict_item(symbol.fields, key) : Py();
}

void Tracer::store_field(Symbol& symbol, const Py& key, const Py& value) {
  mark_written(symbol);
  if (!symbol.fields) symbol.fields = new_dict();
  set_dict_item(symbol.fields, key, value ? value : GLUE("MISSING"));
}

Py Tracer::cell_contents(const Py& cell) {
  Symbol* symbol = symbol_of(cell);
  if (!symbol) return PyCell_GET(cell.get());
  const Py stored = stored_field(*symbol, Py_None);
  return !stored ? read(Do::Cell, *symbol) : stored.get() == GLUE("MISSING") ? Py() : stored;
}

void Tracer::set_cell_contents(const Py& cell, const Py& value) {
  if (Symbol* symbol = symbol_of(cell)) return store_field(*symbol, Py_None, value);
  checked(PyCell_Set(cell, value));
}

}  // namespace relight::python::capture
