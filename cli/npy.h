// NumPy's file format.
#pragma once

#include <iosfwd>

#include "relight/relight.h"

namespace relight::cli {

// These take either memory order and either byte order. Unsigned integers that no dtype has become wider
// signed ones.
Tensor read_npy(const std::filesystem::path& path);
Tensor parse_npy(std::string contents, const std::string& name);

// bfloat16, which NumPy lacks, becomes float32.
void write_npy(std::ostream& out, const Tensor& tensor);

}  // namespace relight::cli
