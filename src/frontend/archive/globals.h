#pragma once

#include <string>
#include <vector>

#include "frontend/archive/archive.h"
#include "frontend/archive/pickle.h"
#include "frontend/archive/tensors.h"

namespace rl::archive {

// The allow-list: the globals that an archive's pickles may name, and the data that each builds.
class ArchiveGlobals : public PickleContext {
 public:
  // Storages lie in `folder`. `tensor_table` serves the model.json layout, which refers to tensors by number.
  ArchiveGlobals(Archive& archive, StorageReader& storages, std::string folder, Values tensor_table = {})
      : archive_(archive),
        storages_(storages),
        folder_(std::move(folder)),
        tensor_table_(std::move(tensor_table)) {}

  Value global(std::string_view module, std::string_view name) override;
  Value reduce(const Value& global, const Value& arguments) override;
  Value build(const Value& global, const Value& state) override;
  Value persistent(const Value& id) override { return storages_.read_persistent(folder_, id); }

 private:
  Value class_global(const std::string& qualified_name) const;
  Value table_entry(const Value& number) const;

  Archive& archive_;
  StorageReader& storages_;
  std::string folder_;
  Values tensor_table_;
};

}  // namespace rl::archive
