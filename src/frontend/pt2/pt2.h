// Reads the files that torch.export.save writes. It runs none of their code.
#pragma once

#include "frontend/archive/archive.h"

namespace rl::pt2 {

// An exported program, or else a TorchScript archive. `fallback` may be null.
archive::Archive read_either(archive::Zip& zip, std::unique_ptr<ir::Fallback> fallback);

}  // namespace rl::pt2
