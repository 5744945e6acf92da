// A light handle over Python's C API.
#pragma once

#include <Python.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace relight::python::capture {

// Owns one reference, or is null. The GIL must be held wherever one is copied or dropped.
class Py {
 public:
  Py() = default;
  // Takes a reference of its own.
  Py(PyObject* borrowed) : object_(Py_XNewRef(borrowed)) {}
  Py(PyTypeObject* type) : Py(reinterpret_cast<PyObject*>(type)) {}
  Py(const Py& other) : Py(other.object_) {}
  Py(Py&& other) noexcept : object_(other.release()) {}
  Py& operator=(Py other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Py() { Py_XDECREF(object_); }

  static Py steal(PyObject* fresh) {
    Py result;
    result.object_ = fresh;
    return result;
  }

  operator PyObject*() const { return object_; }
  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  PyTypeObject* type() const { return Py_TYPE(object_); }
  PyTypeObject* as_type() const { return reinterpret_cast<PyTypeObject*>(object_); }
  bool is_none() const { return object_ == Py_None; }

  Py attr(const char* name) const;
  // Of a tuple or a list.
  size_t size() const { return PySequence_Fast_GET_SIZE(object_); }
  Py at(size_t index) const { return PySequence_Fast_GET_ITEM(object_, static_cast<Py_ssize_t>(index)); }
  std::vector<Py> items() const;
  int64_t to_int() const;
  bool to_bool() const;
  // str() of it.
  std::string text() const;

  Py call(std::span<const Py> arguments) const;
  Py apply(const Py& tuple, PyObject* keywords = nullptr) const;
  template <class... Ts>
  Py operator()(const Ts&... arguments) const {
    const Py all[] = {Py(), Py(arguments)...};
    return call(std::span(all).subspan(1));
  }

 private:
  PyObject* object_ = nullptr;
};

using Pys = std::vector<Py>;

// A Python exception on its way through C++.
struct Raised {
  // Takes the one that is set.
  static Raised fetch();
  void restore() const;
  bool matches(PyObject* type) const { return PyErr_GivenExceptionMatches(exception, type); }

  Py exception;
};

// These throw the exception that is set if the result says that there is one.
Py checked(PyObject* fresh);
int checked(int status);
[[noreturn]] void raise(PyObject* type, const std::string& message);

Py integer(int64_t value);
inline Py boolean(bool value) { return value ? Py_True : Py_False; }
Py string(std::string_view text);
Py tuple_of(std::span<const Py> items);
Py tuple_of(std::initializer_list<Py> items);
Py list_of(std::span<const Py> items);
Py new_dict();
// Null if it is absent.
Py dict_item(const Py& dict, const Py& key);
void set_dict_item(const Py& dict, const Py& key, const Py& value);
// What `name` is in the first of the class's bases from `start` on that has it, or null.
Py class_attribute(PyTypeObject* type, const Py& name, size_t start = 0);

struct Arguments {
  Py keyword_dict() const;

  Pys positional;
  std::vector<std::pair<Py, Py>> keywords;
};

Py call_with(const Py& callee, const Arguments& arguments);

// A member of relight._capture.glue, which holds what only Python can say. It is never freed.
PyObject* glue_member(const char* name);
PyObject* interned(const char* name);

}  // namespace relight::python::capture

// Each looks its object up once. Two threads may both do so, where a static's guard could deadlock on the
// GIL.
#define RELIGHT_ONCE(lookup)               \
  ([]() -> Py {                            \
    static PyObject* found = nullptr;      \
    return found ? found : found = lookup; \
  }())
#define GLUE(name) RELIGHT_ONCE(glue_member(name))
#define NAME(name) RELIGHT_ONCE(interned(name))
