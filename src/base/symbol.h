#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace rl {

// An interned name such as "aten::add". Comparing two is comparing two pointers.
class Symbol {
 public:
  Symbol() = default;
  explicit Symbol(std::string_view name);

  std::string_view str() const { return name_ ? std::string_view(*name_) : std::string_view(); }
  // "add" for "aten::add".
  std::string_view unqualified() const;
  bool operator==(const Symbol&) const = default;
  size_t hash() const { return std::hash<const void*>()(name_); }

 private:
  const std::string* name_ = nullptr;
};

inline std::string to_string(Symbol symbol) { return std::string(symbol.str()); }

}  // namespace rl

template <>
struct std::hash<rl::Symbol> {
  size_t operator()(rl::Symbol symbol) const { return symbol.hash(); }
};
