#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "base/storage.h"
#include "frontend/archive/input.h"

namespace rl::archive {

// What the zip's directory says of one file.
struct ZipEntry {
  std::string name;
  uint64_t size = 0;
  uint64_t stored_size = 0;
  uint32_t checksum = 0;  // zero if the writer left it out
  bool deflated = false;
  uint64_t directory_offset = 0;
  uint64_t number = 0;
};

// An entry as it lies in the zip, kept to be unpacked if it is ever needed.
struct PackedEntry {
  ZipEntry entry;
  std::string bytes;

  std::string unpack() const;
};

// The files of a zip, named without the one folder that holds them all. Every read checks the checksum.
class Zip {
 public:
  using Entries = std::map<std::string, ZipEntry, std::less<>>;

  explicit Zip(Input& input);
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;
  ~Zip();

  const Entries& entries() const { return entries_; }
  bool contains(std::string_view name) const { return entries_.contains(name); }

  // These throw if there is no such file.
  const ZipEntry& entry(std::string_view name) const;
  // The bytes of a file that is not deflated, read on demand and unchecked.
  Input open_stored(std::string_view name);
  std::string read_text(std::string_view name);
  Memory read_memory(std::string_view name);
  PackedEntry read_packed(std::string_view name);
  // The files whose names start with `folder`, by the rest of their names.
  std::map<std::string, std::string> read_folder(std::string_view folder);

  bool was_read(std::string_view name) const { return read_.contains(name); }

  // With this, readers leave out tensors' elements: a tensor has only its dtype and shape.
  bool skips_elements = false;
  // The storages that readers have made of records. A record that is here already is not read.
  std::map<std::string, Ref<Storage>> storages;
  // The folder that the names are without, with its slash.
  std::string root;

 private:
  class Directory;

  const ZipEntry& to_read(std::string_view name);
  void read(const ZipEntry& entry, std::span<std::byte> into);
  void read_exactly(const ZipEntry& entry, uint64_t offset, std::span<std::byte> into);

  Input& input_;
  std::unique_ptr<Directory> directory_;
  Entries entries_;
  std::set<std::string_view> read_;  // names in entries_
};

}  // namespace rl::archive
