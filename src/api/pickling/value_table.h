// Values as rows that refer to one another by position, so that what they share stays shared.
// Pickles hold these rows, so a change to them needs a new version in relight/_pickling.py.
#pragma once

#include <unordered_map>

#include "ir/unit.h"

namespace rl::api {

class TableWriter {
 public:
  // These give a position in rows() and in storages().
  Value add(const Value& value);
  Value add(Storage& storage);

  // Adds all that the values hold, too.
  Value rows();
  // Starts other rows, over the same storages.
  void forget_values();
  Value storages() const { return Value::tuple(storages_); }
  const std::vector<Tensor>& buffers() const { return buffers_; }

 private:
  Value add(std::span<const Value> values);
  Value row_of(const Value& value);

  Values values_;
  Values storages_;
  std::vector<Tensor> buffers_;
  // Of values, storages and buffers, each in its own list.
  std::unordered_map<const void*, size_t> positions_;
};

// Copies the buffers.
std::vector<Ref<Storage>> read_storages(const Value& storages, std::span<const Tensor> buffers);
// `unit` has the classes of the objects.
Values read_rows(const Value& rows, std::span<const Ref<Storage>> storages, ir::Unit& unit);

}  // namespace rl::api
