#pragma once

#include <string>
#include <unordered_map>

#include "frontend/script/ast.h"
#include "ir/graph.h"

namespace rl::script {

// What a name stands for.
struct Binding {
  enum class Kind : uint8_t {
    Value,
    Global,   // another name for the function or class `text`
    Closure,  // a nested `def`
    Partial,  // assigned on only some of the paths that lead here
    Invalid,  // `text` says why it cannot be read
  };

  Kind kind = Kind::Value;
  ir::Var* value = nullptr;
  std::string text;
  const Def* closure = nullptr;
  int depth = 0;  // of the outermost statement that has assigned it
};

// The names that one block binds, in order.
class Scope {
 public:
  struct Entry {
    std::string_view name;
    Binding binding;
    bool assigned;  // and not just seen with a narrower type
  };

  explicit Scope(const Scope* parent) : parent_(parent) {}

  const std::vector<Entry>& entries() const { return entries_; }

  const Binding* find(std::string_view name) const {
    for (const Scope* scope = this; scope; scope = scope->parent_) {
      const auto found = scope->positions_.find(name);
      if (found != scope->positions_.end()) return &scope->entries_[found->second].binding;
    }
    return nullptr;
  }

  bool assigns(std::string_view name) const {
    const auto found = positions_.find(name);
    return found != positions_.end() && entries_[found->second].assigned;
  }

  void bind(std::string_view name, Binding binding, bool assigned = true) {
    const auto [position, is_new] = positions_.try_emplace(name, entries_.size());
    if (is_new) entries_.push_back({name, {}, false});
    entries_[position->second].binding = std::move(binding);
    entries_[position->second].assigned |= assigned;
  }

 private:
  const Scope* parent_;
  std::unordered_map<std::string_view, size_t> positions_;
  std::vector<Entry> entries_;
};

}  // namespace rl::script
