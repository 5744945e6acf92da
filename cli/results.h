// A call's result, for people, for scripts and for files.
#pragma once

#include "relight/relight.h"

namespace relight::cli {

// A part of a result that holds no other value.
struct Leaf {
  std::string name;  // "result[1].scores"
  Value value;
  std::optional<std::pair<std::string, size_t>> tap;  // the module that gave it, and which of its calls
};

std::vector<Leaf> leaves_of(const Value& result, const std::string& name = "result");

std::string summary_text(const std::vector<Leaf>& leaves);
std::string summary_json(const std::vector<Leaf>& leaves);

// Writes the tensors and numbers: one to `path`, several to PATH.0.npy, PATH.1.npy and so on.
void save_results(const std::vector<Leaf>& leaves, const std::filesystem::path& path);

}  // namespace relight::cli
