// How a model came to be, kept so that another process can make it again.
#pragma once

#include "api/handles.h"
#include "frontend/archive/archive.h"
#include "frontend/archive/zip.h"

namespace rl::api {

// Clones share it, and their unit's lock guards it.
struct Provenance {
  int threads = 0;  // as they were asked for, since the default depends on the machine

  // Of a model from an archive. The storages share their memory with the model's weights.
  std::vector<archive::PackedEntry> records;
  std::map<std::string, Ref<Storage>> storages;

  // Of a module that was made empty.
  std::string name;
  std::vector<std::pair<std::string, Value>> attributes;

  // The class and the source of each define().
  std::vector<std::pair<std::string, std::string>> definitions;
};

// The module's class has these attributes, after `training`.
archive::Archive empty_module(std::string_view name,
                              std::span<const std::pair<std::string, Value>> attributes);
// Keeps what reading the zip has needed.
void remember_archive(archive::Zip& zip, Provenance& provenance);
void define_methods(ir::Unit& unit, const std::string& class_name, std::string_view source);
relight::Object start(archive::Archive archive, const relight::Options& options,
                      std::shared_ptr<Provenance> provenance);

}  // namespace rl::api
