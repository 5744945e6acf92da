#pragma once

#include "machine.h"

namespace relight::python::capture {

// Carries instructions out on Python's own objects.
class RealMachine final : public Machine {
 private:
  Py call(const Py& callee, Arguments arguments) override;
  Py enter_unpacked(const Py& callee, const Py& positional, const Py& keywords) override;
  bool truth(const Py& value) override;
  Py next(const Py& iterator) override;
  Py item(const Py& dict, const Py& key) override { return dict_item(dict, key); }
  Py cell_contents(const Py& cell) override { return PyCell_GET(cell.get()); }
  void set_cell_contents(const Py& cell, const Py& value) override { checked(PyCell_Set(cell, value)); }
  Py special_method(const Py& object, const Py& name) override;
  bool is_super(const Py& callee) override { return callee.as_type() == &PySuper_Type; }
  void control(const Instruction& instruction, Frame& frame) override;
};

}  // namespace relight::python::capture
