// Python's rules for attributes and descriptors.
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;

bool is_data_descriptor(const PyTypeObject* type) { return type->tp_descr_get && type->tp_descr_set; }
bool is_class(PyTypeObject* type) { return PyType_IsSubtype(type, &PyType_Type); }

// Of a method of a C class.
PyTypeObject* implementer_of(const Py& descriptor) { return PyDescr_TYPE(descriptor.get()); }

}  // namespace

Py Tracer::lookup(PyTypeObject* type, const Py& name, size_t start) {
  if (PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE)) {
    const Py found = class_attribute(type, name, start);
    return found ? constant(found) : found;
  }
  return read(Do::ClassAttribute, *symbol_of(constant(type)), name, static_cast<int64_t>(start << 1));
}

// `instance` is null for an attribute of the class itself.
Py Tracer::bind(const Py& attribute, const Py& instance, PyTypeObject* owner) {
  PyTypeObject* type = type_of(attribute);
  if (!type->tp_descr_get) return attribute;
  if (PyType_HasFeature(type, Py_TPFLAGS_METHOD_DESCRIPTOR))
    return instance ? make_method(attribute, instance) : attribute;
  if (type == &PyStaticMethod_Type) return get_attribute(attribute, NAME("__func__"));
  if (type == &PyClassMethod_Type)
    return make_method(get_attribute(attribute, NAME("__func__")), constant(owner));
  const Py getter = lookup(type, NAME("__get__"));
  if (type_of(getter) == &PyFunction_Type)
    return call(getter, {{attribute, instance ? instance : Py(Py_None), constant(owner)}});
  if (type == &PyClassMethodDescr_Type)
    return constant(checked(type->tp_descr_get(pin(attribute), nullptr, Py(owner))));
  const bool is_property = PyType_IsSubtype(type, &PyProperty_Type);
  const bool is_field = type == &PyGetSetDescr_Type || type == &PyMemberDescr_Type;
  if (!instance && (is_property || is_field)) return attribute;
  if (is_property) return call(get_attribute(attribute, NAME("fget")), {{instance}});
  if (is_field) return field_of(pin(attribute), instance);
  const Py index = GLUE("tuple_field_index")(pin(attribute));
  if (index.is_none() || !instance) throw Break{"it uses a descriptor of type " + name_of(type)};
  return as_builtin(instance).at(index.to_int());
}

Py Tracer::attributes_of(const Py& value) {
  Symbol* symbol = symbol_of(value);
  if (!symbol || type_of(value)->tp_dictoffset == 0) return {};
  if (symbol->is(Kind::Outside)) return read(Do::InstanceDict, *symbol);
  if (symbol->is(Kind::Exception)) throw Break{"it looks into an exception", Break::Sort::Exception};
  return symbol->attributes;
}

Py Tracer::field_of(const Py& descriptor, const Py& value) {
  const Py name = PyDescr_NAME(descriptor.get());
  if (name.get() == NAME("__class__")) return constant(type_of(value));
  if (const Rule& rule = rule_of(descriptor); rule.kind != Rule::Kind::None)
    return apply_rule(rule, {{value}}, false);
  if (name.get() == NAME("__dict__") && !is_class(type_of(value))) {
    if (Py attributes = attributes_of(value)) return attributes;
  }
  const Py subject = is_atomic(value) ? plain(value) : value;
  Symbol* symbol = symbol_of(subject);
  if (!symbol)
    return adopt(checked(descriptor.type()->tp_descr_get(descriptor, subject, Py(subject.type()))));
  if (const Py stored = stored_field(*symbol, descriptor))
    return stored.get() == GLUE("MISSING") ? Py() : stored;
  if (!symbol->is(Kind::Outside)) return field_of_made(descriptor, *symbol);
  if (descriptor.type() == &PyGetSetDescr_Type && !GLUE("is_plain_field")(descriptor).to_bool()) {
    throw Break{"it reads " + name_of(descriptor)};
  }
  return read(Do::Field, *symbol, descriptor);
}

Py Tracer::field_of_made(const Py& descriptor, Symbol& symbol) {
  const Py name = PyDescr_NAME(descriptor.get());
  if (symbol.is(Kind::Method) && name.get() == NAME("__func__")) return symbol.parts[0];
  if (symbol.is(Kind::Method) && name.get() == NAME("__self__")) return symbol.parts[1];
  if (symbol.is(Kind::Function) && name.get() == NAME("__name__"))
    return pin(dict_item(symbol.fields, NAME("__code__"))).attr("co_name");
  if (symbol.is(Kind::Instance)) {
    if (GLUE("is_slot")(descriptor).to_bool()) return {};
    const Py index = GLUE("tuple_field_index")(descriptor);
    if (!index.is_none()) return symbol.contents.at(index.to_int());
  }
  throw Break{"it reads " + name_of(descriptor)};
}

Py Tracer::generic_attribute(const Py& value, const Py& name) {
  PyTypeObject* type = type_of(value);
  const Py attribute = lookup(type, name);
  if (attribute && is_data_descriptor(type_of(attribute))) return bind(attribute, value, type);
  if (const Py attributes = attributes_of(value)) {
    if (Py found = item(attributes, name)) return found;
  }
  return attribute ? bind(attribute, value, type) : attribute;
}

