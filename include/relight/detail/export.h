// For the Python package, which runs an export before it lets the files take their places.
#pragma once

#include "relight/export.h"

namespace relight::detail {

// Throws if an export of the module could not be written there.
RELIGHT_API void check_export_path(const Module& module, const std::filesystem::path& path);

// Copies the files into `folder`, all of them or none, and gives their paths there.
RELIGHT_API std::vector<std::filesystem::path> install_export(const Module& module,
                                                              const std::vector<std::filesystem::path>& files,
                                                              const std::filesystem::path& folder);

}  // namespace relight::detail
