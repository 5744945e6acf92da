#pragma once

#include <cstdint>
#include <fstream>
#include <span>
#include <string>

namespace rl::archive {

// A file or a run of bytes, read at any offset. A file is never mapped: saving over it would fault.
class Input {
 public:
  // Throws unless the path names a regular file that can be read.
  explicit Input(const std::string& path);
  explicit Input(std::span<const std::byte> bytes) : bytes_(bytes), size_(bytes.size()) {}
  // A part of `whole`, which must outlive it.
  Input(Input& whole, uint64_t offset, uint64_t size) : whole_(&whole), start_(offset), size_(size) {}

  uint64_t size() const { return size_; }
  // Returns the number of bytes read, which is fewer than asked at the end.
  size_t read(uint64_t offset, std::span<std::byte> into);

 private:
  size_t read_file(uint64_t offset, std::span<std::byte> into);

  Input* whole_ = nullptr;
  uint64_t start_ = 0;  // within `whole_`
  std::filebuf file_;
  // All of the bytes; or, for a file, a window that serves the zip library's many tiny reads.
  std::span<const std::byte> bytes_;
  uint64_t window_offset_ = 0;
  std::byte window_[2048];
  uint64_t size_ = 0;
};

}  // namespace rl::archive
