// A TorchScript archive: the zip itself, or its records.
#include "harness.h"

void fuzz::run(std::string_view input) {
  exercise_archive(input.starts_with("PK") ? std::string(input) : zipped(records_of(input)));
}
