// Truth, iteration, hashing and operators.
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;

}  // namespace

bool Tracer::truth(const Py& value) {
  Symbol* symbol = symbol_of(value);
  if (!symbol) return value.to_bool();
  if (is_atomic(value)) {
    const bool is_flag = symbol->object.is_none() || PyBool_Check(symbol->object.get());
    return plain(is_flag ? value : call_pure(GLUE("truth"), {{value}})).to_bool();
  }
  PyTypeObject* type = type_of(value);
  const bool is_untouched = symbol->is(Kind::Outside) && !symbol->is_written;
  if (is_untouched && container_base(type) == type && type != &PySlice_Type) {
    symbol->is_read = true;
    guards.share({Do::Truth, symbol->source, symbol->object.to_bool()});
    return symbol->object.to_bool();
  }
  if (lookup(type, NAME("__bool__"))) {
    const Py answer = plain(call_special(value, NAME("__bool__")));
    if (!PyBool_Check(answer.get())) throw_exception(PyExc_TypeError);
    return answer.to_bool();
  }
  return !lookup(type, NAME("__len__")) || truth(length(value));
}

Py Tracer::length(const Py& value) {
  PyTypeObject* type = type_of(value);
  const Py method = lookup(type, NAME("__len__"));
  if (!method) throw_exception(PyExc_TypeError);
  Py found = call_special(value, NAME("__len__"));
  const bool is_checked = type_of(method) == &PyWrapperDescr_Type;
  if (!is_checked && (type_of(found) != &PyLong_Type || truth(call(GLUE("lt"), {{found, integer(0)}})))) {
    throw Break{"__len__ gives no length", Break::Sort::Exception};
  }
  return found;
}

Py Tracer::iterate(const Py& value) {
  const Symbol* symbol = symbol_of(value);
  if (symbol && symbol->is(Kind::Generator)) return value;
  PyTypeObject* type = type_of(value);
  if (!lookup(type, NAME("__iter__"))) {
    if (!lookup(type, NAME("__getitem__"))) throw_exception(PyExc_TypeError);
    throw Break{"it goes through a " + name_of(type) + " by index"};
  }
  Py iterator = call_special(value, NAME("__iter__"));
  if (!lookup(type_of(iterator), NAME("__next__"))) throw_exception(PyExc_TypeError);
  return iterator;
}

Py Tracer::next(const Py& iterator) {
  Symbol* symbol = symbol_of(iterator);
  if (symbol && symbol->is(Kind::Generator)) return resume(*symbol, Py_None);
  if (!symbol) {
    const Py value = call_native(GLUE("next"), {{iterator, GLUE("MISSING")}});
    return value.get() == GLUE("MISSING") ? Py() : value;
  }
  try {
    return call_special(iterator, NAME("__next__"));
  } catch (const Raised& raised) {
    if (!raised.matches(PyExc_StopIteration)) throw;
    return {};
  }
}

Py_hash_t Tracer::hash(const Py& value) {
  PyTypeObject* type = type_of(value);
  if (GLUE("hashes_by_identity")(Py(type)).to_bool()) {
    const Py object = symbol_of(value)->is(Kind::Outside) ? pin(value) : value;
    return PyBaseObject_Type.tp_hash(object);
  }
  if (identical(lookup(type, NAME("__hash__")), Py_None)) throw_exception(PyExc_TypeError);
  const Py number = plain(call_special(value, NAME("__hash__")));
  if (!PyLong_CheckExact(number.get())) throw_exception(PyExc_TypeError);
  const Py_hash_t exact = PyLong_AsSsize_t(number);
  if (exact != -1) return exact;
  PyErr_Clear();
  return PyObject_Hash(number);
}

// The rule names the method, its reflection, and the in-place method or None.
Py Tracer::binary(const Rule& rule, const Py& a, const Py& b) {
  if (is_atomic(a) && is_atomic(b)) return call_pure(rule.subject, {{a, b}});
  const Py in_place = rule.detail.at(2);
  PyTypeObject* left = type_of(a);
  PyTypeObject* right = type_of(b);
  const auto is_builtin = [&](const Py& value, PyTypeObject* type) {
    return !symbol_of(value) || is_atomic(value) || container_base(type) == type;
  };
  if (is_builtin(a, left) && is_builtin(b, right) && (in_place.is_none() || !symbol_of(a))) {
    return call_native(rule.subject, {{plain(a), plain(b)}});
  }
  const bool is_comparison = rule.detail.at(3).to_bool();
  std::vector<Pys> attempts = {{a, rule.detail.at(0), b}};
  if (left != right || is_comparison) attempts.push_back({b, rule.detail.at(1), a});
  const auto is_overridden = [&](const Py& name) {
    return lookup(right, name).get() != lookup(left, name).get();
  };
  if (left != right && PyType_IsSubtype(right, left) && (is_comparison || is_overridden(rule.detail.at(1)))) {
    std::swap(attempts[0], attempts[1]);
  }
  if (!in_place.is_none()) attempts.insert(attempts.begin(), {a, in_place, b});
  for (const Pys& attempt : attempts) {
    if (!lookup(type_of(attempt[0]), attempt[1])) continue;
    Py answer = call_special(attempt[0], attempt[1], {attempt[2]});
    if (!identical(answer, Py_NotImplemented)) return answer;
  }
  if (rule.subject.get() == GLUE("eq")) return boolean(identical(a, b));
  if (rule.subject.get() == GLUE("ne")) return boolean(!identical(a, b));
  throw Break{"it applies " + name_of(rule.subject) + " to a " + name_of(left) + " and a " + name_of(right),
              Break::Sort::Refusal};
}

}  // namespace relight::python::capture
