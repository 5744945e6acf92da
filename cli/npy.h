// NumPy's file format.
#pragma once

#include "relight/relight.h"

namespace relight::cli {

// Takes either memory order and either byte order.
Tensor read_npy(const std::filesystem::path& path);

// Each file appears whole or not at all, and none does unless all could be written. bfloat16, which NumPy
// lacks, becomes float32.
void write_npy_files(const std::vector<std::pair<std::filesystem::path, Tensor>>& files);

}  // namespace relight::cli
