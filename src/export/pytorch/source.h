// Export to PyTorch source: a decompiler from the IR as it was written, which needs no examples.
#pragma once

#include "export/export.h"
#include "export/safetensors.h"

namespace rl::pytorch {

struct Source {
  std::string text;
  // What load() reads from the safetensors file beside the text.
  exporting::NamedTensors tensors;
};

// Throws, with the module and the line, at what Python source cannot do as the module does.
Source to_source(ir::Unit& unit, const Value& module);

void write_source(const exporting::Request& request, AtomicFiles& files, exporting::Report& report);

}  // namespace rl::pytorch
