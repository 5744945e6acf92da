// Calls on tensors become operators of the recorder.
#include "relight/limits.h"
#include "tensors.h"
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;
using detail::capture::Place;

// The parts of a tensor rule.
enum Part : uint8_t { kName, kIsMethod, kResultType, kTakesVaryingNumbers, kLibrary };

[[noreturn]] void refuse(std::string reason) { throw Break{std::move(reason), Break::Sort::Refusal}; }

void adapt_to_lazy(detail::capture::Call& call) {
  call.grad_enabled = false;
  for (auto& [name, term] : call.keywords) {
    if (name == "dtype" && term.kind == Term::Kind::Int) term.kind = Term::Kind::DType;
  }
}

}  // namespace

Term constant_term(const Py& value) {
  if (value.is_none()) return {};
  if (PyBool_Check(value.get())) return {.kind = Term::Kind::Bool, .integer = value.to_bool()};
  if (PyFloat_CheckExact(value.get()))
    return {.kind = Term::Kind::Float, .real = PyFloat_AS_DOUBLE(value.get())};
  if (PyUnicode_CheckExact(value.get())) return {.kind = Term::Kind::String, .text = value.text()};
  const Py code = is_atom(value) ? GLUE("code_of")(value) : Py(Py_None);
  if (code.is_none()) refuse("an operator cannot take " + name_of(is_atom(value) ? value : Py(value.type())));
  return {.kind = static_cast<Term::Kind>(code.at(0).to_int()), .integer = code.at(1).to_int()};
}

bool Tracer::is_tensor(const Py& value) { return symbol_of(value) && is_tensor_type(type_of(value)); }

bool Tracer::uses_lazy_arrays() const { return tensor_class_ && is_lazy(tensor_class_.as_type()); }

void Tracer::check_environment() {
  if (has_environment_guard_) return;
  const Py obstacle = pin(read_call(GLUE("torch_obstacle"), {}));
  if (!obstacle.is_none()) refuse(obstacle.text());
  has_environment_guard_ = true;
}

bool Tracer::grad_enabled() {
  return grad_mode ? *grad_mode : pin(read_call(GLUE("is_grad_enabled"), {})).to_bool();
}

size_t Tracer::variable_of(const Py& tensor) {
  if (!is_tensor(tensor)) refuse("an operator cannot take a " + name_of(type_of(tensor)));
  Symbol& symbol = *symbol_of(tensor);
  if (symbol.variable) return *symbol.variable;
  check_environment();
  const std::optional<Form> form = form_of(symbol.object);
  if (!form) {
    pin(read_call(GLUE("kind_of_tensor"), {&tensor, 1}));
    refuse("a tensor is not a dense one on the CPU, or has a dtype that Relight lacks");
  }
  const Py place = context.tree.attr("find")(symbol.object);
  if (context.freezes && !place.is_none() && place.at(1).to_int() == 1) {
    pin(tensor);
    pin(read_call(GLUE("requires_grad"), {&tensor, 1}));
    symbol.is_frozen = true;
  } else {
    guards.add_tensor_check(symbol.source, *form);
  }
  if (!place.is_none()) guards.rename(symbol.source, "self." + place.at(0).text());
  symbol.variable = recorder->add_input(*form, guards.name_of(symbol.source));
  variables[*symbol.variable] = tensor;
  return *symbol.variable;
}

// settled(), except that a float which has kept changing stays open, to be an input of the graph.
Py Tracer::operand(const Py& value, bool may_vary) {
  Symbol* symbol = symbol_of(value);
  if (!symbol || is_tensor(value)) return symbol ? value : settled(value);
  if (!may_vary || symbol->is_pinned || type_of(value) != &PyFloat_Type) return settled(as_builtin(value));
  if (!symbol->variable) {
    symbol->variable = recorder->add_number(guards.name_of(symbol->source));
    variables[*symbol->variable] = value;
  }
  return value;
}

Term Tracer::term_of(const Py& value) {
  if (const Symbol* symbol = symbol_of(value)) {
    if (symbol->variable && type_of(value) == &PyFloat_Type) {
      return {Term::Kind::Number, static_cast<int64_t>(*symbol->variable),
              PyFloat_AS_DOUBLE(symbol->object.get())};
    }
    return {Term::Kind::Tensor, static_cast<int64_t>(variable_of(value))};
  }
  if (!PyTuple_Check(value.get()) && !PyList_Check(value.get())) return constant_term(value);
  Term list{Term::Kind::List};
  for (const Py& each : value.items()) list.items.push_back(term_of(each));
  return list;
}

