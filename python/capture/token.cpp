#include "tracer.h"

namespace relight::python::capture {
namespace {

struct Token {
  PyObject header;
  Symbol* symbol;
};

PyTypeObject* token_type = nullptr;

// Runs a slot's work. A Break crosses the C code above as an exception, and the tracer throws it again.
template <class Result, class Body>
Result through_c(PyObject* token, Result failure, Body body) {
  Symbol* symbol = symbol_of(token);
  if (!symbol) return PyErr_SetString(PyExc_SystemError, "a traced value outlived its trace"), failure;
  Tracer& tracer = *symbol->tracer;
  try {
    tracer.rethrow_deferred();
    return body(tracer);
  } catch (const Raised& raised) {
    raised.restore();
  } catch (...) {
    tracer.defer(std::current_exception());
    PyErr_SetNone(PyExc_SystemError);
  }
  return failure;
}

template <class Body>
PyObject* value_slot(PyObject* token, Body body) {
  return through_c<PyObject*>(token, nullptr, [&](Tracer& tracer) { return body(tracer).release(); });
}

PyObject* operate(const Py& function, PyObject* a, PyObject* b) {
  return value_slot(Py_IS_TYPE(a, token_type) ? a : b,
                    [&](Tracer& tracer) { return tracer.call(function, {{a, b}}); });
}

PyObject* convert(PyObject* self, const Py& method) {
  return value_slot(self, [&](Tracer& tracer) { return tracer.plain(tracer.call_special(self, method)); });
}

PyObject* token_call(PyObject* self, PyObject* positional, PyObject* keywords) {
  return value_slot(self,
                    [&](Tracer& tracer) { return tracer.call(self, tracer.unpacked(positional, keywords)); });
}

PyObject* token_format(PyObject* self, PyObject* format) {
  return value_slot(self, [&](Tracer& tracer) {
    return tracer.plain(tracer.call_special(self, NAME("__format__"), {format}));
  });
}

PyObject* token_attribute(PyObject* self, PyObject* name) { return operate(GLUE("getattr"), self, name); }
PyObject* token_item(PyObject* self, PyObject* key) { return operate(GLUE("getitem"), self, key); }
PyObject* token_add(PyObject* a, PyObject* b) { return operate(GLUE("add"), a, b); }
PyObject* token_multiply(PyObject* a, PyObject* b) { return operate(GLUE("mul"), a, b); }
PyObject* token_compare(PyObject* a, PyObject* b, int op) {
  return operate(GLUE("COMPARISONS").at(op), a, b);
}
PyObject* token_index(PyObject* self) { return convert(self, NAME("__index__")); }
PyObject* token_int(PyObject* self) { return convert(self, NAME("__int__")); }
PyObject* token_float(PyObject* self) { return convert(self, NAME("__float__")); }
PyObject* token_repr(PyObject* self) { return convert(self, NAME("__repr__")); }
PyObject* token_str(PyObject* self) { return convert(self, NAME("__str__")); }

PyObject* token_iter(PyObject* self) {
  return value_slot(self, [&](Tracer& tracer) { return tracer.iterate(self); });
}

PyObject* token_next(PyObject* self) {
  return value_slot(self, [&](Tracer& tracer) { return tracer.next(self); });
}

int token_truth(PyObject* self) {
  return through_c(self, -1, [&](Tracer& tracer) -> int { return tracer.truth(self); });
}

Py_ssize_t token_length(PyObject* self) {
  return through_c<Py_ssize_t>(self, -1,
                               [&](Tracer& tracer) { return tracer.plain(tracer.length(self)).to_int(); });
}

Py_hash_t token_hash(PyObject* self) {
  return through_c<Py_hash_t>(self, -1, [&](Tracer& tracer) { return tracer.hash(self); });
}

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

PyTypeObject* make_token_type() {
  static PyMethodDef methods[] = {{"__format__", token_format, METH_O, nullptr}, {}};
  PyType_Slot slots[] = {slot(Py_tp_call, token_call),
                         slot(Py_tp_getattro, token_attribute),
                         slot(Py_mp_subscript, token_item),
                         slot(Py_nb_add, token_add),
                         slot(Py_nb_multiply, token_multiply),
                         slot(Py_tp_richcompare, token_compare),
                         slot(Py_nb_index, token_index),
                         slot(Py_nb_int, token_int),
                         slot(Py_nb_float, token_float),
                         slot(Py_tp_repr, token_repr),
                         slot(Py_tp_str, token_str),
                         slot(Py_tp_iter, token_iter),
                         slot(Py_tp_iternext, token_next),
                         slot(Py_nb_bool, token_truth),
                         slot(Py_mp_length, token_length),
                         slot(Py_tp_hash, token_hash),
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec = {"relight._native.Token", sizeof(Token), 0, Py_TPFLAGS_DEFAULT, slots};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release());
}

}  // namespace

Py make_token(Symbol& symbol) {
  if (!token_type) token_type = make_token_type();
  Py token = checked(PyType_GenericAlloc(token_type, 0));
  reinterpret_cast<Token*>(token.get())->symbol = &symbol;
  return token;
}

Symbol* symbol_of(const Py& value) {
  return value && value.type() == token_type ? reinterpret_cast<Token*>(value.get())->symbol : nullptr;
}

Symbol* outside(const Py& value) {
  Symbol* symbol = symbol_of(value);
  return symbol && symbol->is(Symbol::Kind::Outside) ? symbol : nullptr;
}

void detach_token(const Py& token) { reinterpret_cast<Token*>(token.get())->symbol = nullptr; }

bool is_atom(const Py& object) {
  if (object.type() == token_type) return false;
  return object.is_none() || PyUnicode_CheckExact(object.get()) || PyLong_CheckExact(object.get()) ||
         checked(PySet_Contains(GLUE("ATOM_TYPES"), Py(object.type())));
}

PyTypeObject* container_base(PyTypeObject* type) {
  for (PyTypeObject* base : {&PyTuple_Type, &PyList_Type, &PyODict_Type, &PyDict_Type, &PySet_Type,
                             &PyFrozenSet_Type, &PySlice_Type}) {
    if (PyType_IsSubtype(type, base)) return base;
  }
  return nullptr;
}

}  // namespace relight::python::capture
