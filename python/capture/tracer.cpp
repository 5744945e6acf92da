// The tracer's frames, generators and exceptions.
#include "tracer.h"

#include "tensors.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;

// A longer stretch is better left to Python, which also gets to see signals.
constexpr size_t kMaxSteps = 2'000'000;
constexpr size_t kMaxSymbols = 400'000;
constexpr size_t kMaxOperators = 20'000;

// Makes the frames from here up a run of their own.
class Floor {
 public:
  Floor(size_t& floor, size_t height) : floor_(floor), outer_(std::exchange(floor, height)) {}
  Floor(const Floor&) = delete;
  Floor& operator=(const Floor&) = delete;
  ~Floor() { floor_ = outer_; }

 private:
  size_t& floor_;
  size_t outer_;
};

}  // namespace

std::string name_of(const Py& object) { return GLUE("shown")(object, NAME("a")).text(); }

Tracer::Tracer(TraceContext& context, const Frames& start, Program& guards)
    : context(context), guards(guards) {
  frames = start;
  std::vector<Py*> given;
  for (Frame& frame : frames) {
    const auto give = [&](Py& value, const std::string& name) {
      if (guards.size() == given.size()) guards.add_given(name);
      given.push_back(&value);
    };
    give(frame.globals, "globals()");
    give(frame.builtins, "globals()");
    const Pys& names = frame.code->local_names;
    for (size_t i = 0; i < frame.values.size(); ++i)
      give(frame.values[i], i < names.size() ? names[i].text() : "<stack>");
  }
  given_count_ = given.size();
  for (Register source = 0; source < given.size(); ++source) {
    Py& value = *given[source];
    if (value) value = import(value, source);
  }
  recorder->add_frame(std::nullopt, "", context.tree.attr("root_class").text(), "forward");
}

Tracer::~Tracer() {
  for (const Py& token : tokens_) detach_token(token);
}

Py Tracer::make(Symbol symbol) {
  symbol.tracer = this;
  symbol.birth = steps;
  return tokens_.emplace_back(make_token(symbols.emplace_back(std::move(symbol))));
}

void Tracer::rethrow_deferred() const {
  if (deferred_) std::rethrow_exception(deferred_);
}

void Tracer::counted_step() {
  if (++all_steps_ > kMaxSteps || symbols.size() > kMaxSymbols || recorder->call_count() > kMaxOperators) {
    throw Break{"the code runs too long for one graph"};
  }
  step();
}

// The frames that a segment starts from may hold the last reference to it, and would keep it to the end.
bool Tracer::drops_finalised_object() const {
  const auto is_finalised = [&](const Py& value) {
    const Symbol* symbol = outside(value);
    return symbol && symbol->source < given_count_ && symbol->type.as_type()->tp_finalize &&
           !is_tensor_type(symbol->type.as_type());
  };
  const Pys& values = frames.back().values;
  switch (const Instruction& instruction = next_instruction(); instruction.op) {
    case Op::Pop: return is_finalised(values.back());
    case Op::StoreLocal:
    case Op::DeleteLocal: return is_finalised(values[instruction.argument]);
    case Op::Return: return frames.size() > 1 && std::any_of(values.begin(), values.end() - 1, is_finalised);
    default: return false;
  }
}

void Tracer::run(size_t limit) {
  try {
    for (; !is_finished() && steps < limit; ++steps) {
      if (drops_finalised_object())
        throw Break{"it drops an object that has a finaliser", Break::Sort::Routine};
      counted_step();
    }
  } catch (const Raised& raised) {
    steps = symbol_of(caught(raised))->birth;
    throw Break{"it raises " + name_of(raised.exception.type()), Break::Sort::Exception};
  }
}

detail::capture::SourceLine Tracer::blamed_line() {
  for (const Author author : {Author::User, Author::Layer, Author::Library}) {
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      if (frame->code->author <= author) return frame->code->line_at(frame->pc);
    }
  }
  return {};
}

Py Tracer::run_nested(Frame frame) {
  const Floor floor(floor_, frames.size());
  frames.push_back(std::move(frame));
  while (!is_finished()) counted_step();
  return std::move(result);
}

Py Tracer::resume(Symbol& generator, const Py& sent) {
  if (generator.is_read) throw Break{"a generator resumes itself"};
  result = Py_None;
  if (!generator.frame) return {};
  Frame frame = std::move(*std::exchange(generator.frame, {}));
  if (frame.pc > 0) frame.values.push_back(sent);
  generator.is_read = true;
  Py value;
  try {
    value = run_nested(std::move(frame));
  } catch (const Raised& raised) {
    generator.is_read = false;
    if (raised.matches(PyExc_StopIteration)) throw Break{"a generator raises StopIteration"};
    throw;
  }
  generator.is_read = false;
  generator.frame = std::exchange(suspended_, {});
  if (generator.frame) return value;
  result = std::move(value);
  return {};
}

