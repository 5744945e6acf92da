#pragma once

#include <string>

#include "base/value.h"

namespace rl::ops {

// What str(), format() and print() show in TorchScript, which is not what Python shows: "[a, 1.]".
std::string printed(const Value& value);

}  // namespace rl::ops
