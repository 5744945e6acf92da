#include "real_machine.h"

namespace relight::python::capture {
namespace {

Py instance_of(const Py& exception, const char* complaint) {
  Py instance = PyExceptionClass_Check(exception.get()) ? exception() : exception;
  if (!PyExceptionInstance_Check(instance.get())) raise(PyExc_TypeError, complaint);
  return instance;
}

// The raise statement, as a function that leaves no frame in the traceback.
PyObject* raise_statement(PyObject* /*self*/, PyObject* tuple) {
  const Py arguments = tuple;
  try {
    const Py exception = instance_of(arguments.at(0), "exceptions must derive from BaseException");
    if (arguments.size() > 1) {
      const Py cause = arguments.at(1);
      const char* complaint = "exception causes must derive from BaseException";
      PyException_SetCause(exception, cause.is_none() ? nullptr : instance_of(cause, complaint).release());
    }
    PyErr_SetObject(Py(exception.type()), exception);
  } catch (const Raised& raised) {
    raised.restore();
  }
  return nullptr;
}

PyMethodDef raise_definition = {"raise", raise_statement, METH_VARARGS, nullptr};

Py handled_exception() { return GLUE("exc_info")().at(1); }

void set_handled_exception(const Py& exception) {
  if (exception.is_none()) return PyErr_SetExcInfo(nullptr, nullptr, nullptr);
  PyErr_SetExcInfo(Py(exception.type()).release(), Py(exception).release(),
                   PyException_GetTraceback(exception));
}

}  // namespace

Py RealMachine::call(const Py& callee, Arguments arguments) {
  return enter_unpacked(callee, tuple_of(arguments.positional), arguments.keyword_dict());
}

// Tracebacks, warnings and logging look at the frames above a call, so each of ours gets a real one.
Py RealMachine::enter_unpacked(const Py& callee, const Py& positional, const Py& keywords) {
  const Py none = new_dict();
  Py function = callee;
  Py arguments = positional;
  Py named = keywords ? keywords : none;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    arguments = tuple_of({function, arguments, std::exchange(named, none)});
    function = checked(PyFunction_New(frame->code->trampoline_at(frame->pc), frame->globals));
  }
  return function.apply(arguments);
}

bool RealMachine::truth(const Py& value) {
  return (PyBool_Check(value.get()) ? value : call(GLUE("truth"), {{value}})).get() == Py_True;
}

Py RealMachine::next(const Py& iterator) {
  const Py exhausted = GLUE("MISSING");
  const Py value = call(GLUE("next"), {{iterator, exhausted}});
  return value.get() == exhausted.get() ? Py() : value;
}

Py RealMachine::special_method(const Py& object, const Py& name) {
  const Py method = class_attribute(object.type(), name);
  if (!method || !class_attribute(object.type(), NAME("__enter__")))
    return call(GLUE("fail_to_enter"), {{object}});
  const descrgetfunc bind = method.type()->tp_descr_get;
  return bind ? checked(bind(method, object, Py(object.type()))) : method;
}

void RealMachine::control(const Instruction& instruction, Frame& frame) {
  switch (instruction.op) {
    case Op::Raise:
      if (instruction.argument > 0) {
        const Pys parts(frame.values.end() - static_cast<ptrdiff_t>(instruction.argument),
                        frame.values.end());
        call(RELIGHT_ONCE(PyCFunction_New(&raise_definition, nullptr)), {parts});
      }
      if (handled_exception().is_none()) raise(PyExc_RuntimeError, "No active exception to reraise");
      throw Raised{handled_exception()};
    case Op::Reraise: throw Raised{pop(frame)};
    case Op::EnterHandler:
      frame.values.push_back(std::exchange(peek(frame, 1), handled_exception()));
      set_handled_exception(peek(frame, 1));
      break;
    case Op::LeaveHandler: set_handled_exception(pop(frame)); break;
    case Op::MatchException: peek(frame, 1) = GLUE("matches")(peek(frame, 2), peek(frame, 1)); break;
    case Op::ExitWith: {
      const Py exception = peek(frame, 1);
      const Pys arguments = {exception.type(), exception, exception.attr("__traceback__")};
      frame.values.push_back(call(callee_at(frame, instruction.argument), {arguments}));
      break;
    }
    default: raise(PyExc_SystemError, "capture resumed inside code that it cannot execute");
  }
  ++frame.pc;
}

}  // namespace relight::python::capture
