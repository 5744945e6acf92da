#include "captured.h"
#include "values.h"

namespace relight::python {
namespace {

using capture::Captured;

template <class Body>
auto raising(Body body) {
  try {
    return body();
  } catch (const capture::Raised& raised) {
    raised.restore();
    throw nb::python_error();
  }
}

// A model that holds its own captured forward() is a cycle, which the collector must be able to see.
int traverse_executor(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Captured>(self)->traverse(visit, arg) : 0;
}

int clear_executor(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Captured>(self)->clear();
  return 0;
}

void make_executor(Captured* self, nb::handle function, bool fullgraph, bool freeze) {
  new (self) Captured(function.ptr(), fullgraph, freeze);
}

nb::object call_executor(Captured& self, const nb::tuple& args, const nb::dict& kwargs) {
  return raising([&] { return nb::steal(self.call(args.ptr(), kwargs.ptr()).release()); });
}

Module executor_model(Captured& self, const nb::tuple& args, const nb::dict& kwargs,
                      const nb::tuple& tensors) {
  return raising([&] { return self.model(args.ptr(), kwargs.ptr(), tensors.ptr()); });
}

nb::object describe_executor(const Captured& self) {
  return raising([&] { return nb::steal(self.description().release()); });
}

}  // namespace

void bind_capture(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_executor)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear_executor)},
                                {}};
  nb::class_<Captured>(module.def_submodule("capture"), "Executor", nb::type_slots(slots))
      .def("__init__", make_executor)
      .def("call", call_executor)
      .def("model", executor_model)
      .def("describe", describe_executor);
}

}  // namespace relight::python
