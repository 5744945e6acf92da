#pragma once

#include <unordered_map>

#include "base/value.h"

namespace rl::runtime {

// Copies values so that no write connects a copy to its original, while the copies share among themselves
// what the originals do. Tensors' elements are copied only when written.
class StateCopier {
 public:
  Value copy(const Value& value);
  Values copy(std::span<const Value> values);

  // A copier that gives `next`'s copies of what this one gives.
  StateCopier followed_by(StateCopier& next) const;
  // Undoes the writes to this copier's copies. `saved` is what followed_by() gave before those writes.
  void restore(const StateCopier& saved) const;
  // Gives each original whose copy has been written a buffer of its own, as its first write would.
  void unshare_written() const;
  // Gives a copy a buffer of its own where the same original's copy in `earlier` has been written.
  void unshare_as(const StateCopier& earlier) const;

 private:
  template <class T>
  struct Pair {
    T original;  // held, so that its address is not used again
    T copy;
  };

  Ref<Storage> copy(Storage& storage);
  Value empty_like(const Value& value);
  void fill(const Value& copy, const Value& original);

  std::unordered_map<const void*, Pair<Value>> values_;
  std::unordered_map<const Storage*, Pair<Ref<Storage>>> storages_;
};

}  // namespace rl::runtime
