#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rl {

// What went wrong while a model's code ran, in parts that are neither shortened nor escaped.
struct Fault {
  std::string cause;
  std::string operator_name;                 // "aten::linear"
  std::vector<std::vector<int64_t>> shapes;  // of its tensor operands, in order
  std::string scope;                         // "body.1.fc"
  std::string source;                        // "model.py:18:16"
  std::string source_line;
};

// A fault in the user's file, program or arguments. The cause comes first, then the place.
class Error : public std::exception {
 public:
  explicit Error(std::string cause) : message_(std::move(cause)) {}

  const char* what() const noexcept override { return message_.c_str(); }
  bool located() const { return located_; }
  // Puts "subject: " before the cause, unless it is empty, and `place` on the lines below.
  // The innermost place is the useful one, so only the first call counts.
  void locate(std::string_view subject, std::string_view place);
  // For an error of a running model, even one that has its place already. Only the first call counts.
  void explain(std::string message, Fault fault);
  // Null until then.
  const Fault* fault() const { return fault_.get(); }

 private:
  std::string message_;
  std::shared_ptr<const Fault> fault_;
  bool located_ = false;
};

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class... Ts>
std::string format_printable(std::string_view pattern, const Ts&... values) {
  return fmt::vformat(fmt::string_view(pattern.data(), pattern.size()), fmt::make_format_args(values...));
}

[[noreturn]] void raise(std::string cause);
[[noreturn]] void raise_internal(const char* condition, const char* file, int line);

}  // namespace detail

// fmt::format that also takes anything with a to_string(): sizes, dtypes, types, symbols.
template <class... Ts>
std::string text(std::string_view pattern, const Ts&... values) {
  return detail::format_printable(pattern, detail::printable(values)...);
}

template <class... Ts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view pattern, const Ts&... values) {
  detail::raise(text(pattern, values...));
}

// Joins describe(item) for each item.
template <class Range, class Describe>
std::string join(const Range& items, std::string_view separator, Describe describe) {
  std::string joined;
  bool first = true;
  for (const auto& item : items) {
    if (!first) joined += separator;
    joined += describe(item);
    first = false;
  }
  return joined;
}

}  // namespace rl

// Checks what only a bug in Relight can break. A user's mistake goes to fail().
#define RL_ASSERT(condition) \
  ((condition) ? void() : ::rl::detail::raise_internal(#condition, __FILE__, __LINE__))
