// Type-checks one function body and lowers it to SSA form, in a single pass.
#pragma once

#include <functional>
#include <span>

#include "frontend/script/context.h"
#include "frontend/script/emitter.h"
#include "frontend/script/scope.h"

namespace rl::script {

// How control leaves a statement.
enum class Flow : uint8_t {
  Continues,
  MayLeave,  // hidden::kLeft says whether it did
  Jumps,     // always, by break, continue or return
  Returns,
  Raises,
};

// Variables that carry `return`, `break` and `continue` through branches and loops.
namespace hidden {
constexpr std::string_view kResult = "$result";
constexpr std::string_view kReturned = "$returned";
constexpr std::string_view kLeft = "$left";        // the rest of the loop's or function's body is skipped
constexpr std::string_view kLooping = "$looping";  // the loop may make another trip
}  // namespace hidden

// Variables that are known to have narrower types.
using Refinements = std::vector<std::pair<std::string_view, TypePtr>>;

struct Condition {
  Var* value;
  std::optional<bool> known;  // then only one branch is compiled
  Refinements if_true;
  Refinements if_false;
};

// What a `for` runs over. With a `count`, its items differ in type and the loop is unrolled.
struct Iterable {
  Var* length = nullptr;
  std::optional<size_t> count;
  std::function<Var*(Var* index)> item;
};

// A function of the built-in library, which is expanded where it is called.
struct LibraryFunction {
  const Context* context;
  const Def* def;
  ir::Schema schema;
};
// Null if there is none.
const LibraryFunction* find_library_function(std::string_view name);

class Lowerer {
 public:
  Lowerer(const Context& context, Emitter& out, const Scope* enclosing = nullptr)
      : context_(context), out_(out), outermost_(enclosing), scope_(&outermost_) {}

  // Emits a body with its parameters bound to `inputs`, and gives its result.
  Var* function(const ir::Schema& schema, const Vars& inputs, const Stmts& body);
  // `hint` is the type that is wanted, which decides that of a literal such as [].
  Var* expression(const Expr& expr, const TypePtr& hint = nullptr);

  // While its __init__ is compiled, an assignment declares a field of this class.
  ir::ClassType* initialised_class = nullptr;

 private:
  // Statements still to emit, the next one last.
  using Pending = std::vector<const Stmt*>;
  using Body = FunctionRef<Flow()>;
  struct Branch;
  struct Loop;
  struct TensorIndex;

  // statements.cpp
  Span place(Span span);
  Flow run(const Stmts& statements, Pending rest = {});
  Flow statement(const Stmt& stmt, Pending& rest);
  void assign_statement(const Stmt& stmt);
  void declare_statement(const Stmt& stmt);
  void update_statement(const Stmt& stmt);
  void delete_target(const Expr& target);
  Flow with_statement(const Stmt& stmt);
  Flow raise_statement(const Stmt& stmt);
  Flow assert_statement(const Stmt& stmt);
  Flow raise(Var* message, std::string_view class_name);
  TypePtr hint_for(const Expr& target);
  void assign(const Expr& target, Var* value);
  void assign_items(const std::vector<Expr>& targets, Var* value);
  void assign_name(std::string_view name, Var* value);

  // branches.cpp
  Flow if_statement(const Stmt& stmt, Pending& rest);
  Flow check(const Condition& condition, bool passes_if, Body raise);
  Flow branch(const Condition& condition, Body if_true, Body if_false);
  Flow unless_left(Body rest);
  void merge(std::string_view name, ir::Node& node, Branch& a, Branch& b);
  Flow return_statement(const Stmt& stmt);
  Flow jump_statement(const Stmt& stmt);
  void in_scope(Scope& scope, ir::Block* block, FunctionRef<void()> emit);
  void set_hidden(std::string_view name, Var* value) { scope_->bind(name, {.value = value}); }

  // loops.cpp
  Flow while_statement(const Stmt& stmt);
  Flow for_statement(const Stmt& stmt);
  Flow unroll(const Iterable& iterable, size_t first, FunctionRef<Flow(Var* item)> body);
  Flow repeat(const Iterable& iterable, const Stmt* stmt, FunctionRef<Flow(Var* item)> body);
  Flow loop(Var* trips, Var* condition, const Stmt* stmt, FunctionRef<Flow(Var* trip)> body,
            FunctionRef<Var*()> next_condition);
  void close_loop_body(Loop& loop, Flow flow, FunctionRef<Var*()> next_condition);
  Flow leave_loop(Loop& loop);
  Iterable iterable(const Expr& expr);
  Iterable iterable_of(Var* value);
  Iterable range(const Arguments& arguments);
  Iterable zip(std::vector<Iterable> parts);
  Iterable modules(Var* container, std::string_view view);
  Var* collect(const Iterable& iterable);
  Var* comprehension(const Expr& expr, const TypePtr& hint);
  void clauses(std::span<const Expr> remaining, FunctionRef<void()> innermost);

