#include "base/dict.h"

#include "base/budget.h"
#include "base/footprint.h"

namespace rl {

bool Dict::Equal::operator()(const Value& a, const Value& b) const {
  return a.is_float() && b.is_float() ? a.to_float() == b.to_float() : identical(a, b);
}

const Value* Dict::find(const Value& key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? nullptr : &entries_[found->second].second;
}

void Dict::set(const Value& key, Value value) {
  if (Budget::current() && !positions_.contains(key)) Budget::charge(kBookkeepingBytes);
  const auto [position, is_new] = positions_.try_emplace(key, entries_.size());
  if (is_new) {
    entries_.emplace_back(key, std::move(value));
  } else {
    entries_[position->second].second = std::move(value);
  }
}

bool Dict::erase(const Value& key) {
  const auto found = positions_.find(key);
  if (found == positions_.end()) return false;
  Budget::refund(kBookkeepingBytes);
  const size_t erased = found->second;
  positions_.erase(found);
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(erased));
  if (erased == entries_.size()) return true;
  for (auto& [other, position] : positions_) position -= position > erased ? 1 : 0;
  return true;
}

void Dict::clear() {
  Budget::refund(size() * kBookkeepingBytes);
  entries_.clear();
  positions_.clear();
}

}  // namespace rl
