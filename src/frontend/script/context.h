// Declarations: what annotations, signatures and constant expressions mean.
#pragma once

#include "frontend/script/compiler.h"
#include "frontend/script/parser.h"
#include "frontend/script/types.h"

namespace rl::script {

// Where a piece of source lives. The functions in it share one.
struct Context {
  // Runs `step`, and places any error that it throws at `span`.
  void at(Span span, FunctionRef<void()> step) const;
  // By its qualified name, or by its own if it was defined beside this source. Null if there is none.
  const ir::ClassType* find_class(const std::string& name) const;

  ir::Unit* unit;  // null for the built-in library
  SourcePtr source;
  std::string qualifier;
  std::optional<ArchiveContext> archive;
};

// "a.b.c", or nothing if the expression is not a name and attributes.
std::optional<std::string> dotted_name(const Expr& expr);

TypePtr annotated_type(const Context& context, const Expr& annotation);
// `owner` is the type of an unannotated first parameter, or null. The result's type may be null.
ir::Schema signature(const Context& context, const Def& def, const ir::ClassType* owner);
// `type` may be null.
Value constant_value(const Context& context, const Expr& expr, const TypePtr& type);

}  // namespace rl::script
