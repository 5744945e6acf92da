#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#if defined(__GNUC__)
#define RELIGHT_API __attribute__((visibility("default")))
#else
#define RELIGHT_API
#endif

namespace relight {

// The parts of an error that arose while a model's code ran, neither shortened nor escaped.
struct Fault {
  std::string cause;
  std::string operator_name;                 // "aten::linear"
  std::vector<std::vector<int64_t>> shapes;  // of its tensor operands, in order
  std::string scope;                         // the module's path, as in named_modules()
  std::string source;                        // "model.py:18:16"; empty if the file does not say
  std::string source_line;                   // "return self.fc(x)"
};

// The only exception that Relight throws. The message gives the cause first, then the place.
class RELIGHT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(const std::string& message, Fault fault);
  ~Error() override;

  // Null unless a model's code was running.
  const Fault* fault() const { return fault_.get(); }

 private:
  std::shared_ptr<const Fault> fault_;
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
