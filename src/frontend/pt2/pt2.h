// Reads the files that torch.export.save writes. It runs none of their code.
#pragma once

#include "frontend/archive/archive.h"

namespace rl::pt2 {

// An exported program, or else a TorchScript archive.
archive::Archive read_either(archive::Zip& zip);

}  // namespace rl::pt2
