// The built-in functions that need the tracer's own knowledge. Each gives null for a use that it does not
// cover.
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;
using Given = const Pys&;

// Attribute names are compared by address.
Py name_in(Tracer& tracer, const Py& value) {
  PyObject* name = tracer.plain(value).release();
  if (PyUnicode_CheckExact(name)) PyUnicode_InternInPlace(&name);
  Py owned = Py::steal(name);
  if (!PyUnicode_CheckExact(name)) throw Break{"an attribute's name is no string", Break::Sort::Refusal};
  return owned;
}

Py get_attribute(Tracer& tracer, Given given) {
  if (given.size() == 2) return tracer.get_attribute(given[0], name_in(tracer, given[1]));
  const Py found = tracer.find_attribute(given[0], name_in(tracer, given[1]));
  return found ? found : given[2];
}

Py next_item(Tracer& tracer, Given given) {
  if (Py found = tracer.next(given[0])) return found;
  if (given.size() == 1) tracer.throw_exception(PyExc_StopIteration);
  return given[1];
}

Py send(Tracer& tracer, Given given) {
  Symbol* generator = symbol_of(given[0]);
  if (!generator || !generator->is(Kind::Generator) || !generator->frame || generator->frame->pc == 0)
    return {};
  if (Py found = tracer.resume(*generator, given[1])) return found;
  tracer.throw_exception(PyExc_StopIteration);
}

Py contains(Tracer& tracer, Given given) {
  if (tracer.is_atomic(given[0])) return tracer.call_pure(GLUE("contains"), {given});
  if (!tracer.lookup(tracer.type_of(given[0]), NAME("__contains__")))
    return tracer.call_native(GLUE("contains"), {given});
  return boolean(tracer.truth(tracer.call_special(given[0], NAME("__contains__"), {given[1]})));
}

Py reversed(Tracer& tracer, Given given) {
  if (tracer.lookup(tracer.type_of(given[0]), NAME("__reversed__")))
    return tracer.call_special(given[0], NAME("__reversed__"));
  if (!symbol_of(tracer.plain(given[0])))
    return tracer.call_native(&PyReversed_Type, {{tracer.plain(given[0])}});
  return tracer.call(tracer.constant(GLUE("reversed_by_index")), {given});
}

Py is_subclass(Tracer& tracer, Given given) {
  if (!PyType_IsSubtype(tracer.type_of(given[0]), &PyType_Type)) return {};
  return boolean(tracer.is_subclass(tracer.pin(given[0]).as_type(), given[1], {}));
}

Py new_object(Tracer& tracer, const Arguments& arguments) {
  Given given = arguments.positional;
  if (given.empty()) return {};
  const Py type = tracer.pin(given[0]);
  if (!GLUE("is_plain_class")(type).to_bool()) throw Break{"it makes a " + name_of(type)};
  if (container_base(type.as_type()) != &PyTuple_Type) return tracer.new_instance(type, {});
  if (given.size() != 2) return {};
  return tracer.new_instance(type, tuple_of(tracer.unpacked(given[1], {}).positional));
}

// The last three are the code, the globals, and flags that say which parts come before them.
Py make_function(Tracer& tracer, Given given) {
  const int64_t flags = tracer.plain(given.back()).to_int();
  const Py fields = new_dict();
  size_t next = 0;
  const auto part = [&](int64_t flag) { return flags & flag ? given[next++] : Py(Py_None); };
  set_dict_item(fields, NAME("__defaults__"), part(1));
  set_dict_item(fields, NAME("__kwdefaults__"), part(2));
  part(4 | 16);
  set_dict_item(fields, NAME("__closure__"), part(8));
  set_dict_item(fields, NAME("__code__"), given[next]);
  set_dict_item(fields, NAME("__globals__"), given[next + 1]);
  set_dict_item(fields, NAME("__builtins__"), tracer.frames.back().builtins);
  return tracer.make({.kind = Kind::Function, .type = &PyFunction_Type, .fields = fields, .parts = given});
}

Py make_partial(Tracer& tracer, const Arguments& arguments) {
  Given given = arguments.positional;
  if (given.empty() || !tracer.type_of(given[0])->tp_call) return {};
  const Pys parts = {given[0], tuple_of(std::span(given).subspan(1)), arguments.keyword_dict()};
  return tracer.make({.kind = Kind::Partial, .type = GLUE("partial"), .parts = parts});
}

