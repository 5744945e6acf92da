#include "export/build/heap.h"

#include <set>

#include "base/dict.h"

namespace rl::layers {
namespace {

void copy_entries(const Dict& from, Dict& to) {
  to.clear();
  for (const auto& [key, item] : from.entries()) to.set(key, item);
}

// A list or a dict may be given an Inexpressible for all of its contents.
void store(const Cell& cell, const Value& contents) {
  const Value& owner = cell.owner;
  if (auto* memory = owner.capsule<SharedMemory>()) {
    memory->contents = contents;
  } else if (owner.is_object()) {
    owner.object().slots[cell.slot] = contents;
  } else if (const auto* unknown = contents.capsule<Inexpressible>()) {
    const Value whole = as_value(make_ref<Inexpressible>(unknown->refusal, true));
    if (owner.is_list()) {
      owner.items() = {whole};
    } else {
      owner.dict().clear();
      owner.dict().set("", whole);
    }
  } else if (owner.is_list()) {
    owner.items() = contents.items();
  } else {
    copy_entries(contents.dict(), owner.dict());
  }
}

}  // namespace

Value Cell::contents() const {
  if (const auto* memory = owner.capsule<SharedMemory>()) return memory->contents;
  if (owner.is_object()) return owner.object().slots[slot];
  if (owner.is_list()) return Value::list(owner.items());
  const auto copy = make_ref<Dict>();
  copy_entries(owner.dict(), *copy);
  return Value(copy);
}

void Heap::adopt(const Value& value) {
  const bool is_container = value.is_sequence() || value.is_dict() || value.is_object();
  if (!is_container && !tensor_in(value) && !value.capsule<SharedMemory>() && !value.capsule<MaybeNone>())
    return;
  if (!births_.try_emplace(value.identity(), births_.size(), value).second) return;
  if (value.is_dict()) {
    for (const Dict::Entry& entry : value.dict().entries()) adopt(entry.second);
  } else if (is_container) {
    for (const Value& item : value.is_object() ? value.object().slots : value.items()) adopt(item);
  }
}

bool Heap::is_older(const Value& value, const Mark& mark) const {
  const auto found = births_.find(value.identity());
  return found != births_.end() && found->second.first < mark.births;
}

void Heap::set(const Cell& cell, const Value& contents) {
  journal_.push_back({cell, cell.contents()});
  store(cell, contents);
}

void Heap::before_write(const Cell& cell, const Refusal& if_read) {
  journal_.push_back({cell, cell.contents()});
  for (const Value& other : linked_to(cell.owner)) spoil(other, if_read);
}

void Heap::spoil(const Value& owner, const Refusal& refusal) {
  const Value unknown = as_value(make_ref<Inexpressible>(refusal));
  const size_t count = owner.is_object() ? owner.object().slots.size() : 1;
  for (size_t slot = 0; slot < count; ++slot) set({owner, slot}, unknown);
}

void Heap::link(const Value& a, const Value& b) {
  const auto is_b = [&](const Value& other) { return other.identity() == b.identity(); };
  if (is_b(a) || std::ranges::any_of(links_[a.identity()], is_b)) return;
  links_[a.identity()].push_back(b);
  links_[b.identity()].push_back(a);
}

// A write to a tensor reaches the lists that hold it, but a change to a list reaches no tensor.
Values Heap::linked_to(const Value& owner) const {
  const bool is_memory = owner.capsule<SharedMemory>() != nullptr;
  Values reached = {owner};
  std::unordered_set<const void*> seen = {owner.identity()};
  for (size_t index = 0; index < reached.size(); ++index) {
    const auto found = links_.find(reached[index].identity());
    if (found == links_.end()) continue;
    for (const Value& other : found->second) {
      if ((is_memory || !other.capsule<SharedMemory>()) && seen.insert(other.identity()).second)
        reached.push_back(other);
    }
  }
  reached.erase(reached.begin());
  return reached;
}

bool Heap::is_linked_to_older(const Value& owner, const Mark& mark) const {
  return is_older(owner, mark) ||
         std::ranges::any_of(linked_to(owner), [&](const Value& other) { return is_older(other, mark); });
}

bool Heap::has_changed(const Mark& mark) const {
  return std::ranges::any_of(std::span(journal_).subspan(mark.writes),
                             [&](const Change& entry) { return is_older(entry.cell.owner, mark); });
}

Changes Heap::roll_back(const Mark& mark) {
  Changes changes;
  std::set<std::pair<const void*, size_t>> seen;
  for (const auto& [cell, before] : std::span(journal_).subspan(mark.writes)) {
    if (!is_older(cell.owner, mark) || !seen.emplace(cell.owner.identity(), cell.slot).second) continue;
    changes.push_back({cell, cell.contents()});
    store(cell, before);
  }
  journal_.resize(mark.writes);
  return changes;
}

void Heap::replay(const Changes& changes) {
  for (const auto& [cell, contents] : changes) set(cell, contents);
}

}  // namespace rl::layers
