// Reads the files that torch.jit.save writes. It runs none of their code.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/unit.h"

namespace rl::archive {

// An object whose slots hold None until `object.__setstate__(state)` has run.
struct PendingState {
  Value object;
  Value state;
};

struct Archive {
  // Holds the code in memory and imports it on demand, so the file is no longer needed.
  std::shared_ptr<ir::Unit> unit;
  // The top module.
  Value root;
  // By their names under extra/.
  std::map<std::string, std::string> extra_files;
  // In the order in which to run them: an object comes after those that its state holds.
  std::vector<PendingState> pending_states;
};

class Zip;
// Makes a model from the records of a zip.
using ZipReader = std::function<Archive(Zip& zip)>;

Archive read_torchscript(Zip& zip);

// The path is in UTF-8.
Archive read_archive(const std::string& path, const ZipReader& read = read_torchscript);
// Keeps no pointer to the bytes.
Archive read_archive(std::span<const std::byte> bytes, const ZipReader& read = read_torchscript);

}  // namespace rl::archive
