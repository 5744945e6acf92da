// Output files that appear whole or not at all.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <memory>
#include <vector>

namespace rl {

// Writes files under temporary names beside their places. Until commit() succeeds, whatever was in
// those places stays as it was, and destruction removes the temporaries.
class AtomicFiles {
 public:
  // `inputs` are never overwritten, under any name or link.
  explicit AtomicFiles(std::vector<std::filesystem::path> inputs = {});
  ~AtomicFiles();
  AtomicFiles(const AtomicFiles&) = delete;
  AtomicFiles& operator=(const AtomicFiles&) = delete;

  // Throws Error if `path` is an input, is not a regular file, or is in a folder that does not exist.
  // create() checks this too; ask first where the content takes long to make.
  void check(const std::filesystem::path& path) const;
  // A binary stream for the content of `path`, valid until commit(). A link is written through.
  std::ostream& create(const std::filesystem::path& path);
  // Puts every file in its place, or throws Error and leaves none. Returns the paths as given to create().
  std::vector<std::filesystem::path> commit();

 private:
  struct Pending;

  std::vector<std::filesystem::path> inputs_;
  std::vector<std::unique_ptr<Pending>> pending_;
};

}  // namespace rl
