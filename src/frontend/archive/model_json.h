// The layout of PyTorch 1.0 to 1.2, where model.json describes the modules and tensors, and a code file
// holds one module's methods with no class around them.
#pragma once

#include "frontend/archive/archive.h"
#include "frontend/archive/code.h"
#include "frontend/archive/tensors.h"

namespace rl::archive {

// Gives `code` a class for each module, and returns the top one's instance.
Value read_model_json(Zip& zip, StorageReader& storages, Code& code, Archive& archive);

}  // namespace rl::archive
