// Executes bytecode on symbols. It changes nothing outside itself: it adds a guard for each thing that it
// reads, records tensor work, and keeps writes for later. So a trace can be dropped, and made again.
#pragma once

#include <algorithm>
#include <exception>

#include "symbol.h"

namespace relight::python::capture {

using detail::capture::Recorder;
using detail::capture::Term;

// What the glue says of a callable or a descriptor. See relight/_capture/rules.py.
struct Rule {
  enum class Kind : uint8_t {
    None,
    Intrinsic,
    Native,
    Pure,
    Query,
    Remembered,
    Replace,
    Binary,
    Special,
    Tensor
  };

  Kind kind = Kind::None;
  Py detail;
  Py subject;
};

// Ctrl-C, which ends a trace and is no exception of the traced program.
struct Interrupted {
  Raised raised;
};

// What the traces of one segment share.
struct TraceContext {
  Codes& codes;
  Py tree;  // where each module and weight lies
  bool freezes = false;
  bool numbers_vary = false;
  bool claims_compiling = false;
  std::unordered_map<PyObject*, Rule> rules;
};

class Tracer final : public Machine {
 public:
  // `start` holds real objects. They become the first registers of `guards`, frame by frame.
  Tracer(TraceContext& context, const Frames& start, Program& guards);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer() override;

  // tracer.cpp
  // Executes at most `limit` instructions, not counting those of nested calls. Throws Break.
  void run(size_t limit);
  // The line to blame for a break, which is the user's own if any is running.
  detail::capture::SourceLine blamed_line();
  Py make(Symbol symbol);
  void defer(std::exception_ptr failure) { deferred_ = std::move(failure); }
  void rethrow_deferred() const;
  Py run_nested(Frame frame);
  // Null once it has returned, which leaves its result in `result`.
  Py resume(Symbol& generator, const Py& sent);
  Py new_exception(const Py& type);
  [[noreturn]] void throw_exception(PyObject* type);

  // outside.cpp
  Py import(const Py& object, Register source);
  Py constant(const Py& object);
  // Null if the step finds nothing.
  Py read(Do action, Symbol& subject, const Py& constant = {}, int64_t number = 0);
  Py read_call(const Py& function, std::span<const Py> arguments);
  Register source_of(const Py& value);
  PyTypeObject* type_of(const Py& value);
  // The real object behind an outside value, guarded to stay so.
  Py pin(const Py& value);
  // An atom's value, or the contents of a built-in container. Any other value stays as it is.
  Py plain(const Py& value);
  // The same, for their subclasses too.
  Py as_builtin(const Py& value);
  // plain() all the way down, in copies.
  Py settled(const Py& value, int depth = 0);
  bool is_atomic(const Py& value);
  bool identical(const Py& a, const Py& b);
  void mark_written(Symbol& symbol);

  // attributes.cpp
  Py lookup(PyTypeObject* type, const Py& name, size_t start = 0);
  Py bind(const Py& attribute, const Py& instance, PyTypeObject* owner);
  Py get_attribute(const Py& value, const Py& name);
  // Null where getattr() would use its default.
  Py find_attribute(const Py& value, const Py& name);
  Py builtin_attribute(PyTypeObject* implementer, const Py& value, const Py& name);
  // A null `value` deletes.
  void set_attribute(const Py& object, const Py& name, const Py& value);
  void set_builtin_attribute(PyTypeObject* implementer, const Py& object, const Py& name, const Py& value);
  Py attributes_of(const Py& value);

  // calls.cpp
  Py call(const Py& callee, Arguments arguments) override {
    return dispatch(callee, std::move(arguments), false);
  }
  Py call_special(const Py& value, const Py& name, Pys arguments = {});
  Arguments unpacked(const Py& positional, const Py& keywords);
  // Lets C code work on values.
  Py call_native(const Py& function, const Arguments& arguments);
  Py call_pure(const Py& function, Arguments arguments);
  Py make_method(const Py& function, const Py& self);
  const Rule& rule_of(const Py& object);

  // objects.cpp
  Py construct(PyTypeObject* type, Arguments arguments);
  Py new_instance(const Py& type, const Py& items);
  Py call_descriptor(const Py& descriptor, Arguments arguments);
  bool is_subclass(PyTypeObject* type, const Py& classes, const Py& instance);

  // containers.cpp
  Py item(const Py& dict, const Py& key) override;
  void set_item(const Py& dict, const Py& key, const Py& value);
  Py contents_of(Symbol& symbol);
  Py call_container_method(const Py& descriptor, Arguments arguments);
  Py cell_contents(const Py& cell) override;
  void set_cell_contents(const Py& cell, const Py& value) override;
  // Null if nothing has been stored; MISSING if it was deleted.
  Py stored_field(Symbol& symbol, const Py& key);
  void store_field(Symbol& symbol, const Py& key, const Py& value);