// Variables from `first_new` on are this call's own.
Py Tracer::value_of(const Term& term, const std::shared_ptr<ViewCall>& view, size_t first_new) {
  if (term.kind == Term::Kind::None) return Py_None;
  if (term.kind == Term::Kind::Bool) return boolean(term.integer != 0);
  if (term.kind == Term::Kind::Int) return integer(term.integer);
  if (term.kind == Term::Kind::Float) return checked(PyFloat_FromDouble(term.real));
  if (term.kind == Term::Kind::Tensor) {
    const auto number = static_cast<size_t>(term.integer);
    // A lazy array shares nothing with any other.
    if (uses_lazy_arrays()) return make({.kind = Kind::Tensor, .type = tensor_class_, .variable = number});
    if (const auto known = variables.find(number); known != variables.end()) return known->second;
    const bool is_view = recorder->variable(number).base < first_new;
    return variables[number] = make({.kind = Kind::Tensor,
                                     .type = tensor_class_,
                                     .variable = number,
                                     .view = is_view ? view : nullptr});
  }
  Pys items;
  for (const Term& each : term.items) {
    const bool is_new = each.kind == Term::Kind::Tensor && !variables.contains(each.integer);
    items.push_back(value_of(each, view, first_new));
    if (is_new) symbol_of(items.back())->position = items.size() - 1;
  }
  return tuple_of(items);
}

void Tracer::note_module(const Py& value) {
  Symbol* symbol = outside(value);
  if (!symbol || symbol->path) return;
  if (!module_class_) module_class_ = GLUE("module_class")();
  if (module_class_.is_none() || !PyObject_TypeCheck(symbol->object.get(), module_class_.as_type())) return;
  symbol->path = context.tree.attr("path_of")(pin(value), string(guards.name_of(symbol->source))).text();
  guards.rename(symbol->source, symbol->path->empty() ? "self" : "self." + *symbol->path);
}

Place Tracer::place() {
  std::optional<Place> caller;
  std::string path;
  Frame* innermost = nullptr;
  for (Frame& frame : frames) {
    if (frame.code->author > Author::Layer) continue;
    Py self = frame.code->positional > 0 ? frame.values[0] : Py();
    if (self && PyCell_Check(self.get())) self = PyCell_GET(self.get());
    if (self) note_module(self);
    const Symbol* module = symbol_of(self) && symbol_of(self)->path ? symbol_of(self) : nullptr;
    if (module) path = *module->path;
    if (!frame.origin) {
      if (innermost) caller = {*innermost->origin, innermost->code->line_at(innermost->pc)};
      frame.origin = recorder->add_frame(caller, path, module ? module->type.attr("__name__").text() : "",
                                         frame.code->name);
    }
    innermost = &frame;
  }
  return innermost ? Place{*innermost->origin, innermost->code->line_at(innermost->pc)}
                   : Place{0, blamed_line()};
}

Py Tracer::call_operator(const Rule& rule, Arguments arguments) {
  check_environment();
  if (!tensor_class_) tensor_class_ = rule.detail.at(kLibrary);
  if (tensor_class_.get() != rule.detail.at(kLibrary).get())
    refuse("it mixes torch's tensors with lazy arrays");
  const bool may_vary = context.numbers_vary && rule.detail.at(kTakesVaryingNumbers).to_bool();
  for (Py& each : arguments.positional) each = operand(each, may_vary);
  for (auto& [name, value] : arguments.keywords) value = operand(value, false);
  const auto view = std::make_shared<ViewCall>(ViewCall{rule.subject, arguments, grad_enabled()});
  std::span<const Py> positional = arguments.positional;
  detail::capture::Call call{
      .is_method = rule.detail.at(kIsMethod).to_bool(), .grad_enabled = view->grad_enabled, .place = place()};
  // Without a name of its own, the function takes the operator's as its first argument.
  call.name = (rule.detail.at(kName).is_none() ? positional[0] : rule.detail.at(kName)).text();
  if (rule.detail.at(kName).is_none()) positional = positional.subspan(1);
  if (call.is_method && positional.empty()) throw_exception(PyExc_TypeError);
  for (const Py& each : positional) call.arguments.push_back(term_of(each));
  for (const auto& [name, value] : arguments.keywords)
    call.keywords.emplace_back(name.text(), term_of(value));
  if (uses_lazy_arrays()) adapt_to_lazy(call);
  const size_t first_new = recorder->variable_count();
  const size_t earlier_calls = recorder->call_count();
  const Term outcome = record(call);
  Py returned = value_of(outcome, view, first_new);
  if (recorder->call_count() > earlier_calls) calls.emplace_back(view, returned);
  const Py type = rule.detail.at(kResultType);
  // torch.ops gives a list where the schema has one. The rest of torch gives a tuple.
  if (type.as_type() == &PyList_Type)
    return outcome.kind == Term::Kind::List ? list_of(returned.items()) : returned;
  if (type.is_none() || symbol_of(returned)) return returned;
  const bool holds_tensors =
      PyTuple_Check(returned.get()) && returned.size() > 0 && symbol_of(returned.at(0));
  return holds_tensors ? new_instance(type, returned) : type(returned);
}

Term Tracer::record(const detail::capture::Call& call) {
  try {
    return recorder->record(call);
  } catch (const detail::capture::MissingGradient& error) {
    throw Break{error.what(), Break::Sort::NoGradient};
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    refuse(error.what());
  }
}

}  // namespace relight::python::capture
