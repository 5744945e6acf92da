// Making instances, and the methods of object, type and other C classes.
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;

}  // namespace

// `items` is for a tuple, and otherwise null.
Py Tracer::new_instance(const Py& type, const Py& items) {
  Symbol instance{.kind = Kind::Instance, .type = type};
  if (type.as_type()->tp_dictoffset != 0) instance.attributes = new_dict();
  if (PyTypeObject* base = container_base(type.as_type())) {
    instance.contents = base == &PyTuple_Type ? items : Py(base)();
  }
  return make(std::move(instance));
}

Py Tracer::construct(PyTypeObject* type, Arguments arguments) {
  if (PyExceptionClass_Check(Py(type).get()) && arguments.keywords.empty()) return new_exception(type);
  const Py maker = bind(lookup(type, NAME("__new__")), {}, type);
  Arguments for_new = arguments;
  for_new.positional.insert(for_new.positional.begin(), constant(type));
  Py instance = call(maker, std::move(for_new));
  if (!PyType_IsSubtype(type_of(instance), type)) return instance;
  if (type->tp_init == PyBaseObject_Type.tp_init) {
    const bool has_arguments = !arguments.positional.empty() || !arguments.keywords.empty();
    if (has_arguments && type->tp_new == PyBaseObject_Type.tp_new) throw_exception(PyExc_TypeError);
    lookup(type, NAME("__init__"));
    return instance;
  }
  if (!identical(call(special_method(instance, NAME("__init__")), std::move(arguments)), Py_None)) {
    throw_exception(PyExc_TypeError);
  }
  return instance;
}

// For isinstance() if there is an instance, and otherwise for issubclass().
bool Tracer::is_subclass(PyTypeObject* type, const Py& classes, const Py& instance) {
  PyTypeObject* sort = type_of(classes);
  if (sort == GLUE("UnionType").as_type())
    return is_subclass(type, get_attribute(classes, NAME("__args__")), instance);
  if (PyType_IsSubtype(sort, &PyTuple_Type)) {
    const auto fits = [&](const Py& each) { return is_subclass(type, each, instance); };
    return std::ranges::any_of(as_builtin(classes).items(), fits);
  }
  if (instance && PyType_IsSubtype(sort, &PyType_Type) && pin(classes).as_type() == type) return true;
  const Py name = instance ? NAME("__instancecheck__") : NAME("__subclasscheck__");
  return truth(call_special(classes, name, {instance ? instance : constant(type)}));
}

// Null for a method that is not one of these.
Py Tracer::call_object_method(const Py& descriptor, const std::string& name, Arguments arguments) {
  PyTypeObject* implementer = PyDescr_TYPE(descriptor.get());
  const Pys& given = arguments.positional;
  const Py self = given[0];
  if (name == "__getattribute__" && given.size() == 2) {
    if (Py found = builtin_attribute(implementer, self, plain(given[1]))) return found;
    throw_exception(PyExc_AttributeError);
  }
  if ((name == "__setattr__" && given.size() == 3) || (name == "__delattr__" && given.size() == 2)) {
    set_builtin_attribute(implementer, self, plain(given[1]), given.size() == 3 ? given[2] : Py());
    return Py_None;
  }
  if (implementer == &PyType_Type) {
    if (name == "__call__")
      return construct(pin(self).as_type(), {{given.begin() + 1, given.end()}, arguments.keywords});
    if (name == "__repr__") return descriptor(pin(self));
    if (name == "__subclasscheck__") return descriptor(pin(self), pin(given.at(1)));
    if (name != "__instancecheck__") return {};
    // An object may claim another class, as a mock does.
    if (type_of(lookup(type_of(given.at(1)), NAME("__class__"))) != &PyGetSetDescr_Type) return {};
    return boolean(PyType_IsSubtype(type_of(given[1]), pin(self).as_type()));
  }
  if (implementer != &PyBaseObject_Type) return {};
  if (name == "__init__" && given.size() == 1 && arguments.keywords.empty()) return Py_None;
  if (name == "__str__") return call_special(self, NAME("__repr__"));
  if (name == "__format__" && !truth(given.at(1))) return call_special(self, NAME("__str__"));
  if (name == "__eq__") return identical(self, given.at(1)) ? Py_True : Py_NotImplemented;
  if (name == "__lt__" || name == "__le__" || name == "__gt__" || name == "__ge__") return Py_NotImplemented;
  if (name != "__ne__") return {};
  const Py equal = call_special(self, NAME("__eq__"), {given.at(1)});
  return identical(equal, Py_NotImplemented) ? Py(Py_NotImplemented) : boolean(!truth(equal));
}

Py Tracer::call_descriptor(const Py& descriptor, Arguments arguments) {
  PyTypeObject* implementer = PyDescr_TYPE(descriptor.get());
  Pys& given = arguments.positional;
  if (given.empty() || !PyType_IsSubtype(type_of(given[0]), implementer)) throw_exception(PyExc_TypeError);
  const std::string name = Py(PyDescr_NAME(descriptor.get())).text();
  const bool is_access = name.ends_with("attr__") || name == "__getattribute__";
  if (is_access || implementer == &PyType_Type || implementer == &PyBaseObject_Type) {
    if (Py found = call_object_method(descriptor, name, arguments)) return found;
  } else if (checked(PySet_Contains(GLUE("ATOM_TYPES"), Py(implementer)))) {
    // A subclass of str or int is its value to an operator, but formatting must see its own methods.
    const bool formats =
        name == "__mod__" && (implementer == &PyUnicode_Type || implementer == &PyBytes_Type);
    const bool is_operator =
        name.starts_with("__") && !(formats && !PyType_IsSubtype(type_of(given.back()), &PyTuple_Type));
    const size_t operands = is_operator ? given.size() : 1;
    for (size_t i = 0; i < operands; ++i) given[i] = is_atomic(given[i]) ? given[i] : as_builtin(given[i]);
    if (name == "join" && given.size() == 2) given[1] = call_native(&PyList_Type, {{plain(given[1])}});
    return call_pure(descriptor, std::move(arguments));
  } else if (container_base(implementer) == implementer) {
    return call_container_method(descriptor, std::move(arguments));
  } else if (!symbol_of(given[0])) {
    for (Py& each : given) each = plain(each);
    return call_native(descriptor, arguments);
  } else if (name == "__iter__" && implementer->tp_iter == PyObject_SelfIter) {
    return given[0];
  } else if (name == "__next__") {
    throw Break{"it takes an item from a " + name_of(implementer), Break::Sort::Routine};
  }
  throw Break{GLUE("reason_for_calling")(descriptor).text()};
}

}  // namespace relight::python::capture
