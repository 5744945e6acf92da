// What a class's fields and methods are called in Python, and how code reaches them.
#pragma once

#include <algorithm>

#include "export/pytorch/layers.h"
#include "export/pytorch/names.h"

namespace rl::pytorch {

struct Members {
  enum class Base : uint8_t { Module, Sequential, ModuleList, ModuleDict };

  Members(const ir::ClassType& type, const Survey& survey, Layers& layers);

  ExprPtr field(const ExprPtr& object, size_t slot) const;
  // The place of a child, a parameter or a buffer in nn.Module's own tables: self._modules["name"].
  ExprPtr table_entry(const ExprPtr& object, size_t slot) const;
  // Whether the name is one that nn.Module would not register, so that only table_entry() reaches it.
  bool is_hidden(size_t slot) const;
  std::string method(const std::string& name) const;
  // A name for an attribute that the original did not have.
  std::string add(std::string_view wanted);
  bool is_child(size_t slot) const { return std::ranges::binary_search(children, slot); }

  const ir::ClassType& type;
  Base base = Base::Module;
  bool is_layer = false;
  // A layer, or a container that is no subclass: torch.nn has its code.
  bool is_in_library = false;
  bool has_numbered_children = true;
  std::vector<size_t> children;  // slots
  // For each slot. Children, parameters and buffers keep their names, which are the state dict's keys.
  std::vector<std::string> field_names;

 private:
  void choose_base(const Survey& survey);
  bool is_chain(const ir::Function& forward) const;
  void name_methods();

  NameSet names_;
  std::map<std::string, std::string> method_names_;
};

// Whether nn.Module itself keeps the field.
bool is_bookkeeping(const std::string& field);

}  // namespace rl::pytorch
