// What it means to call a value.
#include "tracer.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;

constexpr size_t kMaxFrames = 200;

// The real object that a callable is in this call, or null.
Py real_callee(const Py& callee) {
  if (!symbol_of(callee)) return callee;
  return outside(callee) ? outside(callee)->object : Py();
}

Arguments with_first(const Py& first, Arguments arguments) {
  arguments.positional.insert(arguments.positional.begin(), first);
  return arguments;
}

Arguments merged(Arguments first, const Arguments& second) {
  first.positional.insert(first.positional.end(), second.positional.begin(), second.positional.end());
  for (const auto& keyword : second.keywords) {
    std::erase_if(first.keywords,
                  [&](const auto& old) { return PyUnicode_Compare(old.first, keyword.first) == 0; });
    first.keywords.push_back(keyword);
  }
  return first;
}

[[noreturn]] void wrong_call(const Code& code) {
  throw Break{"the arguments do not fit " + code.name, Break::Sort::Exception};
}

}  // namespace

const Rule& Tracer::rule_of(const Py& object) {
  if (const auto found = context.rules.find(object); found != context.rules.end()) return found->second;
  const Py answer = GLUE("rule_of")(object);
  return context.rules[object] = {static_cast<Rule::Kind>(answer.at(0).to_int()), answer.at(1), object};
}

Py Tracer::make_method(const Py& function, const Py& self) {
  PyTypeObject* type = type_of(function);
  const Py method_type = type == &PyMethodDescr_Type    ? Py(&PyCFunction_Type)
                         : type == &PyWrapperDescr_Type ? GLUE("MethodWrapperType")
                                                        : Py(&PyMethod_Type);
  return make({.kind = Kind::Method, .type = method_type, .parts = {function, self}});
}

Py Tracer::special_method(const Py& object, const Py& name) {
  PyTypeObject* type = type_of(object);
  const Py method = lookup(type, name);
  if (!method) throw Break{"a " + name_of(type) + " has no " + name.text(), Break::Sort::Exception};
  return bind(method, object, type);
}

Py Tracer::call_special(const Py& value, const Py& name, Pys arguments) {
  const Py method = lookup(type_of(value), name);
  if (method && PyType_HasFeature(type_of(method), Py_TPFLAGS_METHOD_DESCRIPTOR)) {
    return call(method, with_first(value, {std::move(arguments)}));
  }
  return call(special_method(value, name), {std::move(arguments)});
}

bool Tracer::is_super(const Py& callee) {
  return real_callee(callee).as_type() == &PySuper_Type && pin(callee);
}

Pys Tracer::spread(const Py& tuple) {
  Pys items = plain(tuple).items();
  for (Py& each : items) each = adopt(std::move(each));
  return items;
}

Arguments Tracer::unpacked(const Py& positional, const Py& keywords) {
  Arguments arguments{spread(call_native(&PyTuple_Type, {{plain(positional)}}))};
  if (!keywords) return arguments;
  const Py dict = plain(keywords);
  if (!PyDict_CheckExact(dict.get())) throw Break{"the keywords are no dict", Break::Sort::Exception};
  for (const Py& pair : checked(PyDict_Items(dict)).items()) {
    const Py name = plain(pair.at(0));
    if (!PyUnicode_CheckExact(name.get())) throw Break{"a keyword is no string", Break::Sort::Exception};
    arguments.keywords.emplace_back(name, pair.at(1));
  }
  return arguments;
}

Py Tracer::enter_unpacked(const Py& callee, const Py& positional, const Py& keywords) {
  return dispatch(callee, unpacked(positional, keywords), true);
}

Py Tracer::dispatch(const Py& callee, Arguments arguments, bool may_push) {
  const Symbol* symbol = symbol_of(callee);
  if (symbol && symbol->is(Kind::Method)) {
    return dispatch(symbol->parts[0], with_first(symbol->parts[1], std::move(arguments)), may_push);
  }
  if (symbol && symbol->is(Kind::Partial)) {
    return dispatch(symbol->parts[0], merged(unpacked(symbol->parts[1], symbol->parts[2]), arguments),
                    may_push);
  }
  if (const Py object = real_callee(callee); object && PyCallable_Check(object)) {
    if (const Rule& rule = rule_of(object); rule.kind != Rule::Kind::None) {
      if (symbol) pin(callee);
      return apply_rule(rule, std::move(arguments), may_push);
    }
    if (!symbol) return dispatch_by_type(constant(callee), std::move(arguments), may_push);
  }
  return dispatch_by_type(callee, std::move(arguments), may_push);
}

