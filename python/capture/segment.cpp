#include "segment.h"

#include "relight/limits.h"
#include "tensors.h"

namespace relight::python::capture {
namespace {

using detail::capture::Attribute;

constexpr size_t kNoLimit = SIZE_MAX;
constexpr const char* kNoBreakAllowed = "fullgraph=True allows no break";

[[noreturn]] void forbid_break(const Stop& stop, const std::string& consequence) {
  throw Error(GLUE("break_message")(string(stop.cause.reason), string(consequence), string(stop.line.file),
                                    integer(stop.line.number), string(stop.line.text))
                  .text());
}

// Traces again and again, each time stopping short of what ended the last attempt.
class Attempts {
 public:
  Attempts(TraceContext& context, const Frames& start, WeightCopies& copies)
      : context_(context), start_(start), copies_(copies) {}

  std::shared_ptr<Segment> run(bool is_whole) {
    bool is_done = attempt();
    if (!is_done && is_whole && asked_if_compiling_) {
      if (auto whole = without_eager_paths()) return whole;
    }
    while (!is_done) is_done = attempt();
    if (is_whole && stop_ && stop_->cause.sort != Break::Sort::Exception)
      forbid_break(*stop_, kNoBreakAllowed);
    if (!needs_python_) stop_.reset();
    segment_->stop = stop_;
    return segment_;
  }

 private:
  // Libraries skip shortcuts that read a tensor's elements when told that they are being compiled. That is
  // not quite Python's answer, so it is tried only where the call would otherwise be refused.
  std::shared_ptr<Segment> without_eager_paths() {
    context_.claims_compiling = true;
    Attempts other(context_, start_, copies_);
    const bool is_done = other.attempt();
    if (!is_done && !other.stop_ && other.is_cut_) return other.run(false);
    if (!is_done && other.stop_ && other.stop_->cause.sort != Break::Sort::Exception)
      forbid_break(*other.stop_, kNoBreakAllowed);
    context_.claims_compiling = false;
    return is_done ? other.segment_ : nullptr;
  }

  bool attempt() {
    // Guards on what was refused stay, so that a later call with better arguments is not cut short here.
    Program guards = keeps_guards_ ? std::move(segment_->program) : Program();
    segment_ = std::make_shared<Segment>();
    segment_->program = std::move(guards);
    Tracer tracer(context_, start_, segment_->program);
    try {
      tracer.run(limit_);
      keeps_guards_ = false;
      if (names_line_) stop_->line = tracer.blamed_line();
      finish_segment(*segment_, tracer, copies_);
      return true;
    } catch (const Break& cause) {
      if (!stop_) stop_ = {cause, tracer.blamed_line()};
      keeps_guards_ = cause.sort != Break::Sort::Ordinary && cause.sort != Break::Sort::Routine;
      asked_if_compiling_ = tracer.asked_if_compiling && !context_.claims_compiling;
      limit_ = tracer.steps;
      needs_python_ = true;
    } catch (const CannotLeave& value) {
      is_cut_ |= !value.needs_python;
      names_line_ = !stop_;
      if (!stop_ && value.needs_python)
        stop_ = {{value.what, is_cut_ ? Break::Sort::Exception : Break::Sort::Ordinary}};
      names_line_ &= stop_.has_value();
      limit_ = value.step;
      needs_python_ = value.needs_python;
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      stop_ = {{error.what()}, tracer.blamed_line()};
      limit_ = 0;
      needs_python_ = true;
    }
    return false;
  }

