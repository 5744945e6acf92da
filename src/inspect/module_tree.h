#pragma once

#include "inspect/subject.h"

namespace rl::inspect {

// A tensor that is held twice counts once, as in PyTorch's parameters().
struct Holdings {
  int64_t tensors = 0;
  int64_t parameters = 0;  // in elements
  int64_t buffers = 0;     // likewise
  int64_t bytes = 0;       // of all tensors, with plain attributes and packed weights
};

struct ModuleEntry {
  std::string path;
  std::string class_name;
  size_t depth = 0;
  Holdings holdings;               // with the modules under it
  const Object* object = nullptr;  // null if only a frozen file's call stacks name it
};

// In the order of named_modules(). It reads no tensor's elements.
std::vector<ModuleEntry> list_modules(const Subject& subject);

// Of the tensors anywhere in these values.
Holdings holdings_of(const Values& values);

}  // namespace rl::inspect
