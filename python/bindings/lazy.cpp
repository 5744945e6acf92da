// Whatever takes a graph's lock runs without the GIL: the thread that holds the lock may need the GIL to call
// back into Python.
#include "lazy.h"

#include <frameobject.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "values.h"

namespace relight::python {
namespace {

using lazy::Array;
using lazy::default_graph;

// What relight.lazy adds in Python. The GIL guards it, and it is never freed, since Python may be gone by
// then.
struct Glue {
  struct Line {
    nb::object code;                                 // keeps the address from being used again
    std::shared_ptr<const detail::SourceLine> line;  // null in Relight's own code
  };

  nb::object array_class;
  nb::object describe_line;
  std::map<std::pair<PyObject*, int>, Line> lines;
};

Glue& glue() {
  static Glue& instance = *new Glue;
  return instance;
}

int instruction_of(PyFrameObject* frame) {
#if PY_VERSION_HEX >= 0x030B0000
  return PyFrame_GetLasti(frame);
#else
  return frame->f_lasti;
#endif
}

std::shared_ptr<const detail::SourceLine> line_of(nb::handle frame) {
  constexpr size_t kMaxLines = 8192;
  auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
  const std::pair key(code.ptr(), instruction_of(raw));
  auto& lines = glue().lines;
  if (const auto found = lines.find(key); found != lines.end()) return found->second.line;
  const nb::object parts = glue().describe_line(frame);
  std::shared_ptr<const detail::SourceLine> line;
  if (!parts.is_none()) {
    Arrays arrays = Arrays::Numpy;
    const std::vector<Value> items = from_python(parts, arrays).items();
    line = detail::make_source_line(items[0].to_string(), items[1].to_int(), items[2].to_int(),
                                    items[3].to_string());
  }
  // Freeing a code object can run Python, so the map is whole by then.
  const auto dropped = lines.size() >= kMaxLines ? std::exchange(lines, {}) : decltype(Glue::lines)();
  lines.emplace(key, Glue::Line{code, line});
  return line;
}

// Runs `body` at the caller's line, without the GIL.
template <class Body>
auto recorded(Body body) {
  const detail::AtSourceLine line(callers_line());
  return without_gil(body);
}

Value read(nb::handle object) {
  if (const Array* array = as_lazy_array(object)) return *array;
  if (PyFloat_CheckExact(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  Arrays arrays = Arrays::Numpy;
  return from_python(object, arrays);
}

nb::object call_operator(const lazy::Operator& op, const nb::args& args, const nb::kwargs& kwargs) {
  std::vector<Value> arguments;
  arguments.reserve(args.size());
  for (const nb::handle argument : args) arguments.push_back(read(argument));
  std::vector<Keyword> keywords;
  for (const auto [name, value] : kwargs) keywords.push_back({read(name).to_string(), read(value)});
  Value result = recorded([&] { return lazy::call(op, arguments, keywords); });
  return lazy::is_array(result) ? to_python(Array(std::move(result))) : to_python(result, Arrays::Numpy);
}

// One of Python's binary operators, as a method that costs no Python frame. `as_operand` converts what is
// neither an array nor a float, or gives NotImplemented.
nb::object binary_method(const std::string& name, bool is_swapped, nb::handle as_operand) {
  const auto op = std::make_shared<std::optional<lazy::Operator>>();  // looked up on first use
  const auto method = [=, convert = nb::borrow(as_operand)](nb::handle self, nb::handle given) {
    nb::object other =
        as_lazy_array(given) || PyFloat_CheckExact(given.ptr()) ? nb::borrow(given) : convert(given, self);
    if (other.is(Py_NotImplemented)) return other;
    if (!*op) op->emplace(name);
    const Value operands[] = {read(is_swapped ? nb::handle(other) : self),
                              read(is_swapped ? self : nb::handle(other))};
    return to_python(Array(recorded([&] { return lazy::call(**op, operands); })));
  };
  return nb::cpp_function(method, nb::is_method(), nb::arg("other").none());
}

nb::object make_array(nb::handle source) {
  const Tensor tensor = read(source).to_tensor();
  return to_python(recorded([&] { return Array(tensor); }));
}

nb::tuple shape_of(const Array& array) {
  nb::list sizes;
  for (const int64_t size : array.shape()) sizes.append(size);
  return nb::tuple(sizes);
}

// Another thread may rebind the handle while this one has let go of the GIL, so it takes a copy.
nb::object elements_of(Array array) {
  return to_numpy(without_gil([&] { return array.evaluate(); }), false);
}

nb::list gradients(Array y, const std::vector<Array>& xs) {
  nb::list results;
  for (Array& gradient : recorded([&] { return lazy::grad(y, xs); }))
    results.append(to_python(std::move(gradient)));
  return results;
}

nb::dict parameters(const Module& module) {
  nb::dict arrays;
  for (auto& [name, array] : recorded([&] { return default_graph().parameters(module); }))
    arrays[decoded(name)] = to_python(std::move(array));
  return arrays;
}

nb::list dump_graphs() {
  nb::list nodes;
  for (const lazy::NodeInfo& node : without_gil([] { return default_graph().dump_graphs(); })) {
    nodes.append(nb::make_tuple(node.id, node.is_variable, decoded(node.name), decoded(node.source),
                                node.inputs, node.outputs, node.holders, node.forward, node.backward,
                                node.pending, node.is_finished, node.is_stop_grad, node.has_buffer));
  }
  return nodes;
}

nb::tuple stats() {
  const lazy::Stats counts = without_gil([] { return default_graph().stats(); });
  return nb::make_tuple(counts.held, counts.variables, counts.operations, counts.bytes, counts.compilations);
}

void bind_graph(nb::module_& module) {
  module.def("parameters", parameters);
  module.def("sync", [](const std::vector<Array>& arrays) { without_gil([&] { lazy::sync(arrays); }); });
  module.def("sync_all", [] { default_graph().sync(); }, WithoutGil());
  module.def("check_graph", [] { return default_graph().check_graph(); }, WithoutGil());
  module.def("dump_graphs", dump_graphs);
  module.def("dump_graphviz", [] { return default_graph().dump_graphviz(); }, WithoutGil());
  module.def("stats", stats);
  module.def("set_threads", [](int threads) { default_graph().set_threads(threads); }, WithoutGil());
  module.def(
      "set_check_at_sync", [](bool enabled) { default_graph().set_check_at_sync(enabled); }, WithoutGil());
}

}  // namespace

const Array* as_lazy_array(nb::handle object) {
  const nb::handle type = glue().array_class;
  if (!type || !PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()))) return nullptr;
  return nb::inst_ready(object) ? nb::inst_ptr<Array>(object) : nullptr;
}

nb::object to_python(Array array) {
  nb::object object = nb::inst_alloc(glue().array_class);
  new (nb::inst_ptr<Array>(object)) Array(std::move(array));
  nb::inst_mark_ready(object);
  return object;
}

std::shared_ptr<const detail::SourceLine> callers_line() {
  const auto as_object = [](PyFrameObject* frame) { return reinterpret_cast<PyObject*>(frame); };
  nb::object frame = nb::borrow(as_object(PyEval_GetFrame()));
  while (frame) {
    if (auto line = line_of(frame)) return line;
    frame = nb::steal(as_object(PyFrame_GetBack(reinterpret_cast<PyFrameObject*>(frame.ptr()))));
  }
  return nullptr;
}

void bind_lazy(nb::module_& module) {
  nb::module_ lazy_module = module.def_submodule("lazy");
  nb::class_<Array>(lazy_module, "Handle")
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("ndim", [](const Array& array) { return array.shape().size(); })
      .def_prop_ro("_code", [](const Array& array) { return static_cast<int>(array.dtype()); })
      .def("_elements", elements_of)
      .def("_rebind", [](Array& array, const Array& other) { array = other; });
  nb::class_<lazy::Operator>(lazy_module, "Operator")
      .def(nb::init<std::string_view>())
      .def("__call__", call_operator);
  lazy_module.def("install", [](nb::object array_class, nb::object describe_line) {
    glue().array_class = std::move(array_class);
    glue().describe_line = std::move(describe_line);
  });
  lazy_module.def("binary_method", binary_method);
  lazy_module.def("array", make_array);
  lazy_module.def("grad", gradients);
  lazy_module.def("add_no_grad_depth", &detail::add_no_grad_depth);
  bind_graph(lazy_module);
}

}  // namespace relight::python
