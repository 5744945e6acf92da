// What the tracer computes with.
//
// Numbers, strings and the built-in containers that traced code makes are Python's own objects, and Python's
// own C code operates on them. Everything else is a token, which stands for a Symbol. Whatever C code asks of
// a token goes back to the tracer, so such code can neither run the user's code unseen nor change anything
// that was there before the trace.
#pragma once

#include "machine.h"
#include "program.h"

namespace relight::python::capture {

class Tracer;

// Thrown where a trace can go no further.
struct Break {
  enum class Sort : uint8_t {
    Ordinary,
    Routine,     // a consequence of an earlier break, such as a step of a loop that Python began
    Refusal,     // of these particular arguments
    Exception,   // the program raises
    NoGradient,  // a gradient rule is missing
  };

  std::string reason;
  Sort sort = Sort::Ordinary;
};

// The call that made a view. PyTorch makes it again from the graph's results, so that it shares their memory.
struct ViewCall {
  Py callee;
  Arguments arguments;
  bool grad_enabled;
};

struct Symbol {
  enum class Kind : uint8_t {
    Outside,  // was there before: `object` is what it is in this call, and `source` finds it in any
    Instance,
    Tensor,
    Function,  // these four are glue functions of their `parts`
    Method,
    Partial,
    Super,
    Generator,  // the rest cannot outlive a trace
    Exception,
    Opaque,
  };

  bool is(Kind other) const { return kind == other; }

  Kind kind;
  Py type;
  Tracer* tracer = nullptr;
  size_t birth = 0;  // the step that made it
  Py object;
  Register source = 0;
  bool has_type_guard = false;
  bool is_pinned = false;  // guarded by value if it is an atom, and otherwise by identity
  bool is_read = false;
  bool is_written = false;

  Py contents;    // a built-in container with the items of this one
  Py attributes;  // an instance's __dict__
  Py fields;      // a dict of what has been stored in its slots, or in it if it is a cell
  // Of an outside dict: its changes in order, where a null value deletes, and the last change of each key.
  std::vector<std::pair<Py, Py>> changes;
  Py last_changes;
  Pys parts;  // of an outside list: what was appended while its items were unread

  std::optional<size_t> variable;  // of the recorder
  std::shared_ptr<ViewCall> view;
  std::optional<size_t> position;  // among the view call's results
  bool is_frozen = false;

  std::optional<std::string> path;  // of a module
  std::optional<Frame> frame;       // of a suspended generator
};

Py make_token(Symbol& symbol);
// Null unless the value is a token.
Symbol* symbol_of(const Py& value);
// Null unless the value is a token for what was there before the trace.
Symbol* outside(const Py& value);
void detach_token(const Py& token);

// An immutable object that refers to nothing mutable, and whose methods are C code.
bool is_atom(const Py& object);
// The built-in container that the class is or derives from, or null.
PyTypeObject* container_base(PyTypeObject* type);

}  // namespace relight::python::capture
