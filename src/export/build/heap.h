// Everything that a program can change in place, with a journal, so that both sides of a branch can start
// from the same state.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "export/build/stand_ins.h"

namespace rl::layers {

// An object's slot, or all that a list, a dict or a tensor's memory holds.
struct Cell {
  Value owner;
  size_t slot = 0;

  bool operator==(const Cell& other) const {
    return owner.identity() == other.owner.identity() && slot == other.slot;
  }
  bool is_memory() const { return owner.capsule<SharedMemory>() != nullptr; }
  // For a list or a dict, a copy.
  Value contents() const;
};

struct Change {
  Cell cell;
  Value contents;
};
using Changes = std::vector<Change>;

class Heap {
 public:
  struct Mark {
    size_t births;
    size_t writes;
  };

  Mark mark() const { return {births_.size(), journal_.size()}; }
  // Notes the age of a tensor, a container or an object, and of whatever is new inside it.
  void adopt(const Value& value);
  bool is_older(const Value& value, const Mark& mark) const;

  // Call this before the program writes to a cell. Whatever may share the cell's contents becomes unknown.
  void before_write(const Cell& cell, const Refusal& if_read);
  // Changes this cell alone.
  void set(const Cell& cell, const Value& contents);
  // Says that two memories or containers are the same in some calls, or that a list holds the memory.
  void link(const Value& a, const Value& b);
  bool is_linked_to_older(const Value& owner, const Mark& mark) const;

  // These three see only the cells that are older than the mark.
  bool has_changed(const Mark& mark) const;
  // Gives the cells their earlier contents, and returns what they held.
  Changes roll_back(const Mark& mark);
  void replay(const Changes& changes);

 private:
  Values linked_to(const Value& owner) const;
  void spoil(const Value& owner, const Refusal& refusal);

  // The values are held, so that no address is used twice.
  std::unordered_map<const void*, std::pair<size_t, Value>> births_;
  Changes journal_;  // with the contents before each write
  std::unordered_map<const void*, Values> links_;
};

}  // namespace rl::layers
