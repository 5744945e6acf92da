#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "lazy.h"
#include "stopping.h"
#include "values.h"

namespace relight::python {
namespace {

// The module owns both.
PyObject* error_class = nullptr;
PyObject* attribute_error_class = nullptr;

void set_error(PyObject* type, const char* message) {
  const auto size = static_cast<Py_ssize_t>(std::strlen(message));
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message, size, "backslashreplace"));
  if (text) PyErr_SetObject(type, text.ptr());
}

// The attributes of an error that arose while a model's code ran. For any other they are None.
constexpr const char* kFaultParts[] = {"cause", "operator", "shapes", "scope", "source", "source_line"};

void set_fault(const char* message, const Fault& fault) {
  nb::list shapes;
  for (const std::vector<int64_t>& shape : fault.shapes) shapes.append(nb::tuple(nb::cast(shape)));
  const nb::object parts[] = {decoded(fault.cause), decoded(fault.operator_name), shapes,
                              decoded(fault.scope), decoded(fault.source),        decoded(fault.source_line)};
  const nb::object error = nb::handle(error_class)(decoded(message));
  for (size_t i = 0; i < std::size(parts); ++i) error.attr(kFaultParts[i]) = parts[i];
  PyErr_SetObject(error_class, error.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    if (error.fault()) return set_fault(error.what(), *error.fault());
    set_error(error_class, error.what());
  }
}

void bind_errors(nb::module_& module) {
  error_class = PyErr_NewExceptionWithDoc("relight.Error", "The base of all that Relight raises.",
                                          PyExc_RuntimeError, nullptr);
  if (!error_class) throw nb::python_error();
  module.attr("Error") = nb::steal(error_class);
  for (const char* part : kFaultParts) nb::handle(error_class).attr(part) = nb::none();
  const nb::tuple bases = nb::make_tuple(nb::handle(error_class), nb::handle(PyExc_AttributeError));
  attribute_error_class = PyErr_NewException("relight._native.MissingAttribute", bases.ptr(), nullptr);
  if (!attribute_error_class) throw nb::python_error();
  module.attr("MissingAttribute") = nb::steal(attribute_error_class);
  nb::register_exception_translator(translate);
}

}  // namespace

void raise_attribute_error(const std::string& message) {
  set_error(attribute_error_class, message.c_str());
  throw nb::python_error();
}

}  // namespace relight::python

NB_MODULE(_native, module) {
  using namespace relight::python;
  // A module that a program leaves in a global at exit is no leak.
  nb::set_leak_warnings(false);
  import_numpy();
  bind_errors(module);
  bind_limits(module);
  bind_graphs(module);
  bind_modules(module);
  bind_pickling(module);
  bind_observing(module);
  bind_lazy(module);
  bind_plugins(module);
  bind_capture(module);
  bind_explain(module);
  bind_exporting(module);
  module.attr("version") = relight::version();
  module.def("strip_mangling", &relight::strip_mangling, nb::arg("qualified_name"),
             "Gives 'a.foo' for 'a.___torch_mangle_123.foo'.");
}
