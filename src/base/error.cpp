#include "base/error.h"

namespace rl {

void Error::locate(std::string_view subject, std::string_view place) {
  if (located_) return;
  located_ = true;
  if (!subject.empty()) message_ = text("{}: {}", subject, message_);
  if (!place.empty()) message_ = text("{}\n{}", message_, place);
}

void Error::explain(std::string message, Fault fault) {
  if (fault_) return;
  located_ = true;
  message_ = std::move(message);
  fault_ = std::make_shared<const Fault>(std::move(fault));
}

void detail::raise(std::string cause) { throw Error(std::move(cause)); }

void detail::raise_internal(const char* condition, const char* file, int line) {
  const std::string_view path = file;
  fail("internal error, please report it: {} does not hold at {}:{}", condition,
       path.substr(path.find_last_of("/\\") + 1), line);
}

}  // namespace rl
