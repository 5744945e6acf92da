#include "base/symbol.h"

#include <mutex>
#include <unordered_set>

namespace rl {

Symbol::Symbol(std::string_view name) {
  static std::mutex mutex;
  // Never destroyed: other static objects hold symbols.
  static auto& names = *new std::unordered_set<std::string>;
  const std::lock_guard lock(mutex);
  name_ = &*names.emplace(name).first;
}

std::string_view Symbol::unqualified() const {
  const size_t separator = str().rfind("::");
  return separator == std::string_view::npos ? str() : str().substr(separator + 2);
}

}  // namespace rl
