#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <memory>

namespace relight::python {

// What a signal's handler raised, on its way through the model's frames.
struct SignalRaised {
  std::shared_ptr<nanobind::python_error> error;
};

// Needs relight.Error to be in the module already.
void bind_limits(nanobind::module_& module);

// Sets Python's exception for a Stopped or a SignalRaised, and throws any other.
void raise_stop(const std::exception_ptr& exception);

}  // namespace relight::python
