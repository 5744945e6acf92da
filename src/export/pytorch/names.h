// The only ways for a model's text to enter generated source: as an ASCII identifier, or escaped in a string.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace rl::pytorch {

// Whether a list of words, separated by blanks, has this one.
bool is_among(std::string_view word, std::string_view words);

// Whether the name can follow a dot as it is. Inside a class, Python changes those that start with "__".
bool is_identifier(std::string_view name);
// The nearest name for which is_identifier() holds.
std::string identifier(std::string_view name);
// Whether generated code gives the name a meaning of its own: torch, self, len.
bool is_reserved(std::string_view name);
// Whether a member of a class by this name would hide what the class's signatures refer to.
bool is_used_in_signatures(std::string_view name);
// Whether every nn.Module has the attribute.
bool is_module_attribute(std::string_view name);

// What goes between double quotes. Throws unless the text is UTF-8, as Python's strings must be.
std::string escaped(std::string_view contents);
std::string in_quotes(std::string_view contents);

// `name`, then name2, name3 and so on.
std::string numbered(const std::string& name, size_t number);

// The names that are taken in one scope.
class NameSet {
 public:
  bool contains(const std::string& name) const { return taken_.contains(name); }
  void add(const std::string& name) { taken_.insert(name); }
  // Takes an identifier like `wanted` that is neither taken nor one for which `is_barred` holds.
  std::string claim(std::string_view wanted, bool (*is_barred)(std::string_view) = is_reserved);

 private:
  std::set<std::string> taken_;
};

}  // namespace rl::pytorch
