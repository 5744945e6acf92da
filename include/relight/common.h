#pragma once

#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#if defined(__GNUC__)
#define RELIGHT_API __attribute__((visibility("default")))
#else
#define RELIGHT_API
#endif

namespace relight {

// The only exception that Relight throws. The message gives the cause first, then the place.
class RELIGHT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  ~Error() override;
};

// A parameter that takes a vector, an array or a braced list, and copies nothing.
template <class T>
class Span : public std::span<const T> {
 public:
  using std::span<const T>::span;
  Span(std::span<const T> items) : std::span<const T>(items) {}
  Span(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

// "0.1.0"
RELIGHT_API std::string_view version();

// "a.___torch_mangle_123.foo" gives "a.foo".
RELIGHT_API std::string strip_mangling(std::string_view qualified_name);

namespace detail {
struct Access;
struct Binding;
struct Receiver;
}  // namespace detail

}  // namespace relight
