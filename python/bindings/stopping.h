#pragma once

#include <nanobind/nanobind.h>

namespace relight::python {

// Needs relight.Error to be in the module already.
void bind_limits(nanobind::module_& module);

}  // namespace relight::python
