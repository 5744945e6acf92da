// Finds what is alive at a segment's end, and writes the steps that make it real. The tensors among it are
// the graph's outputs.
#include "segment.h"
#include "tensors.h"

namespace relight::python::capture {
namespace {

using Kind = Symbol::Kind;
using Use = Graph::Input::Use;
using Registers = std::vector<Register>;

constexpr int kMaxBuiltDepth = 200;
// A weight that is compared with a copy is in memory three times: as it is, copied and packed.
constexpr int64_t kMaxComparedBytes = int64_t{256} << 20;

// Python would run its finally blocks on dropping it.
bool waits_in_try(const Symbol& generator) {
  return generator.frame && generator.frame->pc > 0 &&
         !generator.frame->code->closes_quietly(generator.frame->pc);
}

class Rebuilder {
 public:
  Rebuilder(Segment& segment, Tracer& tracer)
      : segment_(segment), program_(segment.program), tracer_(tracer) {}

  void run(WeightCopies& copies) {
    check_unfinished();
    guard_against_aliases();
    guard_written_tensors();
    segment_.guard_count = program_.size();
    for (Symbol* symbol : tracer_.written) replay_writes(*symbol);
    if (tracer_.is_finished()) segment_.result = build(tracer_.result);
    for (const Frame& frame : tracer_.frames) add_frame(frame);
    if (tracer_.grad_mode) call(GLUE("set_grad_enabled"), {build(boolean(*tracer_.grad_mode))});
    check_gradients();
    add_graph(copies);
    program_.seal();
  }

 private:
  void check_unfinished() const {
    for (const Symbol& symbol : tracer_.symbols) {
      if (waits_in_try(symbol)) throw CannotLeave{symbol.birth, "a generator is left inside a try block"};
      if (symbol.is(Kind::Opaque) && symbol.is_written)
        throw CannotLeave{symbol.birth, "a context variable stays set"};
    }
  }

  // The trace took two objects for two, so a write to one must not show in another.
  void guard_against_aliases() {
    for (const Symbol* written : tracer_.written) {
      Registers others;
      for (const Symbol& other : tracer_.symbols) {
        const bool is_alike =
            other.type.get() == written->type.get() ||
            (other.object && PyDict_Check(other.object.get()) && PyDict_Check(written->object.get()));
        if (&other != written && other.is(Kind::Outside) && is_alike &&
            (other.is_read || other.is_written || other.variable)) {
          others.push_back(other.source);
        }
      }
      if (!others.empty()) program_.add({Do::Distinct, written->source, 0, {}, std::move(others)});
    }
  }

  void guard_written_tensors() {
    for (const Symbol& symbol : tracer_.symbols) {
      if (!symbol.is(Kind::Outside) || !symbol.variable) continue;
      const detail::capture::Variable variable = tracer_.recorder->variable(*symbol.variable);
      if (!variable.is_written) continue;
      writes_inputs_ = true;
      if (symbol.is_frozen) program_.add_tensor_check(symbol.source, variable.form);
    }
  }

  Register constant(const Py& value) { return program_.share({Do::Constant, 0, 0, value}); }
  Register call(const Py& function, Registers operands) {
    return program_.add({Do::Call, 0, 0, function, std::move(operands)});
  }

  Register tuple(std::span<const Py> values) {
    Registers items;
    for (const Py& value : values) items.push_back(build(value));
    return program_.add({Do::Tuple, 0, 0, {}, std::move(items)});
  }

  void replay_writes(const Symbol& symbol) {
    const auto effect = [&](const Py& function, Registers operands) {
      operands.insert(operands.begin(), symbol.source);
      call(function, std::move(operands));
      ++segment_.side_effects;
    };
    const Py base = container_base(symbol.type.as_type());
    for (const auto& [key, value] : symbol.changes) {
      if (value) effect(base.attr("__setitem__"), {constant(key), build(value)});
      if (!value) effect(base.attr("__delitem__"), {constant(key)});
    }
    if (PyList_Check(symbol.object.get())) {
      if (symbol.contents) effect(GLUE("replace_items"), {tuple(symbol.contents.items())});
      if (!symbol.contents) effect(GLUE("list_extend"), {tuple(symbol.parts)});
    }
    if (is_lazy(symbol.type.as_type())) effect(GLUE("rebind"), {output(*symbol.variable)});
    segment_.side_effects += store_fields(symbol, symbol.source);
  }

  size_t store_fields(const Symbol& symbol, Register object) {
    const Pys fields = symbol.fields ? checked(PyDict_Items(symbol.fields)).items() : Pys();
    for (const Py& pair : fields) {
      const Py value = pair.at(1);
      call(GLUE("store_field"),
           {object, constant(pair.at(0)), value.get() == GLUE("MISSING") ? constant(value) : build(value)});
    }
    return fields.size();
  }

