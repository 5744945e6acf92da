#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "base/value.h"

namespace rl {

// Keeps its keys in the order of insertion, as Python's dict does.
class Dict : public Counted {
 public:
  using Entry = std::pair<Value, Value>;

  size_t size() const { return entries_.size(); }
  const std::vector<Entry>& entries() const { return entries_; }
  // Null if the key is absent.
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  // Returns whether the key was there.
  bool erase(const Value& key);
  void clear();

 private:
  struct Hash {
    size_t operator()(const Value& key) const { return hash_of(key); }
  };
  struct Equal {
    bool operator()(const Value& a, const Value& b) const;
  };

  std::vector<Entry> entries_;
  std::unordered_map<Value, size_t, Hash, Equal> positions_;
};

}  // namespace rl