// Only its class is ever known. Code that wants more breaks, and Python then raises the real one.
Py Tracer::new_exception(const Py& type) {
  const Py exception = GLUE("blank_exception")(type);
  if (exception.is_none()) throw Break{"it makes a " + name_of(type), Break::Sort::Exception};
  return caught({exception});
}

void Tracer::throw_exception(PyObject* type) { throw Raised{symbol_of(new_exception(type))->object}; }

Py Tracer::caught(const Raised& raised) {
  if (const auto found = by_object_.find(raised.exception); found != by_object_.end()) return found->second;
  if (raised.matches(PyExc_KeyboardInterrupt)) throw Interrupted{raised};
  if (raised.matches(PyExc_RecursionError) || raised.matches(PyExc_MemoryError))
    throw Break{"it nests too deep"};
  return by_object_[raised.exception] =
             make({.kind = Kind::Exception, .type = raised.exception.type(), .object = raised.exception});
}

Symbol& Tracer::traced_exception(const Py& value) {
  Symbol* symbol = symbol_of(value);
  if (!symbol || !symbol->is(Kind::Exception)) throw Break{"it handles an exception", Break::Sort::Exception};
  return *symbol;
}

void Tracer::execute_raise(size_t count, Frame& frame) {
  const auto instance = [&](const Py& value) {
    return PyType_IsSubtype(type_of(value), &PyType_Type) ? new_exception(pin(value)) : value;
  };
  if (count == 2 && !identical(peek(frame, 1), Py_None)) traced_exception(instance(peek(frame, 1)));
  Py exception = count > 0 ? instance(peek(frame, count)) : Py();
  for (auto outer = frames.rbegin(); !exception && outer != frames.rend(); ++outer)
    exception = outer->handled;
  throw Raised{traced_exception(exception).object};
}

void Tracer::execute_send(const Instruction& instruction, Frame& frame) {
  const Py sent = pop(frame);
  const Py receiver = peek(frame, 1);
  Symbol* symbol = symbol_of(receiver);
  const bool is_generator = symbol && symbol->is(Kind::Generator);
  if (!is_generator && !identical(sent, Py_None)) throw Break{"it sends to an iterator"};
  if (Py value = is_generator ? resume(*symbol, sent) : next(receiver)) {
    frame.values.push_back(std::move(value));
    ++frame.pc;
    return;
  }
  if (!is_generator && symbol) throw Break{"it yields from an iterator that may return a value"};
  peek(frame, 1) = is_generator ? std::move(result) : Py(Py_None);
  frame.pc = instruction.argument;
}

void Tracer::control(const Instruction& instruction, Frame& frame) {
  switch (instruction.op) {
    case Op::Yield:
      result = pop(frame);
      ++frame.pc;
      suspended_ = std::move(frame);
      return frames.pop_back();
    case Op::Send: return execute_send(instruction, frame);
    case Op::Raise: execute_raise(instruction.argument, frame);
    case Op::Reraise: throw Raised{traced_exception(pop(frame)).object};
    case Op::EnterHandler: {
      const Py exception = peek(frame, 1);
      const size_t birth = traced_exception(exception).birth;
      peek(frame, 1) = make({.kind = Kind::Opaque, .parts = {std::exchange(frame.handled, exception)}});
      symbol_of(peek(frame, 1))->birth = birth;
      frame.values.push_back(exception);
      break;
    }
    case Op::LeaveHandler: {
      const Symbol* saved = symbol_of(pop(frame));
      if (!saved || !saved->is(Kind::Opaque)) throw Break{"it leaves a handler", Break::Sort::Exception};
      frame.handled = saved->parts[0];
      break;
    }
    case Op::MatchException: {
      const Py classes = GLUE("exception_classes")(pin_classes(peek(frame, 1)));
      if (classes.is_none()) throw Break{"it catches what is no exception", Break::Sort::Exception};
      peek(frame, 1) = boolean(PyErr_GivenExceptionMatches(Py(type_of(peek(frame, 2))), classes));
      break;
    }
    case Op::ExitWith: {
      const Symbol& exception = traced_exception(peek(frame, 1));
      const Py traceback = make({.kind = Kind::Opaque, .type = &PyTraceBack_Type});
      symbol_of(traceback)->birth = exception.birth;
      const Pys arguments = {constant(exception.type), peek(frame, 1), traceback};
      frame.values.push_back(call(callee_at(frame, instruction.argument), {arguments}));
      break;
    }
    default: throw Break{"Relight does not know the instruction " + instruction.operand.text()};
  }
  ++frame.pc;
}

Py Tracer::pin_classes(const Py& value) {
  const Py classes = plain(value);
  if (!PyTuple_Check(classes.get())) return pin(classes);
  Pys pinned;
  for (const Py& each : classes.items()) pinned.push_back(pin(each));
  return tuple_of(pinned);
}

}  // namespace relight::python::capture
