// The command's reader of NumPy files.
#include "npy.h"

#include "harness.h"

void fuzz::run(std::string_view input) { relight::cli::parse_npy(std::string(input), "input.npy").copy(); }
