// Lazy arrays to and from Python.
#pragma once

#include "arrays.h"
#include "relight/detail/lazy.h"

namespace relight::python {

// Null unless the object is a relight.lazy.Array.
const lazy::Array* as_lazy_array(nb::handle object);
nb::object to_python(lazy::Array array);

// The line of the innermost Python frame that is not Relight's own.
std::shared_ptr<const detail::SourceLine> callers_line();

void bind_lazy(nb::module_& module);

}  // namespace relight::python