  // A dead local is dropped, unless it is a real object, whose end somebody might notice.
  void add_frame(const Frame& frame) {
    Segment::EndFrame end{frame.code, frame.pc, build(frame.globals), build(frame.builtins)};
    for (const Py& value : frame.values) {
      const size_t index = end.values.size();
      const bool is_dead =
          index < frame.code->local_names.size() && !outside(value) && !frame.code->is_live(index, frame.pc);
      end.values.push_back(!value ? std::nullopt : std::optional(build(is_dead ? Py(Py_None) : value)));
    }
    segment_.frames.push_back(std::move(end));
  }

  Register build(const Py& value) {
    if (const auto found = built_.find(value); found != built_.end()) return found->second.second;
    if (is_atom(value)) return constant(value);
    if (++depth_ > kMaxBuiltDepth) throw CannotLeave{tracer_.steps - 1, "a value nests too deep"};
    Symbol* symbol = symbol_of(value);
    const Register made = symbol ? build_symbol(value, *symbol) : build_builtin(value);
    --depth_;
    return remember(value, made);
  }

  // The first stays: a tuple may be reached again through a list that it holds.
  Register remember(const Py& value, Register made) {
    return built_.try_emplace(value, value, made).first->second.second;
  }

  void fill(Register container, const Py& contents) {
    const Py base = container_base(contents.type());
    if (PyDict_Check(contents.get())) {
      const Py store = base.attr("__setitem__");
      for (const Py& pair : checked(PyMapping_Items(contents)).items())
        call(store, {container, build(pair.at(0)), build(pair.at(1))});
    } else if (PyObject_Size(contents) > 0) {
      call(base.attr(PyList_Check(contents.get()) ? "extend" : "update"),
           {container, tuple(checked(PySequence_Tuple(contents)).items())});
    }
  }

  Register build_builtin(const Py& value) {
    PyTypeObject* type = value.type();
    if (const auto owner = tracer_.owners.find(value); owner != tracer_.owners.end())
      return build(owner->second);
    if (type == &PyTuple_Type)
      return std::ranges::all_of(value.items(), is_atom) ? constant(value) : tuple(value.items());
    if (type == &PyFrozenSet_Type) return call(type, {tuple(checked(PySequence_Tuple(value)).items())});
    if (type == &PySlice_Type)
      return call(type, {build(value.attr("start")), build(value.attr("stop")), build(value.attr("step"))});
    if (type != &PyCell_Type && container_base(type) != type) {
      const auto birth = tracer_.births.find(value);
      throw CannotLeave{birth == tracer_.births.end() ? tracer_.steps - 1 : birth->second.second,
                        outlives(type)};
    }
    const Register made = remember(value, call(type, {}));
    if (type != &PyCell_Type) fill(made, value);
    if (type == &PyCell_Type && PyCell_GET(value.get())) {
      call(GLUE("store_field"), {made, constant(Py_None), build(PyCell_GET(value.get()))});
    }
    return made;
  }

  static std::string outlives(const Py& type) {
    return "a " + (type ? name_of(type) : "handler") + " that it makes is used after the graph";
  }

  Register build_symbol(const Py& token, const Symbol& symbol) {
    switch (symbol.kind) {
      case Kind::Outside: return symbol.source;
      case Kind::Instance: return build_instance(token, symbol);
      case Kind::Tensor: return symbol.view ? build_view(symbol) : output(*symbol.variable, symbol.birth);
      case Kind::Function: return from_parts(GLUE("make_function"), symbol);
      case Kind::Method: return from_parts(GLUE("make_method"), symbol);
      case Kind::Partial: return from_parts(GLUE("make_partial"), symbol);
      case Kind::Super: return from_parts(&PySuper_Type, symbol);
      default: throw CannotLeave{symbol.birth, outlives(symbol.type)};
    }
  }

  Register from_parts(const Py& maker, const Symbol& symbol) {
    Registers parts;
    for (const Py& part : symbol.parts) parts.push_back(build(part));
    return call(maker, std::move(parts));
  }

  Register build_instance(const Py& token, const Symbol& symbol) {
    const bool is_tuple = symbol.contents && PyTuple_Check(symbol.contents.get());
    const Register items = is_tuple ? tuple(symbol.contents.items()) : constant(Py_None);
    if (built_.contains(token)) return built_.at(token).second;
    const Register made = remember(token, call(GLUE("new_instance"), {constant(symbol.type), items}));
    if (symbol.attributes) {
      if (built_.contains(symbol.attributes))
        throw CannotLeave{symbol.birth, "an object's __dict__ is used after the graph"};
      fill(remember(symbol.attributes, program_.add({Do::InstanceDict, made})), symbol.attributes);
    }
    store_fields(symbol, made);
    if (symbol.contents && !is_tuple) fill(made, symbol.contents);
    return made;
  }

  Register build_view(const Symbol& symbol) {
    const ViewCall& view = *symbol.view;
    live_views_.push_back(*symbol.variable);
    births_[*symbol.variable] = symbol.birth;
    if (!views_.contains(&view)) {
      const Register made =
          call(GLUE("make_view"), {constant(view.callee), tuple(view.arguments.positional),
                                   build(view.arguments.keyword_dict()), build(boolean(view.grad_enabled))});
      views_[&view] = made;
    }
    return symbol.position
               ? program_.add({Do::Element, views_[&view], static_cast<int64_t>(*symbol.position)})
               : views_[&view];
  }

