// `while`, `for` and comprehensions.
#include <algorithm>
#include <limits>
#include <set>

#include "frontend/script/lowerer.h"
#include "frontend/script/nesting.h"
#include "ir/prim.h"

namespace rl::script {

struct Lowerer::Loop {
  ir::Node* node;
  ir::Block* body;
  Scope scope;
  std::vector<std::string_view> carried;
};

namespace {

constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

using Names = std::set<std::string_view>;

void add_targets(const Expr& target, Names& names) {
  if (target.is(Expr::Kind::Name)) names.insert(target.name);
  if (target.is(Expr::Kind::Attribute) || target.is(Expr::Kind::Subscript)) return;
  for (const Expr& part : target.parts) add_targets(part, names);
}

void add_assigned(const Stmt& stmt, Names& names) {
  switch (stmt.kind) {
    case Stmt::Kind::Assign:
      for (size_t i = 0; i + 1 < stmt.parts.size(); ++i) add_targets(stmt.parts[i], names);
      break;
    case Stmt::Kind::Declare:
    case Stmt::Kind::Update:
    case Stmt::Kind::For: add_targets(stmt.parts[0], names); break;
    case Stmt::Kind::With:
      if (stmt.parts.size() > 1) add_targets(stmt.parts[1], names);
      break;
    default: break;
  }
  for (const Stmt& inner : stmt.body) add_assigned(inner, names);
  for (const Stmt& inner : stmt.otherwise) add_assigned(inner, names);
}

bool is_constant(const Var* var, const Value& value) {
  const Value* known = ir::constant_of(var);
  return known && identical(*known, value);
}

}  // namespace

Flow Lowerer::while_statement(const Stmt& stmt) {
  const Condition test = condition(stmt.parts[0]);
  if (test.known == false) return Flow::Continues;
  const auto body = [&](Var*) {
    refine(test.if_true);
    return run(stmt.body);
  };
  const auto again = [&] {
    const auto retest = [&] { return condition(stmt.parts[0]).value; };
    Var* looping = variable(hidden::kLooping);
    if (stmt.parts[0].is(Expr::Kind::Literal) && test.known) return looping;
    if (ir::constant_of(looping)) return is_constant(looping, true) ? retest() : looping;
    return out_.choose(looping, retest, [&] { return out_.constant(false); });
  };
  const bool outer_has_break = std::exchange(loop_has_break_, false);
  const Flow flow = loop(out_.constant(kEndless), test.value, &stmt, body, again);
  const bool has_break = std::exchange(loop_has_break_, outer_has_break);
  const bool only_returns = stmt.parts[0].is(Expr::Kind::Literal) && test.known && !has_break;
  return only_returns && flow == Flow::MayLeave ? Flow::Returns : flow;
}

Flow Lowerer::for_statement(const Stmt& stmt) {
  const bool outer_has_break = loop_has_break_;
  const Flow flow = repeat(iterable(stmt.parts[1]), &stmt, [&](Var* item) {
    ++depth_;
    assign(stmt.parts[0], item);
    --depth_;
    return run(stmt.body);
  });
  loop_has_break_ = outer_has_break;
  return flow;
}

// `stmt` is null where the body assigns nothing.
Flow Lowerer::repeat(const Iterable& iterable, const Stmt* stmt, FunctionRef<Flow(Var* item)> body) {
  if (iterable.count) {
    const bool outer = std::exchange(unrolling_, true);
    const Flow flow = unroll(iterable, 0, body);
    unrolling_ = outer;
    return flow;
  }
  return loop(
      iterable.length, out_.constant(true), stmt, [&](Var* trip) { return body(iterable.item(trip)); },
      [&] { return variable(hidden::kLooping); });
}

Flow Lowerer::unroll(const Iterable& iterable, size_t first, FunctionRef<Flow(Var* item)> body) {
  for (size_t i = first; i < *iterable.count; ++i) {
    place({out_.origin.range.begin, out_.origin.range.end});
    const Flow flow = body(iterable.item(out_.constant(i)));
    if (flow == Flow::MayLeave) return unless_left([&] { return unroll(iterable, i + 1, body); });
    if (flow != Flow::Continues) return flow;
  }
  return Flow::Continues;
}

Flow Lowerer::loop(Var* trips, Var* condition, const Stmt* stmt, FunctionRef<Flow(Var* trip)> body,
                   FunctionRef<Var*()> next_condition) {
  Var* no = out_.constant(false);
  Var* yes = out_.constant(true);
  ir::Node* node = out_.add(ir::prim::Loop, {trips, condition});
  Loop loop{node, out_.add_block(*node), Scope(scope_)};
  Var* trip = out_.graph.add_input(*loop.body, Type::of(TypeKind::Int));
  Names assigned;
  if (stmt) add_assigned(*stmt, assigned);
  for (const std::string_view name : assigned) {
    const Binding* outer = scope_->find(name);
    if (!outer || !outer->value) continue;
    loop.carried.push_back(name);
    node->inputs.push_back(outer->value);
    Var* input = out_.graph.add_input(*loop.body, outer->value->type, std::string(name));
    loop.scope.bind(name, {.value = input, .depth = std::min(outer->depth, depth_)});
  }
  Loop* outer_loop = std::exchange(loop_, &loop);
  const bool outer_unrolling = std::exchange(unrolling_, false);
  in_scope(loop.scope, loop.body, [&] {
    set_hidden(hidden::kLeft, no);
    set_hidden(hidden::kReturned, no);
    set_hidden(hidden::kLooping, yes);
    close_loop_body(loop, body(trip), next_condition);
  });
  unrolling_ = outer_unrolling;
  loop_ = outer_loop;
  return leave_loop(loop);
}

void Lowerer::close_loop_body(Loop& loop, Flow flow, FunctionRef<Var*()> next_condition) {
  const bool is_last_trip = flow == Flow::Raises || flow == Flow::Returns;
  loop.body->outputs.push_back(is_last_trip ? out_.constant(false) : next_condition());
  for (size_t i = 0; i < loop.carried.size(); ++i) {
    Var* input = loop.body->inputs[i + 1];
    Var* value = is_last_trip ? input : variable(loop.carried[i]);
    if (conversion_cost(*value->type, value, *input->type) >= cost::kImplicit) {
      fail("'{}' is {} before the loop but {} inside it", loop.carried[i], *input->type, *value->type);
    }
    loop.body->outputs.push_back(out_.convert(value, input->type, loop.carried[i]));
  }
}

Flow Lowerer::leave_loop(Loop& loop) {
  for (size_t i = 0; i < loop.carried.size(); ++i) {
    Var* output = out_.graph.add_output(*loop.node, loop.body->inputs[i + 1]->type);
    output->name = loop.carried[i];
    scope_->bind(loop.carried[i], {.value = output, .depth = scope_->find(loop.carried[i])->depth});
  }
  if (!loop.scope.assigns(hidden::kResult)) return Flow::Continues;

  const auto carry_out = [&](std::string_view name, Var* initial) {
    loop.node->inputs.push_back(initial);
    out_.graph.add_input(*loop.body, initial->type);
    loop.body->outputs.push_back(loop.scope.find(name)->value);
    set_hidden(name, out_.graph.add_output(*loop.node, initial->type));
  };
  out_.block->nodes.pop_back();  // the loop, which the initial values must precede
  carry_out(hidden::kResult, out_.uninitialized(loop.scope.find(hidden::kResult)->value->type));
  carry_out(hidden::kReturned, out_.constant(false));
  out_.block->nodes.push_back(loop.node);
  set_hidden(hidden::kLeft, variable(hidden::kReturned));
  if (loop_) set_hidden(hidden::kLooping, out_.call("aten::__not__", {variable(hidden::kReturned)}));
  return Flow::MayLeave;
}

Iterable Lowerer::iterable(const Expr& expr) {
  const Nesting nesting;
  if (!expr.is(Expr::Kind::Call)) return iterable_of(expression(expr));
  const std::optional<std::string> name = global_name(expr.parts[0], true);
  if (name == "range") return range(arguments(expr));
  std::vector<Iterable> parts;
  if (name == "zip" && expr.parts.size() > 1) {
    for (const Expr& part : std::span(expr.parts).subspan(1)) parts.push_back(iterable(part));
    return zip(std::move(parts));
  }
  if (name == "enumerate") {
    const Arguments start = arguments(expr, 2);
    if (expr.parts.size() < 2 || start.size() > 1) fail("enumerate takes an iterable and a start");
    const auto count = [this, start](Var* index) {
      return start.empty() ? index : out_.call("aten::add", {index, start[0].value});
    };
    return zip({{.item = count}, iterable(expr.parts[1])});
  }
  if (name || !expr.parts[0].is(Expr::Kind::Attribute)) return iterable_of(expression(expr));
  Var* receiver = expression(expr.parts[0].parts[0]);
  const std::string_view method = expr.parts[0].name;
  const ir::ClassType* module = class_of(*receiver->type, Flavor::Module);
  if (module && !module->find_method(method) && !module->find_field(method)) return modules(receiver, method);
  return iterable_of(call_method(receiver, method, arguments(expr)));
}

Iterable Lowerer::iterable_of(Var* value) {
  if (const ir::ClassType* module = class_of(*value->type, Flavor::Module)) {
    return modules(value, module->short_name() == "ModuleDict" ? "keys" : "values");
  }
  if (ir::tuple_elements(*value->type)) {
    const Vars items = out_.unpack_tuple(value);
    return {.count = items.size(),
            .item = [items](Var* index) { return items[ir::constant_of(index)->to_int()]; }};
  }
  switch (value->type->kind()) {
    case TypeKind::Dict: value = out_.call("aten::keys", {value}); break;
    case TypeKind::List:
    case TypeKind::String:
    case TypeKind::Tensor:
    case TypeKind::Unknown: break;
    default: fail("a value of type {} cannot be iterated over", *value->type);
  }
  return {.length = length(value), .item = [this, value](Var* index) { return item(value, index); }};
}

Iterable Lowerer::modules(Var* container, std::string_view view) {
  const bool keys = view == "keys" || view == "items" || view == "named_children";
  const bool values = view != "keys";
  const ir::ClassType* type = container->type->class_type();
  if (!keys && view != "values" && view != "children")
    fail("{} has no method '{}'", type->short_name(), view);
  const std::vector<size_t> slots = child_slots(*type);
  const auto child = [=, this](Var* index) {
    const std::string& name = type->fields()[slots[ir::constant_of(index)->to_int()]].name;
    if (!values) return out_.constant(name);
    return keys ? out_.tuple({out_.constant(name), attribute(container, name)}) : attribute(container, name);
  };
  return {.count = slots.size(), .item = child};
}

Iterable Lowerer::range(const Arguments& arguments) {
  if (arguments.empty() || arguments.size() > 3)
    fail("range takes 1 to 3 arguments, not {}", arguments.size());
  Vars bounds;
  for (const Argument& given : arguments) {
    bounds.push_back(out_.convert(given.value, Type::of(TypeKind::Int), "an argument of range"));
  }
  if (bounds.size() == 1) return {.length = bounds[0], .item = std::identity()};
  Var* start = bounds[0];
  Var* step = bounds.size() == 3 ? bounds[2] : out_.constant(1);
  return {.length = out_.call("aten::__range_length", {start, bounds[1], step}),
          .item = [=, this](Var* index) { return out_.call("aten::__derive_index", {index, start, step}); }};
}

// A part with neither a length nor a count is endless.
Iterable Lowerer::zip(std::vector<Iterable> parts) {
  Iterable zipped;
  for (const Iterable& part : parts) {
    if (part.count) zipped.count = std::min(zipped.count.value_or(*part.count), *part.count);
    if (!part.length) continue;
    zipped.length = zipped.length ? out_.call("prim::min", {zipped.length, part.length}) : part.length;
  }
  if (zipped.count && zipped.length)
    fail("a tuple or modules cannot be zipped with a list, whose length varies");
  zipped.item = [this, parts = std::move(parts)](Var* index) {
    Vars items;
    for (const Iterable& part : parts) items.push_back(part.item(index));
    return out_.tuple(std::move(items));
  };
  return zipped;
}

// A list gets its type from the first item, which is known only inside the loop that fills it.
Var* Lowerer::collect(const Iterable& iterable) {
  Var* list = out_.list({}, Type::of(TypeKind::Tensor));
  list->name = "_";
  bool is_first = true;
  repeat(iterable, nullptr, [&](Var* item) {
    if (std::exchange(is_first, false)) list->type = bounded(Type::list(item->type));
    out_.call("aten::append", {list, item});
    return Flow::Continues;
  });
  return list;
}

Var* Lowerer::comprehension(const Expr& expr, const TypePtr& hint) {
  const bool is_dict = expr.is(Expr::Kind::DictComprehension);
  const TypePtr wanted = member_of_kind(hint, is_dict ? TypeKind::Dict : TypeKind::List);
  const TypePtr tensor = Type::of(TypeKind::Tensor);
  Var* result =
      is_dict ? out_.dict({}, Type::dict(Type::of(TypeKind::String), tensor)) : out_.list({}, tensor);
  result->name = "_";
  if (wanted) result->type = wanted;
  bool has_type = wanted != nullptr;
  const std::span<const Expr> parts(expr.parts);
  Scope scope(scope_);
  in_scope(scope, out_.block, [&] {
    clauses(parts.subspan(is_dict ? 2 : 1), [&] {
      const Vars item = items(parts.first(is_dict ? 2 : 1),
                              [&](size_t i) { return wanted ? wanted->elements()[i] : nullptr; });
      if (!std::exchange(has_type, true)) {
        result->type =
            bounded(is_dict ? Type::dict(item[0]->type, item[1]->type) : Type::list(item[0]->type));
      }
      is_dict ? set_item(result, item[0], item[1]) : void(out_.call("aten::append", {result, item[0]}));
    });
  });
  return result;
}

void Lowerer::clauses(std::span<const Expr> remaining, FunctionRef<void()> innermost) {
  if (remaining.empty()) return innermost();
  const Nesting nesting;
  const Expr& clause = remaining[0];
  const auto inner = [&] {
    clauses(remaining.subspan(1), innermost);
    return Flow::Continues;
  };
  if (clause.is(Expr::Kind::ForClause)) {
    repeat(iterable(clause.parts[1]), nullptr, [&](Var* item) {
      const int depth = std::exchange(depth_, 0);  // a new variable, even if one outside has its name
      assign(clause.parts[0], item);
      depth_ = depth;
      return inner();
    });
  } else if (const Condition test = condition(clause); !test.known) {
    branch(test, inner, [] { return Flow::Continues; });
  } else if (*test.known) {
    inner();
  }
}

}  // namespace rl::script
