#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/budget.h"
#include "base/error.h"
#include "frontend/archive/call_stacks.h"
#include "frontend/archive/zip.h"
#include "ir/unit.h"

namespace rl::archive {

// An archive's code files and the constants that they name. A file is imported when a unit first asks
// for something in it.
class Code {
 public:
  // The unit keeps the result alive.
  static Code& attach(ir::Unit& unit, int64_t version);

  // Takes each NAME.py under `folder`.
  void add_files(Zip& zip, std::string_view folder);
  // `qualifier` is "__torch__.a" for the file that defines __torch__.a.Net.
  void add_file(const std::string& qualifier, std::shared_ptr<const ir::Source> source);
  void set_constants(Values constants) { constants_ = std::move(constants); }

 private:
  struct File {
    std::shared_ptr<const ir::Source> source;  // null once its import has begun
    std::optional<Error> failure;
  };

  void import(ir::Unit& unit, const std::string& qualified_name);
  Value constant(size_t index) const;

  int64_t version_ = 0;
  std::map<std::string, File> files_;
  Values constants_;
  RestoreFrames restore_frames_;
  size_t bytes_ = 0;
  Charge charge_;
  int open_imports_ = 0;
};

}  // namespace rl::archive