Py Tracer::dispatch_by_type(const Py& callee, Arguments arguments, bool may_push) {
  PyTypeObject* type = type_of(callee);
  const auto part = [&](const Py& name) { return get_attribute(callee, name); };
  if (type == &PyFunction_Type) return call_function(callee, std::move(arguments), may_push);
  if (type == &PyMethod_Type) {
    return dispatch(part(NAME("__func__")), with_first(part(NAME("__self__")), std::move(arguments)),
                    may_push);
  }
  if (type == &PyMethodDescr_Type || type == &PyWrapperDescr_Type)
    return call_descriptor(pin(callee), std::move(arguments));
  if (type == GLUE("partial").as_type()) {
    const Arguments given = unpacked(part(NAME("args")), part(NAME("keywords")));
    return dispatch(part(NAME("func")), merged(given, arguments), may_push);
  }
  if (PyType_IsSubtype(type, &PyCFunction_Type)) {
    const Py descriptor = read_call(GLUE("descriptor_of"), {&callee, 1});
    if (pin(descriptor).is_none()) throw Break{"it calls " + name_of(real_callee(callee))};
    return dispatch(descriptor, with_first(part(NAME("__self__")), std::move(arguments)), may_push);
  }
  const Py method = special_method(callee, NAME("__call__"));
  const bool is_c_code = type_of(method) == GLUE("MethodWrapperType").as_type();
  if (is_c_code && !PyType_IsSubtype(type, &PyType_Type)) {
    throw Break{"it calls " + name_of(real_callee(callee) ? real_callee(callee) : Py(type))};
  }
  return dispatch(method, std::move(arguments), may_push);
}

bool Tracer::is_builtin_class(const Py& value) {
  return type_of(value) == &PyType_Type && !PyType_HasFeature(pin(value).as_type(), Py_TPFLAGS_HEAPTYPE);
}

Py Tracer::apply_rule(const Rule& rule, Arguments arguments, bool may_push) {
  Pys& positional = arguments.positional;
  const auto expect = [&](bool is_usual) {
    if (!is_usual || !arguments.keywords.empty()) throw Break{"it calls " + name_of(rule.subject)};
  };
  switch (rule.kind) {
    case Rule::Kind::Native:
      // The detail is how many arguments it looks into. It only stores the rest.
      for (size_t i = 0; i < std::min<size_t>(positional.size(), rule.detail.to_int()); ++i) {
        positional[i] = plain(positional[i]);
      }
      return call_native(rule.subject, arguments);
    case Rule::Kind::Pure: return call_pure(rule.subject, std::move(arguments));
    case Rule::Kind::Query: expect(true); return read_call(rule.subject, positional);
    case Rule::Kind::Remembered:
      expect(true);
      for (Py& each : positional) each = pin(each);
      return constant(rule.subject.call(positional));
    case Rule::Kind::Replace: return dispatch(constant(rule.detail), std::move(arguments), may_push);
    case Rule::Kind::Binary:
      expect(positional.size() == 2);
      return binary(rule, positional[0], positional[1]);
    case Rule::Kind::Special:
      expect(!positional.empty());
      if (is_atomic(positional[0])) return call_pure(rule.subject, std::move(arguments));
      // list[int], as in torch.jit.annotate().
      if (rule.subject.get() == GLUE("getitem") && is_builtin_class(positional[0]))
        return constant(rule.subject(pin(positional[0]), pin_classes(positional.at(1))));
      return call_special(positional[0], rule.detail, {positional.begin() + 1, positional.end()});
    case Rule::Kind::Tensor: return call_operator(rule, std::move(arguments));
    default: return call_intrinsic(rule, std::move(arguments));
  }
}

Py Tracer::call_native(const Py& function, const Arguments& arguments) {
  Py returned;
  try {
    returned = call_with(function, arguments);
  } catch (const Raised& raised) {
    rethrow_deferred();
    // C code may have taken offence at a token, where the real object would have done.
    if (raised.matches(PyExc_TypeError) && !by_object_.contains(raised.exception)) {
      throw Break{"it gives " + name_of(function) + " a value that Relight cannot follow there",
                  Break::Sort::Refusal};
    }
    throw;
  }
  rethrow_deferred();
  return adopt(std::move(returned));
}

// C code is given the contents of an outside container, and may hand them back in place of its token.
Py Tracer::adopt(Py value) {
  if (const auto owner = owners.find(value); owner != owners.end()) return owner->second;
  if (!symbol_of(value) && !is_atom(value) && container_base(value.type()) != value.type()) {
    births.try_emplace(value, value, steps);
  }
  return value;
}