  // conditions.cpp
  Condition condition(const Expr& expr);
  Condition known_condition(bool value) { return {out_.constant(value), value}; }
  Condition negate(Condition condition);
  Condition logical(const Expr& expr);
  Condition is_none(const Expr& operand, bool expected);
  static bool is_type_test(const std::optional<std::string>& name);
  Condition is_instance(const Expr& call);
  Var* refined(const Refinements& refinements, FunctionRef<Var*()> emit);
  void refine(const Refinements& refinements);
  Var* conditional(const Expr& expr, const TypePtr& hint);
  Var* comparison_chain(Var* left, std::span<const Expr> links);

  // expressions.cpp
  Var* dispatch(const Expr& expr, const TypePtr& hint);
  Vars items(std::span<const Expr> exprs, FunctionRef<TypePtr(size_t)> hint);
  Vars spread(const Expr& starred);
  Var* tuple_literal(const Expr& expr, const TypePtr& hint);
  Var* list_literal(const Expr& expr, const TypePtr& hint);
  Var* dict_literal(const Expr& expr, const TypePtr& hint);
  Var* unary(std::string_view op, Var* operand);
  Var* binary_expression(const Expr& expr, const TypePtr& hint);
  Var* binary(std::string_view op, Var* left, Var* right);
  Var* contains(Var* container, Var* item);
  Var* update(std::string_view op, Var* left, Var* right);

  // names.cpp
  Var* variable(std::string_view name);
  std::optional<std::string> global_name(const Expr& expr, bool called = false) const;
  Var* global_value(const std::string& name);
  Var* attribute_expression(const Expr& expr);
  Var* attribute(Var* object, std::string_view name);
  Var* class_attribute(Var* object, std::string_view name);
  Var* builtin_attribute(Var* object, std::string_view name);
  void set_attribute(Var* object, std::string_view name, Var* value);

  // calls.cpp
  Arguments arguments(const Expr& call, size_t first = 1);
  Var* call(const Expr& expr, const TypePtr& hint);
  Var* call_value(const Expr& callee, const Expr& call, size_t first, const TypePtr& hint);
  Var* call_global(const std::string& name, const Arguments& given);
  Var* call_user_code(const std::string& name, const Arguments& given);
  Var* call_method(Var* receiver, std::string_view name, const Arguments& given,
                   const TypePtr& hint = nullptr);
  Var* call_builtin_method(std::string_view name, const Arguments& given, const TypePtr& hint);
  // Null unless the receiver's class has the method.
  Var* call_special(Var* receiver, std::string_view name, const Vars& others);
  Var* call_object(Var* object, const Arguments& given);
  Var* call_function(Symbol kind, std::string_view name, const ir::Function& function,
                     const Arguments& given);
  Var* call_operator(std::string_view kind, Arguments given);
  Var* construct(const ir::ClassType& type, const Arguments& given);
  Var* create(const ir::ClassType& type);
  Var* expand(const LibraryFunction& function, const Arguments& given);

  // builtins.cpp
  bool is_iterator(const Expr& expr) const;
  // These five give null for a name that is not theirs.
  Var* special_form(std::string_view name, const Expr& call, const TypePtr& hint);
  Var* typed_form(std::string_view name, const Expr& call);
  Var* attribute_form(std::string_view name, const Expr& call);
  Var* call_builtin(std::string_view name, const Arguments& given);
  Var* call_unary_builtin(std::string_view name, Var* value);
  Var* length(Var* value);
  Var* make_dict(const Expr& call, const TypePtr& hint);
  Var* fork(const Expr& call);
  Var* to_list(Var* tensor, const TypePtr& hint);

  // subscripts.cpp
  Var* subscript(const Expr& expr, const TypePtr& hint);
  Var* item(Var* container, Var* index, const TypePtr& hint = nullptr);
  Var* slice(Var* sequence, const Expr& bounds);
  Var* slice_modules(Var* container, const Vars& bounds);
  Var* child_module(Var* container, Var* key, const TypePtr& hint);
  void set_item(Var* container, Var* index, Var* value);
  void assign_subscript(const Expr& target, Var* value);
  void update_subscript(const Stmt& stmt);
  TensorIndex index_tensor(Var* tensor, const Expr& index);
  void apply_index(TensorIndex& state, Var* index, int64_t dim);
  void store(const TensorIndex& target, Var* value);
  Var* index_list(const TensorIndex& state);

  const Context& context_;
  Emitter& out_;
  Scope outermost_;
  Scope* scope_;
  TypePtr declared_result_;
  TypePtr inferred_result_;
  Loop* loop_ = nullptr;  // the innermost one that `break` can leave
  bool loop_has_break_ = false;
  bool unrolling_ = false;
  int depth_ = 0;  // of the statement being emitted
  size_t steps_ = 0;
};

void expect_arguments(const Expr& call, size_t count);
// The slots of the fields that hold a module's children, in order.
std::vector<size_t> child_slots(const ir::ClassType& module);

}  // namespace rl::script
