#include "py.h"

#include "gil.h"

namespace relight::python::capture {

Py Py::attr(const char* name) const { return checked(PyObject_GetAttrString(object_, name)); }

Pys Py::items() const {
  PyObject** first = PySequence_Fast_ITEMS(object_);
  return {first, first + size()};
}

int64_t Py::to_int() const {
  const int64_t value = PyLong_AsLongLong(object_);
  if (value == -1 && PyErr_Occurred()) throw Raised::fetch();
  return value;
}

bool Py::to_bool() const { return checked(PyObject_IsTrue(object_)); }

std::string Py::text() const {
  const Py bytes =
      checked(PyUnicode_AsEncodedString(checked(PyObject_Str(object_)), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.get()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.get()))};
}

Py Py::call(std::span<const Py> arguments) const {
  static_assert(sizeof(Py) == sizeof(PyObject*));
  const auto* first = reinterpret_cast<PyObject* const*>(arguments.data());
  return checked(
      parking_at_exit([&] { return PyObject_Vectorcall(object_, first, arguments.size(), nullptr); }));
}

Py Py::apply(const Py& tuple, PyObject* keywords) const {
  return checked(parking_at_exit([&] { return PyObject_Call(object_, tuple, keywords); }));
}

Raised Raised::fetch() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return {Py::steal(value)};
}

void Raised::restore() const {
  PyErr_Restore(Py(exception.type()).release(), Py(exception).release(), PyException_GetTraceback(exception));
}

Py checked(PyObject* fresh) {
  if (!fresh) throw Raised::fetch();
  return Py::steal(fresh);
}

int checked(int status) {
  if (status < 0) throw Raised::fetch();
  return status;
}

void raise(PyObject* type, const std::string& message) {
  PyErr_SetObject(type, string(message));
  throw Raised::fetch();
}

Py integer(int64_t value) { return checked(PyLong_FromLongLong(value)); }

Py string(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

Py tuple_of(std::span<const Py> items) {
  Py tuple = checked(PyTuple_New(std::ssize(items)));
  for (Py_ssize_t i = 0; i < std::ssize(items); ++i) PyTuple_SET_ITEM(tuple.get(), i, Py(items[i]).release());
  return tuple;
}

Py tuple_of(std::initializer_list<Py> items) { return tuple_of(std::span(items.begin(), items.size())); }

Py list_of(std::span<const Py> items) { return checked(PySequence_List(tuple_of(items))); }

Py new_dict() { return checked(PyDict_New()); }

Py dict_item(const Py& dict, const Py& key) {
  PyObject* found = PyDict_GetItemWithError(dict, key);
  if (!found && PyErr_Occurred()) throw Raised::fetch();
  return found;
}

void set_dict_item(const Py& dict, const Py& key, const Py& value) {
  checked(PyDict_SetItem(dict, key, value));
}

Py class_attribute(PyTypeObject* type, const Py& name, size_t start) {
  const Py bases = type->tp_mro;
  for (size_t i = start; i < bases.size(); ++i) {
#if PY_VERSION_HEX >= 0x030c0000
    const Py members = Py::steal(PyType_GetDict(bases.at(i).as_type()));
#else
    const Py members = bases.at(i).as_type()->tp_dict;
#endif
    if (Py found = dict_item(members, name)) return found;
  }
  return {};
}

Py Arguments::keyword_dict() const {
  Py dict = new_dict();
  for (const auto& [name, value] : keywords) set_dict_item(dict, name, value);
  return dict;
}

Py call_with(const Py& callee, const Arguments& arguments) {
  if (arguments.keywords.empty()) return callee.call(arguments.positional);
  return callee.apply(tuple_of(arguments.positional), arguments.keyword_dict());
}

PyObject* glue_member(const char* name) {
  return checked(PyImport_ImportModule("relight._capture.glue")).attr(name).release();
}

PyObject* interned(const char* name) { return checked(PyUnicode_InternFromString(name)).release(); }

}  // namespace relight::python::capture
