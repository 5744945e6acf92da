// Says what a file is when it is no TorchScript archive, and what to do about it.
#pragma once

#include "frontend/archive/zip.h"

namespace rl::archive {

// Throws unless the input starts as a zip does.
void require_zip(Input& input);
// Throws unless the zip has the records of a TorchScript archive, in either layout.
void require_program(const Zip& zip);

}  // namespace rl::archive
