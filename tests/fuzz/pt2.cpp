// The records of an exported program.
#include "harness.h"

void fuzz::run(std::string_view input) {
  Records records = records_of(input);
  records["archive_format"] = "pt2";
  exercise_archive(zipped(records));
}
