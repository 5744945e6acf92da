// The safetensors format: a JSON header, then each tensor's elements in row-major order.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace rl::exporting {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
using Metadata = std::map<std::string, std::string>;

// Names must be distinct and UTF-8; tensors may have any strides. Throws for complex128, which the format
// lacks.
void write_safetensors(std::ostream& out, const NamedTensors& tensors, const Metadata& metadata = {});

struct Safetensors {
  std::map<std::string, Tensor> tensors;
  Metadata metadata;
};

// The file is untrusted.
Safetensors read_safetensors(const std::filesystem::path& path);

}  // namespace rl::exporting