Py merge_keywords(Tracer& tracer, Given given) {
  const Py update = tracer.call_native(GLUE("double_starred"), {{tracer.plain(given[2])}});
  for (const Py& pair : checked(PyDict_Items(update)).items()) {
    if (tracer.item(given[1], pair.at(0))) throw Break{"a keyword is given twice", Break::Sort::Exception};
    tracer.set_item(given[1], pair.at(0), pair.at(1));
  }
  return Py_None;
}

Py import_name(Tracer& tracer, Given given) {
  const Pys arguments = {tracer.pin(given[0]), tracer.settled(given[1]), tracer.pin(given[2]), given[3]};
  const Py module = tracer.read_call(GLUE("imported_module"), arguments);
  if (tracer.identical(module, Py_None)) throw Break{"it imports " + arguments[2].text()};
  return module;
}

Py context_get(Tracer& tracer, Given given) {
  tracer.pin(given[0]);
  Symbol& variable = *symbol_of(given[0]);
  if (!variable.parts.empty()) return symbol_of(variable.parts.back())->parts[0];
  const Py found = given.size() == 1 ? tracer.read_call(GLUE("context_value"), given) : Py();
  return !found || tracer.identical(found, tracer.constant(GLUE("MISSING"))) ? Py() : found;
}

// A variable keeps the tokens that have not been used, and a trace cannot end while there is one.
Py context_set(Tracer& tracer, Given given) {
  tracer.pin(given[0]);
  return symbol_of(given[0])->parts.emplace_back(tracer.make(
      {.kind = Kind::Opaque, .type = &PyContextToken_Type, .is_written = true, .parts = {given[1]}}));
}

Py context_reset(Tracer& /*tracer*/, Given given) {
  Pys& tokens = symbol_of(given[0])->parts;
  if (tokens.empty() || tokens.back().get() != given[1].get())
    throw Break{"it resets a context variable", Break::Sort::Routine};
  symbol_of(given[1])->is_written = false;
  tokens.pop_back();
  return Py_None;
}

Py has_torch_function(Tracer& tracer, Given given) {
  tracer.check_environment();
  for (const Py& value : given) {
    PyTypeObject* type = tracer.type_of(value);
    if (!tracer.is_tensor(value) && tracer.lookup(type, NAME("__torch_function__"))) {
      throw Break{"a " + name_of(type) + " overrides PyTorch's functions", Break::Sort::Refusal};
    }
  }
  return Py_False;
}

Py any_has_torch_function(Tracer& tracer, Given given) {
  return has_torch_function(tracer, tracer.unpacked(given[0], {}).positional);
}

Py set_grad_enabled(Tracer& tracer, Given given) {
  const Py mode = tracer.plain(given[0]);
  if (!PyBool_Check(mode.get())) return {};
  tracer.grad_mode = mode.to_bool();
  return Py_None;
}

// PyTorch's own code is told the truth.
Py is_compiling(Tracer& tracer, Given /*given*/) {
  if (tracer.frames.back().code->author != Author::User) return Py_False;
  tracer.asked_if_compiling = true;
  return boolean(tracer.context.claims_compiling);
}

Py requires_grad(Tracer& tracer, Given given) {
  return boolean(tracer.recorder->variable(tracer.variable_of(given[0])).form.requires_grad);
}

Py rebind(Tracer& tracer, Given given) {
  tracer.variable_of(given[0]);
  symbol_of(given[0])->variable = tracer.variable_of(given[1]);
  tracer.mark_written(*symbol_of(given[0]));
  return Py_None;
}

// A tensor's dtype code and its shape.
Py form_of_tensor(Tracer& tracer, Given given) {
  const Form form = tracer.recorder->variable(tracer.variable_of(given[0])).form;
  Pys sizes;
  for (const int64_t size : form.sizes) sizes.push_back(integer(size));
  return tuple_of({integer(static_cast<int64_t>(form.dtype)), tuple_of(sizes)});
}

struct Intrinsic {
  size_t fewest;
  size_t most;
  Py (*function)(Tracer&, Given);
};