  // protocols.cpp
  bool truth(const Py& value) override;
  Py next(const Py& iterator) override;
  Py iterate(const Py& value);
  Py length(const Py& value);
  Py_hash_t hash(const Py& value);
  Py binary(const Rule& rule, const Py& a, const Py& b);

  // intrinsics.cpp
  Py call_intrinsic(const Rule& rule, Arguments arguments);

  // tensor_calls.cpp
  Py call_operator(const Rule& rule, Arguments arguments);
  bool is_tensor(const Py& value);
  size_t variable_of(const Py& tensor);
  bool grad_enabled();
  void check_environment();
  bool uses_lazy_arrays() const;

  TraceContext& context;
  Program& guards;
  std::shared_ptr<Recorder> recorder = std::make_shared<Recorder>();
  size_t steps = 0;
  bool asked_if_compiling = false;
  std::optional<bool> grad_mode;  // once the program has set it

  std::deque<Symbol> symbols;
  std::vector<Symbol*> written;  // the outside ones, in the order of their first write
  std::unordered_map<size_t, Py> variables;
  std::vector<std::pair<std::shared_ptr<ViewCall>, Py>> calls;  // of operators, with their results
  // The token for each container that holds a symbol's contents.
  std::unordered_map<PyObject*, Py> owners;
  // The step that made each iterator and view of a container.
  std::unordered_map<PyObject*, std::pair<Py, size_t>> births;

 private:
  Py enter(const Py& callee, Arguments arguments) override {
    return dispatch(callee, std::move(arguments), true);
  }
  Py enter_unpacked(const Py& callee, const Py& positional, const Py& keywords) override;
  Py builtin(const Py& object) override { return constant(object); }
  Pys spread(const Py& tuple) override;
  Py special_method(const Py& object, const Py& name) override;
  bool is_super(const Py& callee) override;
  Py caught(const Raised& raised) override;
  void control(const Instruction& instruction, Frame& frame) override;
  void counted_step();
  bool drops_finalised_object() const;
  [[noreturn]] void execute_raise(size_t count, Frame& frame);
  void execute_send(const Instruction& instruction, Frame& frame);
  Symbol& traced_exception(const Py& value);
  Py pin_classes(const Py& value);

  Py generic_attribute(const Py& value, const Py& name);
  Py attribute_of_class(const Py& value, const Py& name);
  Py attribute_of_super(const Symbol& super, const Py& name);
  Py field_of(const Py& descriptor, const Py& value);
  Py field_of_made(const Py& descriptor, Symbol& symbol);
  void set_through(const Py& descriptor, const Py& object, const Py& value);

  Py dispatch(const Py& callee, Arguments arguments, bool may_push);
  Py dispatch_by_type(const Py& callee, Arguments arguments, bool may_push);
  bool is_builtin_class(const Py& value);
  Py apply_rule(const Rule& rule, Arguments arguments, bool may_push);
  Py call_function(const Py& function, Arguments arguments, bool may_push);
  void name_arguments(const Frame& frame);
  Py part_of_function(const Py& function, const Py& name);
  Pys bind_parameters(const Py& function, const Code& code, Arguments arguments);
  void fill_defaults(const Py& function, const Code& code, Pys& values);
  Py adopt(Py value);

  Py call_object_method(const Py& descriptor, const std::string& name, Arguments arguments);
  Py dict_contents(Symbol& symbol);
  Py key_of(const Py& value);
  Py call_outside_dict(const std::string& name, const Pys& arguments);
  Py call_outside_list(const std::string& name, const Pys& arguments);

  Term term_of(const Py& value);
  Py value_of(const Term& term, const std::shared_ptr<ViewCall>& view, size_t first_new);
  Py operand(const Py& value, bool may_vary);
  Term record(const detail::capture::Call& call);
  void note_module(const Py& value);
  detail::capture::Place place();

  Pys tokens_;
  std::unordered_map<PyObject*, Py> by_object_;  // outside objects that are not atoms, and exceptions
  std::unordered_map<Register, Py> by_source_;
  std::exception_ptr deferred_;
  std::optional<Frame> suspended_;
  size_t given_count_ = 0;
  size_t all_steps_ = 0;
  bool has_environment_guard_ = false;
  bool has_named_arguments_ = false;
  Py tensor_class_;
  Py module_class_;
};

// For an atom. Throws Break if no operator takes its like.
Term constant_term(const Py& value);

// For a break's reason: "print", "Tensor.item".
std::string name_of(const Py& object);

}  // namespace relight::python::capture