  Register output(size_t variable, size_t birth = 0) {
    outputs_.push_back(variable);
    births_[tracer_.recorder->variable(variable).base] = birth;
    return segment_.outputs.emplace_back(program_.add_given("<result>"));
  }

  // PyTorch must see the way from each tensor that it holds to the next, as for a hook or retain_grad().
  void check_gradients() const {
    std::optional<size_t> inner = tracer_.recorder->inner_output(outputs_);
    if (!inner) inner = tracer_.recorder->inner_view(live_views_, outputs_);
    if (!inner) return;
    const size_t birth = births_.at(*inner);
    const bool can_cut_after = birth + 1 < tracer_.steps;
    throw CannotLeave{can_cut_after ? birth + 1 : birth, "one result is computed from another",
                      !can_cut_after};
  }

  Graph::Input input_for(size_t variable, WeightCopies& copies) {
    const Symbol& symbol = *symbol_of(tracer_.variables.at(variable));
    const detail::capture::Variable found = tracer_.recorder->variable(variable);
    Graph::Input input{variable, symbol.source, found.form, Use::Borrowed, found.is_written};
    if (PyFloat_Check(symbol.object.get())) {
      input.use = Use::Number;
    } else if (is_lazy(symbol.type.as_type())) {
      input.use = Use::Lazy;
    } else if (symbol.is_frozen && !found.is_written) {
      input.use = Use::Frozen;
    } else if (!writes_inputs_ && is_worth_comparing(symbol, found)) {
      input.use = Use::Compared;
    }
    if (input.use == Use::Frozen || input.use == Use::Compared)
      input.copy = copies.of(symbol.object, input.use == Use::Frozen);
    return input;
  }

  // Comparing is quicker than packing a matrix again, and lets a vector fold into its neighbours.
  bool is_worth_comparing(const Symbol& symbol, const detail::capture::Variable& variable) {
    if (variable.form.sizes.size() > 1 && !variable.gains_by_packing) return false;
    if (tracer_.context.tree.attr("find")(symbol.object).is_none()) return false;
    if (!symbol.object.attr("is_contiguous")().to_bool()) return false;
    const int64_t bytes = symbol.object.attr("nbytes").to_int();
    if (compared_bytes_ + bytes > kMaxComparedBytes) return false;
    compared_bytes_ += bytes;
    return true;
  }

  void add_graph(WeightCopies& copies) {
    const detail::capture::Needs needs = tracer_.recorder->needs(outputs_);
    if (needs.operators.empty() && outputs_.empty()) return;
    std::vector<Graph::Input> inputs;
    for (const size_t variable : needs.inputs) inputs.push_back(input_for(variable, copies));
    segment_.graph =
        std::make_shared<Graph>(tracer_.recorder, std::move(inputs), outputs_, tracer_.uses_lazy_arrays());
    if (segment_.graph->is_differentiable()) segment_.graph->replay = replay(needs.inputs);
  }

  // The value with a glue.Slot for each variable.
  static Py with_slots(const Py& value) {
    if (const Symbol* symbol = symbol_of(value)) {
      return symbol->variable ? GLUE("Slot")(integer(static_cast<int64_t>(*symbol->variable)))
                              : with_slots(symbol->contents);
    }
    if (!PyTuple_CheckExact(value.get()) && !PyList_CheckExact(value.get())) return value;
    Pys items = value.items();
    for (Py& item : items) item = with_slots(item);
    return tuple_of(items);
  }

  Py replay(const std::vector<size_t>& inputs) const {
    Pys calls;
    for (const auto& [call, result] : tracer_.calls) {
      const Py keywords = new_dict();
      for (const auto& [name, value] : call->arguments.keywords)
        set_dict_item(keywords, name, with_slots(value));
      calls.push_back(tuple_of({call->callee, with_slots(tuple_of(call->arguments.positional)), keywords,
                                boolean(call->grad_enabled), with_slots(result)}));
    }
    const auto numbers = [](const std::vector<size_t>& variables) {
      Pys items;
      for (const size_t variable : variables) items.push_back(integer(static_cast<int64_t>(variable)));
      return tuple_of(items);
    };
    return GLUE("Recording")(numbers(inputs), tuple_of(calls), numbers(outputs_));
  }

  Segment& segment_;
  Program& program_;
  Tracer& tracer_;
  std::unordered_map<PyObject*, std::pair<Py, Register>> built_;
  std::unordered_map<const ViewCall*, Register> views_;
  std::vector<size_t> outputs_;
  std::vector<size_t> live_views_;
  std::unordered_map<size_t, size_t> births_;  // of those, and of the outputs by their base
  bool writes_inputs_ = false;
  int64_t compared_bytes_ = 0;
  int depth_ = 0;
};

}  // namespace

void finish_segment(Segment& segment, Tracer& tracer, WeightCopies& copies) {
  Rebuilder(segment, tracer).run(copies);
}

}  // namespace relight::python::capture
