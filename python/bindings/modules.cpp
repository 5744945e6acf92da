// Whatever takes a model's lock or its unit's runs without the GIL: the thread that holds the lock may need
// the GIL to let go of a borrowed array, or to call back into Python.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "call.h"
#include "lazy.h"

namespace relight::python {
namespace {

using namespace nb::literals;

template <class Callee, auto kRun>
nb::object run(const Callee& callee, const nb::args& args, const nb::kwargs& kwargs) {
  const Call call(args, kwargs);
  const detail::AtSourceLine line(call.arrays == Arrays::Lazy ? callers_line() : nullptr);
  return to_python(without_gil([&] { return (callee.*kRun)(call.positional, call.keywords); }), call.arrays);
}

template <class Callee>
void prepare(const Callee& callee, const nb::args& args, const nb::kwargs& kwargs) {
  const Call call(args, kwargs);
  without_gil([&] { callee.prepare(call.positional, call.keywords); });
}

Options options_of(std::optional<int> threads, bool optimize) {
  if (threads && *threads < 1) throw Error("threads must be at least 1, got " + std::to_string(*threads));
  return {.threads = threads.value_or(0), .optimize = optimize};
}

void construct(Module* self, std::string_view name, std::optional<int> threads, bool optimize,
               const std::optional<nb::dict>& attributes) {
  Arrays arrays = Arrays::Numpy;
  new (self) Module(name, options_of(threads, optimize),
                    keywords_of(from_python(attributes.value_or(nb::dict()), arrays)));
}

nb::object get_attribute(const Object& object, std::string_view name) {
  return to_python(without_gil([&] { return object.attribute(name); }), Arrays::ReadOnlyNumpy);
}

[[noreturn]] void no_attribute(const Object& object, const std::string& name) {
  raise_attribute_error(strip_mangling(object.class_name()) + " has no attribute '" + name + "'");
}

nb::object get_member(const Object& object, const std::string& name) {
  if (without_gil([&] { return object.has_attribute(name); })) return get_attribute(object, name);
  if (!without_gil([&] { return object.has_method(name); })) no_attribute(object, name);
  return nb::cast(without_gil([&] { return object.get_method(name); }));
}

void set_attribute(const Object& object, const std::string& name, nb::handle replacement) {
  if (!without_gil([&] { return object.has_attribute(name); })) no_attribute(object, name);
  Arrays arrays = Arrays::Numpy;
  const Value value = from_python(replacement, arrays);
  without_gil([&] { object.set_attribute(name, value); });
}

nb::list member_names(nb::handle self) {
  const auto& object = nb::cast<const Object&>(self);
  auto names = nb::steal<nb::list>(PyObject_Dir(self.type().ptr()));
  if (!names.is_valid()) throw nb::python_error();
  for (const std::string& name : object.attribute_names()) names.append(decoded(name));
  for (const std::string& name : without_gil([&] { return object.method_names(); })) {
    if (!nb::hasattr(self.type(), decoded(name))) names.append(decoded(name));
  }
  return names;
}

nb::dict state_dict(const Module& module) {
  nb::dict state;
  for (const auto& [name, tensor] : without_gil([&] { return module.state_dict(); })) {
    state[decoded(name)] = to_numpy(tensor, false);
  }
  return state;
}

void load_state_dict(const Module& module, nb::handle mapping, bool strict) {
  if (!nb::hasattr(mapping, "items")) {
    throw Error(std::string("a state dict must map names to tensors, got ") + nb::inst_name(mapping).c_str());
  }
  std::vector<Keyword> state;
  Arrays arrays = Arrays::Numpy;
  for (const nb::handle item : mapping.attr("items")()) {
    const std::string name = from_python(item[0], arrays).to_string();
    const Value value = from_python(item[1], arrays);
    if (value.kind() != Value::Kind::Tensor && !lazy::is_array(value)) {
      throw Error(name + " must be a tensor, got " + nb::inst_name(item[1]).c_str());
    }
    state.push_back({name, value});
  }
  without_gil([&] { lazy::load_state_dict(module, state, strict); });
}

nb::dict extra_files(const Module& module) {
  nb::dict files;
  for (const auto& [name, contents] : module.extra_files()) {
    files[decoded(name)] = nb::bytes(contents.data(), contents.size());
  }
  return files;
}

nb::object train(nb::handle self, bool mode) {
  const auto& module = nb::cast<const Module&>(self);
  without_gil([&] { module.train(mode); });
  return nb::borrow(self);
}

Module load_path(const nb::bytes& path, std::optional<int> threads, bool optimize, nb::handle fallback) {
  const detail::Resolver resolver = resolver_of(fallback);
  const std::string name(path.c_str(), path.size());
  return without_gil([&] { return detail::load(name, options_of(threads, optimize), resolver); });
}

Module load_bytes(const nb::bytes& contents, std::optional<int> threads, bool optimize, nb::handle fallback) {
  const detail::Resolver resolver = resolver_of(fallback);
  const auto bytes = std::as_bytes(std::span(contents.c_str(), contents.size()));
  return without_gil([&] { return detail::load(bytes, options_of(threads, optimize), resolver); });
}

void bind_method(nb::module_& module) {
  nb::class_<Method, Function>(module, "Method", "A method of one instance.")
      .def("__call__", run<Method, &Method::operator()>)
      .def("prepare", prepare<Method>, "Compiles and allocates for such a call, leaving the state as it is.")
      .def_prop_ro("inlined_graph",
                   [](const Method& method) { return without_gil([&] { return method.inlined_graph(); }); });
}

void bind_object(nb::module_& module) {
  // NOLINTNEXTLINE(bugprone-unused-raii): constructing it registers the class.
  nb::class_<Opaque>(module, "Opaque", "A value that can only be handed back to its model.");
  nb::class_<Object>(module, "Object", "A handle to an instance of a TorchScript class.")
      .def("get_method", &Object::get_method, "name"_a, WithoutGil())
      .def("get_attribute", get_attribute, "name"_a,
           "Reaches an attribute that a method of this class hides.")
      .def("__getattr__", get_member)
      .def("__setattr__", set_attribute, "name"_a, "value"_a.none())
      .def("__dir__", member_names)
      .def("__repr__", [](nb::handle self) {
        const std::string name = strip_mangling(nb::cast<const Object&>(self).class_name());
        return nb::str("<relight.{} {}>").format(self.type().attr("__name__"), decoded(name));
      });
}

void bind_module(nb::module_& module) {
  const auto deep_copy = [](const Module& self, nb::handle) {
    return without_gil([&] { return self.clone(); });
  };
  nb::class_<Module, Object>(module, "Module", "A model, or one of its submodules.")
      .def("__init__", construct, "name"_a, "threads"_a = nb::none(), nb::kw_only(), "optimize"_a = true,
           "attributes"_a = nb::none())
      .def("__call__", run<Module, &Module::operator()>)
      .def("prepare", prepare<Module>, "Prepares a call of the module.")
      .def("define", &Module::define, "source"_a, WithoutGil(), "Adds the methods in TorchScript source.")
      .def("train", train, "mode"_a = true)
      .def("eval", [](nb::handle self) { return train(self, false); })
      .def("clone", &Module::clone, WithoutGil(), "A module that shares the weights and has its own state.")
      .def("__deepcopy__", deep_copy)
      .def("get_submodule", &Module::submodule, "path"_a, WithoutGil())
      .def("named_modules", &Module::named_modules, WithoutGil())
      .def("state_dict", state_dict, "The parameters and buffers, as read-only arrays.")
      .def("load_state_dict", load_state_dict, "state"_a, "strict"_a = true)
      .def_prop_ro("extra_files", extra_files);
}

}  // namespace

void bind_modules(nb::module_& module) {
  bind_method(module);
  bind_object(module);
  bind_module(module);
  module.def("load_path", load_path, "path"_a, "threads"_a.none(), "optimize"_a, "fallback"_a.none());
  module.def("load_bytes", load_bytes, "contents"_a, "threads"_a.none(), "optimize"_a, "fallback"_a.none());
}

}  // namespace relight::python