  TraceContext& context_;
  const Frames& start_;
  WeightCopies& copies_;
  std::shared_ptr<Segment> segment_;
  std::optional<Stop> stop_;
  size_t limit_ = kNoLimit;
  bool needs_python_ = false;
  bool is_cut_ = false;  // for the sake of gradients, which is no break
  bool names_line_ = false;
  bool keeps_guards_ = false;
  bool asked_if_compiling_ = false;
};

// Dicts and dataclasses become tuples.
Term result_term(Tracer& tracer, const Py& value, int depth = 0) {
  constexpr int kMaxDepth = 50;
  if (tracer.is_tensor(value)) return {Term::Kind::Tensor, static_cast<int64_t>(tracer.variable_of(value))};
  Py contents = tracer.as_builtin(value);
  if (const Symbol* instance = symbol_of(contents)) contents = instance->attributes;
  if (contents && PyDict_Check(contents.get())) contents = checked(PyMapping_Values(contents));
  if (contents && is_atom(contents) && !PyTuple_Check(contents.get())) return constant_term(contents);
  if (!contents || depth > kMaxDepth || !(PyList_Check(contents.get()) || PyTuple_Check(contents.get()))) {
    throw Break{"it returns a " + name_of(tracer.type_of(value))};
  }
  Term tuple{Term::Kind::Tuple};
  for (const Py& item : contents.items()) tuple.items.push_back(result_term(tracer, item, depth + 1));
  return tuple;
}

void collect_tensors(const Term& term, std::vector<size_t>& variables) {
  if (term.kind == Term::Kind::Tensor) variables.push_back(term.integer);
  for (const Term& item : term.items) collect_tensors(item, variables);
}

void check_no_state(const Tracer& tracer) {
  const auto is_new = [](const Py& value) { return value && !is_atom(value) && !outside(value); };
  for (const Symbol* symbol : tracer.written) {
    const auto stores_new = [&](const auto& change) {
      return is_new(change.second) && !PyDict_Check(change.second.get());
    };
    if (!PyDict_Check(symbol->object.get()) || std::ranges::any_of(symbol->changes, stores_new)) {
      throw Break{"it keeps state in " + tracer.guards.name_of(symbol->source)};
    }
  }
}

Module model_of(Tracer& tracer, const Py& arguments) {
  check_no_state(tracer);
  const Term result = result_term(tracer, tracer.result);
  std::vector<size_t> inputs;
  for (const Py& tensor : arguments.items()) inputs.push_back(tracer.variable_of(tracer.constant(tensor)));
  std::vector<size_t> outputs;
  collect_tensors(result, outputs);
  std::vector<Attribute> attributes;
  for (const size_t input : tracer.recorder->needs(outputs).inputs) {
    if (std::ranges::find(inputs, input) != inputs.end()) continue;
    const Py tensor = symbol_of(tracer.variables.at(input))->object;
    if (is_lazy(tensor.type())) throw Break{"it reads a lazy array that is no argument"};
    const Py place = tracer.context.tree.attr("find_or_add")(tensor);
    attributes.push_back({input, place.at(0).text(), static_cast<Attribute::Role>(place.at(1).to_int()),
                          detail::capture::frozen_copy(borrow(tensor, form_of(tensor).value()))});
  }
  return tracer.recorder->model(inputs, result, attributes, {});
}

}  // namespace

std::shared_ptr<Segment> capture_segment(TraceContext& context, const Frames& start, WeightCopies& copies,
                                         bool is_whole) {
  return Attempts(context, start, copies).run(is_whole);
}

Module capture_model(TraceContext& context, const Frames& start, const Py& arguments) {
  std::optional<Stop> stop;
  for (const bool claims_compiling : {false, true}) {
    context.claims_compiling = claims_compiling;
    Program guards;
    Tracer tracer(context, start, guards);
    try {
      tracer.run(kNoLimit);
      return model_of(tracer, arguments);
    } catch (const Break& cause) {
      stop = {cause, tracer.blamed_line()};
    }
  }
  forbid_break(*stop, "only a call that is one graph can become a model");
}

bool Segment::accepts(const Frames& start, Pys& registers) const {
  registers.clear();
  registers.reserve(program.size());
  for (const Frame& frame : start) {
    registers.push_back(frame.globals);
    registers.push_back(frame.builtins);
    registers.insert(registers.end(), frame.values.begin(), frame.values.end());
  }
  registers.resize(program.size());
  try {
    return program.run(0, guard_count, registers);
  } catch (const Raised& raised) {
    if (!raised.matches(PyExc_Exception)) throw;
    return false;
  }
}

bool Segment::run(Pys registers, Machine& machine) {
  try {
    const Pys results = graph ? graph->run(registers) : Pys();
    for (size_t i = 0; i < results.size(); ++i) registers[outputs[i]] = results[i];
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    failure = error.what();
    return false;
  } catch (const Raised& raised) {
    if (!raised.matches(PyExc_Exception)) throw;
    failure = raised.exception.text();
    return false;
  }
  program.run(guard_count, program.size(), registers);
  machine.frames.clear();
  for (const EndFrame& end : frames) {
    Frame& frame =
        machine.frames.emplace_back(Frame{end.code, end.pc, registers[end.globals], registers[end.builtins]});
    frame.values.reserve(end.values.size());
    for (const std::optional<Register>& value : end.values)
      frame.values.push_back(value ? registers[*value] : Py());
  }
  if (frames.empty()) machine.result = registers[result];
  return true;
}

}  // namespace relight::python::capture
