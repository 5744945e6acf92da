#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "values.h"

namespace relight::python {
namespace {

using namespace nb::literals;

// For names that come from a file, and so need not be UTF-8.
template <class Handle>
auto text_getter(std::string (Handle::*getter)() const) {
  return [getter](const Handle& handle) { return decoded((handle.*getter)()); };
}

template <class Handle>
void bind_identity(nb::class_<Handle>& handle) {
  handle.def("__eq__", &Handle::operator==, nb::is_operator()).def("__hash__", &Handle::hash);
}

void bind_node(nb::class_<Node>& node) {
  const auto attribute = [](const Node& self, std::string_view name) {
    return to_python(self.attribute(name), Arrays::ReadOnlyNumpy);
  };
  node.def_prop_ro("kind", text_getter(&Node::kind))
      .def_prop_ro("scope", text_getter(&Node::scope))
      .def_prop_ro("chain", text_getter(&Node::chain))
      .def_prop_ro("source", text_getter(&Node::source))
      .def("inputs", &Node::inputs)
      .def("outputs", &Node::outputs)
      .def("blocks", &Node::blocks)
      .def("attribute_names", &Node::attribute_names)
      .def("attribute", attribute, "name"_a)
      .def("__repr__", [](const Node& self) { return decoded("<relight.Node " + self.kind() + ">"); });
  bind_identity(node);
}

}  // namespace

void bind_graphs(nb::module_& module) {
  nb::class_<Type>(module, "Type", "The static type of a value.")
      .def_prop_ro("name", text_getter(&Type::name))
      .def_prop_ro("is_class", &Type::is_class)
      .def("get_method", &Type::get_method, "name"_a, WithoutGil())
      .def("__repr__", text_getter(&Type::name));
  nb::class_<Var> var(module, "Var", "A value in a graph.");
  var.def_prop_ro("name", text_getter(&Var::name))
      .def_prop_ro("type", &Var::type)
      .def_prop_ro("node", &Var::node);
  bind_identity(var);
  nb::class_<Node> node(module, "Node", "One operation in a graph.");
  bind_node(node);
  nb::class_<Block>(module, "Block", "A branch of a prim::If, or the body of a prim::Loop.")
      .def("inputs", &Block::inputs)
      .def("nodes", &Block::nodes)
      .def("outputs", &Block::outputs);
  nb::class_<Graph>(module, "Graph", "A method's code. Its first input is the receiver.")
      .def("inputs", &Graph::inputs)
      .def("nodes", &Graph::nodes)
      .def("outputs", &Graph::outputs)
      .def("__repr__", text_getter(&Graph::to_string));
  nb::class_<Function>(module, "Function", "A method of a class, apart from any instance.")
      .def_prop_ro("name", text_getter(&Function::name))
      .def_prop_ro(
          "signature",
          [](const Function& self) { return decoded(without_gil([&] { return self.signature(); })); })
      .def_prop_ro("graph", [](const Function& self) { return without_gil([&] { return self.graph(); }); });
}

}  // namespace relight::python
