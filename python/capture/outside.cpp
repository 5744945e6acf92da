// Values that were there before the trace. Each is guarded only as far as the trace looks at it.
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;

constexpr int kMaxSettledDepth = 100;

Py example_of(const Py& value) { return outside(value) ? outside(value)->object : value; }

bool is_singleton(const Py& object) {
  return object.is_none() || PyBool_Check(object.get()) || object.get() == Py_Ellipsis ||
         object.get() == Py_NotImplemented;
}

bool is_tuple_of_atoms(const Py& object) {
  return PyTuple_CheckExact(object.get()) && std::ranges::all_of(object.items(), is_atom);
}

}  // namespace

Py Tracer::import(const Py& object, Register source) {
  if (const auto found = by_source_.find(source); found != by_source_.end()) return found->second;
  const bool has_identity = !is_atom(object) && !PyTuple_CheckExact(object.get());
  if (const auto found = by_object_.find(object); has_identity && found != by_object_.end()) {
    guards.share({Do::Same, source, 0, {}, {symbol_of(found->second)->source}});
    return by_source_[source] = found->second;
  }
  const Py token = make({.kind = Kind::Outside, .type = object.type(), .object = object, .source = source});
  if (has_identity) by_object_[object] = token;
  return by_source_[source] = token;
}

Py Tracer::constant(const Py& object) {
  if (is_atom(object) || is_tuple_of_atoms(object)) return object;
  if (const auto found = by_object_.find(object); found != by_object_.end()) {
    pin(found->second);
    return found->second;
  }
  Py token = import(object, guards.share({Do::Constant, 0, 0, object}));
  symbol_of(token)->is_pinned = true;
  return token;
}

Py Tracer::read(Do action, Symbol& subject, const Py& constant, int64_t number) {
  Step step{action, subject.source, number, constant};
  const Py found = load(step, subject.object, {});
  if (action <= Do::Cell) step.number |= found ? 1 : 0;
  const Register source = guards.share(std::move(step));
  subject.is_read = true;
  return found ? import(found, source) : Py();
}

Py Tracer::read_call(const Py& function, std::span<const Py> arguments) {
  Step step{Do::Call, 0, 0, function};
  Pys examples;
  for (const Py& argument : arguments) {
    step.operands.push_back(source_of(argument));
    examples.push_back(example_of(argument));
  }
  const Py found = function.call(examples);
  return import(found, guards.share(std::move(step)));
}

Register Tracer::source_of(const Py& value) {
  if (Symbol* symbol = outside(value)) return symbol->source;
  if (!is_atom(value) && !is_tuple_of_atoms(value))
    throw Break{"it hands a new object to code that is not traced"};
  return guards.share({Do::Constant, 0, 0, value});
}

PyTypeObject* Tracer::type_of(const Py& value) {
  Symbol* symbol = symbol_of(value);
  if (!symbol) return value.type();
  if (!symbol->type) throw Break{"it looks at an object that Relight does not model"};
  if (!symbol->is(Kind::Outside) || std::exchange(symbol->has_type_guard, true))
    return symbol->type.as_type();
  if (symbol->object.is_none()) {
    pin(value);
  } else if (!symbol->is_pinned || !PyType_HasFeature(symbol->type.as_type(), Py_TPFLAGS_IMMUTABLETYPE)) {
    guards.share({Do::Type, symbol->source, 0, symbol->type});
  }
  return symbol->type.as_type();
}

Py Tracer::pin(const Py& value) {
  Symbol* symbol = symbol_of(value);
  if (!symbol && (is_atom(value) || is_tuple_of_atoms(value))) return value;
  if (!outside(value)) throw Break{"it needs the identity of an object that it made"};
  const Py& object = symbol->object;
  if (std::exchange(symbol->is_pinned, true)) return object;
  const bool by_value =
      (is_atom(object) || is_tuple_of_atoms(object)) && !is_singleton(object) && !PyCode_Check(object.get());
  guards.share({by_value ? Do::Equal : Do::Is, symbol->source, 0, object});
  return object;
}

bool Tracer::is_atomic(const Py& value) { return is_atom(example_of(value)); }

Py Tracer::plain(const Py& value) {
  Symbol* symbol = outside(value);
  if (!symbol) return value;
  if (is_atom(symbol->object)) return pin(value);
  PyTypeObject* type = type_of(value);
  return container_base(type) == type ? contents_of(*symbol) : value;
}

Py Tracer::as_builtin(const Py& value) {
  const Py simpler = plain(value);
  Symbol* symbol = symbol_of(simpler);
  if (!symbol || symbol->kind > Kind::Instance) return simpler;
  if (container_base(symbol->type.as_type())) return contents_of(*symbol);
  const Py& object = symbol->object;
  if (!object ||
      !(PyLong_Check(object.get()) || PyFloat_Check(object.get()) || PyUnicode_Check(object.get()))) {
    return simpler;
  }
  return pin(read_call(GLUE("base_value"), {&simpler, 1}));
}

Py Tracer::settled(const Py& value, int depth) {
  if (depth > kMaxSettledDepth) throw Break{"a value nests too deep"};
  if (outside(value) && is_tuple_of_atoms(example_of(value))) return pin(value);
  Py simpler = plain(value);
  if (!PyTuple_CheckExact(simpler.get()) && !PyList_CheckExact(simpler.get())) return simpler;
  Pys items = simpler.items();
  for (Py& each : items) each = settled(each, depth + 1);
  return PyTuple_Check(simpler.get()) ? tuple_of(items) : list_of(items);
}

bool Tracer::identical(const Py& a, const Py& b) {
  if (a.get() == b.get()) return true;
  for (const auto& [known, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (symbol_of(known) || !is_singleton(known) || !outside(other)) continue;
    return type_of(other) == known.type() && pin(other).get() == known.get();
  }
  const auto was_there = [](const Py& value) {
    return outside(value) || is_atom(value) || is_tuple_of_atoms(value);
  };
  if (!was_there(a) || !was_there(b) || (!outside(a) && !outside(b))) return false;
  const Py both[] = {a, b};
  return pin(read_call(GLUE("is_"), both)).to_bool();
}

void Tracer::mark_written(Symbol& symbol) {
  if (symbol.is(Kind::Outside) && !std::exchange(symbol.is_written, true)) written.push_back(&symbol);
}

}  // namespace relight::python::capture