constexpr size_t kAny = SIZE_MAX;

const std::unordered_map<std::string_view, Intrinsic> kIntrinsics = {
    {"getattr", {2, 3, get_attribute}},
    {"hasattr",
     {2, 2, [](Tracer& t, Given g) { return boolean(!!t.find_attribute(g[0], name_in(t, g[1]))); }}},
    {"setattr",
     {3, 3, [](Tracer& t, Given g) -> Py { return t.set_attribute(g[0], name_in(t, g[1]), g[2]), Py_None; }}},
    {"delattr",
     {2, 2, [](Tracer& t, Given g) -> Py { return t.set_attribute(g[0], name_in(t, g[1]), {}), Py_None; }}},
    {"vars", {1, 1, [](Tracer& t, Given g) { return t.find_attribute(g[0], NAME("__dict__")); }}},
    {"type", {1, 1, [](Tracer& t, Given g) { return t.constant(t.type_of(g[0])); }}},
    {"isinstance",
     {2, 2, [](Tracer& t, Given g) { return boolean(t.is_subclass(t.type_of(g[0]), g[1], g[0])); }}},
    {"issubclass", {2, 2, is_subclass}},
    {"callable", {1, 1, [](Tracer& t, Given g) { return boolean(t.type_of(g[0])->tp_call != nullptr); }}},
    {"id", {1, 1, [](Tracer& t, Given g) { return t.read_call(GLUE("id"), g); }}},
    {"is_", {2, 2, [](Tracer& t, Given g) { return boolean(t.identical(g[0], g[1])); }}},
    {"is_not", {2, 2, [](Tracer& t, Given g) { return boolean(!t.identical(g[0], g[1])); }}},
    {"truth", {0, 1, [](Tracer& t, Given g) { return boolean(!g.empty() && t.truth(g[0])); }}},
    {"not_", {1, 1, [](Tracer& t, Given g) { return boolean(!t.truth(g[0])); }}},
    {"len", {1, 1, [](Tracer& t, Given g) { return t.length(g[0]); }}},
    {"iter", {1, 1, [](Tracer& t, Given g) { return t.iterate(g[0]); }}},
    {"next", {1, 2, next_item}},
    {"send", {2, 2, send}},
    {"contains", {2, 2, contains}},
    {"reversed", {1, 1, reversed}},
    {"super",
     {2, 2,
      [](Tracer& t, Given g) { return t.make({.kind = Kind::Super, .type = &PySuper_Type, .parts = g}); }}},
    {"make_function", {3, kAny, make_function}},
    {"merge_keywords", {3, 3, merge_keywords}},
    {"import_name", {4, 4, import_name}},
    {"context_get", {1, 2, context_get}},
    {"context_set", {2, 2, context_set}},
    {"context_reset", {2, 2, context_reset}},
    {"has_torch_function", {0, kAny, has_torch_function}},
    {"any_has_torch_function", {1, 1, any_has_torch_function}},
    {"is_grad_enabled", {0, 0, [](Tracer& t, Given) { return boolean(t.grad_enabled()); }}},
    {"set_grad_enabled", {1, 1, set_grad_enabled}},
    {"is_compiling", {0, 0, is_compiling}},
    {"requires_grad", {1, 1, requires_grad}},
    {"rebind", {2, 2, rebind}},
    {"form", {1, 1, form_of_tensor}},
    {"give_up",
     {1, 1, [](Tracer& t, Given g) -> Py { throw Break{t.plain(g[0]).text(), Break::Sort::Refusal}; }}},
};

}  // namespace

Py Tracer::call_intrinsic(const Rule& rule, Arguments arguments) {
  const std::string name = rule.detail.text();
  const size_t count = arguments.positional.size();
  Py returned;
  if (name == "new") {
    returned = new_object(*this, arguments);
  } else if (name == "partial") {
    returned = make_partial(*this, arguments);
  } else if (const Intrinsic& intrinsic = kIntrinsics.at(name);
             arguments.keywords.empty() && count >= intrinsic.fewest && count <= intrinsic.most) {
    returned = intrinsic.function(*this, arguments.positional);
  }
  if (!returned) throw Break{"it calls " + name_of(rule.subject)};
  return returned;
}

}  // namespace relight::python::capture