Py Tracer::attribute_of_class(const Py& value, const Py& name) {
  PyTypeObject* metaclass = type_of(value);
  PyTypeObject* type = pin(value).as_type();
  const Py above = lookup(metaclass, name);
  if (above && is_data_descriptor(type_of(above))) return bind(above, value, metaclass);
  if (const Py own = lookup(type, name)) return bind(own, {}, type);
  return above ? bind(above, value, metaclass) : above;
}

Py Tracer::attribute_of_super(const Symbol& super, const Py& name) {
  const Py after = pin(super.parts[0]);
  const Py& self = super.parts[1];
  const bool is_of_class = is_class(type_of(self)) && PyType_IsSubtype(pin(self).as_type(), after.as_type());
  PyTypeObject* owner = is_of_class ? pin(self).as_type() : type_of(self);
  const Pys bases = Py(owner->tp_mro).items();
  const auto found = std::ranges::find(bases, after.get(), &Py::get);
  if (found == bases.end() || name.get() == NAME("__class__"))
    throw Break{"it uses super() in an unusual way"};
  const Py attribute = lookup(owner, name, found - bases.begin() + 1);
  return attribute ? bind(attribute, is_of_class ? Py() : self, owner) : attribute;
}

// What the C class `implementer` does for __getattribute__. Null if there is no such attribute.
Py Tracer::builtin_attribute(PyTypeObject* implementer, const Py& value, const Py& name) {
  if (implementer->tp_getattro == PyObject_GenericGetAttr) return generic_attribute(value, name);
  if (implementer == &PyType_Type) return attribute_of_class(value, name);
  const Symbol* symbol = symbol_of(value);
  if (symbol && symbol->is(Kind::Super)) return attribute_of_super(*symbol, name);
  if (implementer != &PyModule_Type && implementer != &PyMethod_Type) {
    throw Break{"it reads an attribute of a " + name_of(implementer), Break::Sort::Routine};
  }
  if (Py found = generic_attribute(value, name)) return found;
  if (implementer == &PyMethod_Type) return find_attribute(generic_attribute(value, NAME("__func__")), name);
  const Py fallback = item(attributes_of(value), NAME("__getattr__"));
  return fallback ? call(fallback, {{name}}) : fallback;
}

Py Tracer::get_attribute(const Py& value, const Py& name) {
  PyTypeObject* type = type_of(value);
  const Py getter = lookup(type, NAME("__getattribute__"));
  try {
    const bool is_builtin = type_of(getter) == &PyWrapperDescr_Type;
    Py found = is_builtin ? builtin_attribute(implementer_of(pin(getter)), value, name)
                          : call(bind(getter, value, type), {{name}});
    if (found) return found;
  } catch (const Raised& raised) {
    if (!raised.matches(PyExc_AttributeError) || !lookup(type, NAME("__getattr__"))) throw;
  }
  const Py fallback = lookup(type, NAME("__getattr__"));
  if (!fallback) throw_exception(PyExc_AttributeError);
  return call(bind(fallback, value, type), {{name}});
}

Py Tracer::find_attribute(const Py& value, const Py& name) {
  try {
    return get_attribute(value, name);
  } catch (const Raised& raised) {
    if (!raised.matches(PyExc_AttributeError)) throw;
    return {};
  }
}

void Tracer::set_attribute(const Py& object, const Py& name, const Py& value) {
  if (value) {
    call_special(object, NAME("__setattr__"), {name, value});
  } else {
    call_special(object, NAME("__delattr__"), {name});
  }
}

void Tracer::set_through(const Py& descriptor, const Py& object, const Py& value) {
  PyTypeObject* type = type_of(descriptor);
  const Pys arguments = value ? Pys{object, value} : Pys{object};
  if (type == &PyProperty_Type) {
    call(get_attribute(descriptor, value ? NAME("fset") : NAME("fdel")), {arguments});
  } else if (type == &PyMemberDescr_Type && value && GLUE("is_slot")(pin(descriptor)).to_bool()) {
    store_field(*symbol_of(object), pin(descriptor), value);
  } else if (type == &PyMemberDescr_Type || type == &PyGetSetDescr_Type) {
    throw Break{"it sets " + name_of(pin(descriptor))};
  } else {
    call_special(descriptor, value ? NAME("__set__") : NAME("__delete__"), arguments);
  }
}

void Tracer::set_builtin_attribute(PyTypeObject* implementer, const Py& object, const Py& name,
                                   const Py& value) {
  const Symbol* symbol = symbol_of(object);
  if (implementer->tp_setattro != PyObject_GenericSetAttr || !symbol || symbol->kind > Kind::Instance ||
      is_class(type_of(object))) {
    throw Break{"it sets an attribute of a " + name_of(type_of(object))};
  }
  const Py descriptor = lookup(type_of(object), name);
  if (descriptor && type_of(descriptor)->tp_descr_set) return set_through(descriptor, object, value);
  const Py attributes = attributes_of(object);
  if (!attributes || (!value && !item(attributes, name))) throw_exception(PyExc_AttributeError);
  set_item(attributes, name, value);
}

}  // namespace relight::python::capture