// On numbers and strings from outside it is done again on each call, so that a counter costs no new capture.
Py Tracer::call_pure(const Py& function, Arguments arguments) {
  Pys& positional = arguments.positional;
  const auto is_free = [](const Py& value) { return symbol_of(value) && !symbol_of(value)->is_pinned; };
  const auto atomic = [&](const Py& value) { return is_atomic(value); };
  if (arguments.keywords.empty() && std::ranges::all_of(positional, atomic) &&
      std::ranges::any_of(positional, is_free)) {
    Pys examples;
    for (const Py& each : positional) examples.push_back(symbol_of(each) ? symbol_of(each)->object : each);
    for (const Py& each : positional) type_of(each);
    if (GLUE("gives_atom")(function, tuple_of(examples)).to_bool()) return read_call(function, positional);
  }
  for (Py& each : positional) each = settled(each);
  for (auto& [name, value] : arguments.keywords) value = settled(value);
  return call_native(function, arguments);
}

Py Tracer::part_of_function(const Py& function, const Py& name) {
  Symbol& symbol = *symbol_of(function);
  if (symbol.is(Kind::Function)) return dict_item(symbol.fields, name);
  return read(Do::Field, symbol, class_attribute(&PyFunction_Type, name));
}

void Tracer::fill_defaults(const Py& function, const Code& code, Pys& values) {
  for (size_t i = 0; i < code.positional + code.keyword_only; ++i) {
    if (values[i]) continue;
    const bool is_positional = i < code.positional;
    const Py defaults =
        part_of_function(function, is_positional ? NAME("__defaults__") : NAME("__kwdefaults__"));
    if (identical(defaults, Py_None)) wrong_call(code);
    if (!is_positional) {
      values[i] = item(defaults, code.local_names[i]);
    } else if (const Py last = plain(defaults); code.positional - i <= last.size()) {
      values[i] = last.at(last.size() - (code.positional - i));
    }
    if (!values[i]) wrong_call(code);
  }
}

Pys Tracer::bind_parameters(const Py& function, const Code& code, Arguments arguments) {
  const Pys& given = arguments.positional;
  const size_t named = code.positional + code.keyword_only;
  const size_t placed = std::min(given.size(), code.positional);
  Pys values(code.local_names.size());
  std::copy_n(given.begin(), placed, values.begin());
  size_t next = named;
  if (code.flags & CO_VARARGS) values[next++] = tuple_of(std::span(given).subspan(placed));
  if (!(code.flags & CO_VARARGS) && given.size() > placed) wrong_call(code);
  if (code.flags & CO_VARKEYWORDS) values[next] = new_dict();
  for (const auto& [name, value] : arguments.keywords) {
    size_t index = code.positional_only;
    while (index < named && PyUnicode_Compare(code.local_names[index], name) != 0) ++index;
    if (index < named ? !!values[index] : !(code.flags & CO_VARKEYWORDS)) wrong_call(code);
    if (index < named) values[index] = value;
    if (index >= named) set_dict_item(values[next], name, value);
  }
  fill_defaults(function, code, values);
  return values;
}

// explain() says x for args[0].
void Tracer::name_arguments(const Frame& frame) {
  for (size_t i = 0; i < frame.code->positional + frame.code->keyword_only; ++i) {
    const Symbol* symbol = outside(frame.values[i]);
    if (!symbol) continue;
    const std::string name = guards.name_of(symbol->source);
    if (name.starts_with("args[") || name.starts_with("kwargs["))
      guards.rename(symbol->source, frame.code->local_names[i].text());
  }
}

Py Tracer::call_function(const Py& function, Arguments arguments, bool may_push) {
  if (frames.size() > kMaxFrames) throw Break{"calls nest too deep"};
  Code& code = context.codes.of(pin(part_of_function(function, NAME("__code__"))));
  if (code.flags & (CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR))
    throw Break{code.name + " is a coroutine"};
  if (!arguments.positional.empty()) note_module(arguments.positional[0]);
  Frame frame{&code, 0, part_of_function(function, NAME("__globals__")),
              part_of_function(function, NAME("__builtins__")),
              bind_parameters(function, code, std::move(arguments))};
  if (code.author <= Author::Layer && !std::exchange(has_named_arguments_, true)) name_arguments(frame);
  if (code.free_count > 0) {
    const Pys cells = plain(part_of_function(function, NAME("__closure__"))).items();
    std::ranges::copy_backward(cells, frame.values.end());
  }
  if (code.flags & CO_GENERATOR)
    return make({.kind = Kind::Generator, .type = &PyGen_Type, .frame = std::move(frame)});
  if (!may_push || code.is_atomic) return run_nested(std::move(frame));
  frames.push_back(std::move(frame));
  return {};
}

}  // namespace relight::python::capture
