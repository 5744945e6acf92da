#pragma once

#include "values.h"

namespace relight::python {

std::vector<Keyword> keywords_of(const Value& dict);

// The arguments of a call from Python.
struct Call {
  Call(const nb::tuple& args, const nb::dict& kwargs);

  std::vector<Value> positional;
  std::vector<Keyword> keywords;
  Arrays arrays = Arrays::Numpy;
};

}  // namespace relight::python
