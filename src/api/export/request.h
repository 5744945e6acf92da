#pragma once

#include "export/export.h"
#include "relight/export.h"

namespace rl::api {

// Checks the examples against forward(). The caller holds the module's lock while it uses the request.
exporting::Request export_request(const relight::Module& module, const std::filesystem::path& path,
                                  const relight::ExportOptions& options);

}  // namespace rl::api
