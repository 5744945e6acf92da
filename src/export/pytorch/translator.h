// Translates one function's graph, node by node, into statements that the rewrites then tidy.
#pragma once

#include <span>

#include "export/pytorch/program.h"
#include "export/pytorch/rewrites.h"

namespace rl::pytorch {

using TypeKind = ir::Type::Kind;

class Translator {
 public:
  Translator(Program& program, const ir::Function& function, const ir::ClassType* owner);

  Routine run();

 private:
  // `node` is null where the var is a block's result.
  struct Use {
    const ir::Node* node;
    size_t position;
  };
  using Nodes = std::span<ir::Node* const>;

  // values.cpp
  void find_uses(const ir::Block& block);
  const std::vector<Use>& uses(const ir::Var* var) const { return uses_[without_casts(var)->id]; }
  bool is_only_read(const ir::Var* var) const;
  bool may_be_tuple(const ir::Var* var) const;
  std::string authored_name(const ir::Var* var) const;
  ExprPtr new_variable(Variable variable);
  ExprPtr declare(const ir::Var* var);
  void define(const ir::Var* var, const ExprPtr& value);
  void emit(Stmt stmt) { out_->push_back(std::move(stmt)); }
  ExprPtr value(const ir::Var* var) const;
  Exprs values(std::span<ir::Var* const> vars) const;
  ExprPtr dtype(const ir::Var* var) const;
  ExprPtr constant_value(const Value& constant, bool may_use_self);
  void constant(const ir::Node& node);
  ExprPtr own_device();
  ExprPtr argument(const ir::Node& node, const ir::Parameter& parameter, const ir::Var* var);
  Exprs arguments(const ir::Node& node, const ir::Schema& schema, size_t first, bool names_are_public = true);
  ExprPtr operand(const ir::Node& node, std::string_view parameter);

  // statements.cpp
  void signature();
  Stmts block(Nodes nodes, FunctionRef<void()> finish);
  void sequence(Nodes nodes);
  size_t without_gradients(Nodes nodes);
  void statement(const ir::Node& node);
  void set_results(const ir::Node& node, const ExprPtr& value);
  void branch(const ir::Node& node);
  void loop(const ir::Node& node);
  Stmt loop_header(const ir::Node& node, const ir::Node*& item_node);
  bool changes_list(const ir::Block& body, const ir::Var* list) const;

  // calls.cpp
  void get_attribute(const ir::Node& node);
  void set_attribute(const ir::Node& node);
  void call_method(const ir::Node& node);
  void call_recurrent(const ir::Node& node, const RecurrentCall& recurrent);
  ExprPtr call_function(const ir::Node& node);
  ExprPtr type_test(const ExprPtr& tested, const ir::Type& type, const ir::Type& known);

  // operators.cpp
  void apply_operator(const ir::Node& node);
  bool apply_statement_operator(const ir::Node& node);
  bool follow_size(const ir::Node& node);
  void require_tensor(const ir::Node& node);
  ExprPtr through_dispatcher(const ir::Node& node);
  ExprPtr opaque_operator(const ir::Node& node);

  // tensor_operators.cpp. Each of these and the next gives null for an operator that is not its own.
  ExprPtr tensor_operator(const ir::Node& node);
  ExprPtr tensor_syntax(const ir::Node& node);
  ExprPtr view_subscript(const ir::Node& node);
  ExprPtr index_subscript(const ir::Node& node);
  ExprPtr tensor_query(const ir::Node& node);
  ExprPtr conversion(const ir::Node& node);
  ExprPtr reordered_function(const ir::Node& node);
  ExprPtr convolution(const ir::Node& node);
  ExprPtr from_data(const ir::Node& node);
  void spread_sizes(Exprs& given, const ir::Var* sizes) const;

  // python_operators.cpp
  ExprPtr python_operator(const ir::Node& node);
  ExprPtr comparison(const ir::Node& node);
  ExprPtr number_operator(const ir::Node& node);
  ExprPtr container_operator(const ir::Node& node);
  ExprPtr string_operator(const ir::Node& node);
  ExprPtr formatted(const ir::Node& node);
  ExprPtr percent_formatted(const ir::Node& node);
  ExprPtr as_text(const ir::Var* var, bool is_for_people);
  bool is_message(const ir::Var* var) const;

  Program& program_;
  const ir::Function& function_;
  const ir::Graph& graph_;
  const ir::ClassType* owner_;
  Routine routine_;
  Stmts* out_ = nullptr;
  // By var. A dtype is held as a torch.dtype, and `sizes_` has the int in a trace's 0-d tensor.
  Exprs values_;
  Exprs sizes_;
  std::vector<std::vector<Use>> uses_;
  std::set<std::string> names_;
  std::set<const ir::Node*> skipped_;
  ExprPtr device_;
  ExprPtr device_source_;
};

// Whether the var is an int to TorchScript and a torch.dtype in Python.
bool is_dtype(const ir::Var* var);
bool is_tensor(const ir::Var* var);
// For a value that its author did not name.
const char* suggested_name(const ir::Var* var);
bool has_default(const ir::Parameter& parameter, const ir::Var* var);
// Null if the operator has no such parameter.
const ir::Var* input_named(const ir::Node& node, std::string_view parameter);
// The Python operator for "add", "lt" and the like. Empty for other names.
std::string infix_symbol(std::string_view name);

}  // namespace rl::pytorch
