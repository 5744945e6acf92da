#pragma once

#include <memory>
#include <string>

#include "frontend/archive/zip.h"
#include "ir/origin.h"

namespace rl::archive {

// A code file of the zip. If the record `debug_name` is there, the source's authored_at leads to the
// author's files. That record is decoded on first use, and a damaged one counts as missing.
std::shared_ptr<const ir::Source> read_source(Zip& zip, const std::string& name,
                                              const std::string& debug_name);

}  // namespace rl::archive
