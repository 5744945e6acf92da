#pragma once

#include <set>

#include "commands.h"
#include "results.h"

namespace relight::cli {

// Writes results, never over a file that the command reads or over an earlier result.
class Outputs {
 public:
  explicit Outputs(Method method) : method_(std::move(method)) {}

  // Takes note of the files that a call's words name.
  void protect(const std::vector<std::string>& arguments, const std::vector<std::string>& keywords);
  void check(const std::filesystem::path& path) const;
  // The tensors and numbers, all or none: one goes to `path`, several to PATH.0.npy, PATH.1.npy and so on.
  void save(const std::vector<Leaf>& leaves, const std::filesystem::path& path);

 private:
  Method method_;
  // With links resolved.
  std::set<std::filesystem::path> read_;
  std::set<std::filesystem::path> written_;
};

}  // namespace relight::cli
