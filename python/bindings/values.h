// Python objects to and from values.
#pragma once

#include "arrays.h"
#include "gil.h"

namespace relight::python {

// What tensors become.
enum class Arrays : uint8_t { Numpy, ReadOnlyNumpy, Torch, Lazy };

// Sets `arrays` to Torch if it meets a torch.Tensor, and to Lazy if it meets a lazy array.
Value from_python(nb::handle object, Arrays& arrays);
nb::object to_python(const Value& value, Arrays arrays);

// TorchScript's strings are bytes. Those that are not UTF-8 survive a round trip as surrogates.
nb::str decoded(std::string_view text);

// What Python holds for a value that it cannot look into.
struct Opaque {
  Value value;
};

// `callable` is None, or gives a schema and a function over torch's tensors for each overload of a name.
detail::Resolver resolver_of(nb::handle callable);

void bind_capture(nb::module_& module);
void bind_explain(nb::module_& parent);
void bind_graphs(nb::module_& module);
void bind_modules(nb::module_& module);
void bind_pickling(nb::module_& module);
void bind_observing(nb::module_& module);
void bind_plugins(nb::module_& module);
void bind_exporting(nb::module_& module);

// Raises an exception that is both a relight.Error and an AttributeError.
[[noreturn]] void raise_attribute_error(const std::string& message);

}  // namespace relight::python
