// Reading and writing `x[...]`.
#include <algorithm>

#include "frontend/script/lowerer.h"

namespace rl::script {

// Ints, slices and None make a view; tensors then pick from it.
struct Lowerer::TensorIndex {
  Var* view;
  Vars leading;   // the index tensor or null, for each of the view's first dimensions
  Vars trailing;  // the same for its last ones, after `...`
  bool after_ellipsis = false;

  Vars& current() { return after_ellipsis ? trailing : leading; }
  bool has_tensors() const {
    return std::ranges::any_of(leading, std::identity()) || std::ranges::any_of(trailing, std::identity());
  }
};

namespace {

using Kind = Expr::Kind;

bool takes_a_dimension(const Expr& index) { return !index.is_none() && !index.is(Kind::Ellipsis); }
bool is_whole_slice(const Expr& index) { return std::ranges::all_of(index.parts, &Expr::is_none); }

int64_t constant_bound(const Var* bound, int64_t if_none) {
  const Value* known = ir::constant_of(bound);
  if (!known || (!known->is_none() && !known->is_int())) fail("a tuple can only be sliced by constant ints");
  return known->is_none() ? if_none : known->to_int();
}

Vars slice_items(const Vars& items, const Vars& bounds) {
  const auto size = static_cast<int64_t>(items.size());
  const int64_t step = std::clamp(constant_bound(bounds[2], 1), -size - 1, size + 1);
  if (step == 0) fail("a slice's step cannot be zero");
  const auto position = [&](const Var* bound, int64_t if_none) {
    const int64_t given = constant_bound(bound, if_none);
    return std::clamp(given < 0 ? given + size : given, step > 0 ? int64_t{0} : -1,
                      step > 0 ? size : size - 1);
  };
  const int64_t stop = position(bounds[1], step > 0 ? size : -size - 1);
  Vars chosen;
  for (int64_t i = position(bounds[0], step > 0 ? 0 : size); step > 0 ? i < stop : i > stop; i += step) {
    chosen.push_back(items[i]);
  }
  return chosen;
}

}  // namespace

std::vector<size_t> child_slots(const ir::ClassType& module) {
  std::vector<size_t> slots;
  for (size_t slot = 0; slot < module.fields().size(); ++slot) {
    const Type& type = *module.fields()[slot].type;
    if (class_of(type, Flavor::Module) || class_of(type, Flavor::Interface)) slots.push_back(slot);
  }
  return slots;
}

Var* Lowerer::subscript(const Expr& expr, const TypePtr& hint) {
  Var* container = expression(expr.parts[0]);
  const Expr& index = expr.parts[1];
  if (container->type->is(TypeKind::Tensor)) {
    const TensorIndex indexed = index_tensor(container, index);
    return indexed.has_tensors() ? out_.call("aten::index", {indexed.view, index_list(indexed)})
                                 : indexed.view;
  }
  return index.is(Kind::Slice) ? slice(container, index) : item(container, expression(index), hint);
}

Var* Lowerer::item(Var* container, Var* index, const TypePtr& hint) {
  const Type& type = *container->type;
  if (type.is(TypeKind::Unknown)) return container;
  if (type.is(TypeKind::Tensor)) return out_.call("aten::select", {container, out_.constant(0), index});
  if (type.is(TypeKind::List) || type.is(TypeKind::String) || type.is(TypeKind::Dict)) {
    return out_.call("aten::__getitem__", {container, index});
  }
  if (ir::tuple_elements(type)) return out_.tuple_item(container, index);
  if (Var* result = call_special(container, "__getitem__", {index})) return result;
  if (!class_of(type, Flavor::Module)) fail("a value of type {} cannot be indexed", type);
  return child_module(container, index, hint);
}

Var* Lowerer::slice(Var* sequence, const Expr& bounds) {
  Vars values = items(bounds.parts, [](size_t) { return nullptr; });
  if (ir::tuple_elements(*sequence->type))
    return out_.tuple(slice_items(out_.unpack_tuple(sequence), values));
  if (class_of(*sequence->type, Flavor::Module)) return slice_modules(sequence, values);
  Var* step = bounds.parts[2].is_none() ? out_.constant(1) : values[2];
  return out_.call("aten::slice", {sequence, values[0], values[1], step});
}

Var* Lowerer::slice_modules(Var* container, const Vars& bounds) {
  const Iterable all = modules(container, "values");
  Vars children;
  for (size_t i = 0; i < *all.count; ++i) children.push_back(all.item(out_.constant(i)));
  return out_.tuple(slice_items(children, bounds));
}

// A key that is not constant needs an interface as `hint`, and is compared with each child's in turn.
Var* Lowerer::child_module(Var* container, Var* key, const TypePtr& hint) {
  const ir::ClassType& type = *container->type->class_type();
  const std::vector<size_t> slots = child_slots(type);
  const auto count = static_cast<int64_t>(slots.size());
  const auto name_at = [&](int64_t i) { return type.fields()[slots[i]].name; };
  if (const Value* known = ir::constant_of(key)) {
    if (known->is_string()) return attribute(container, known->string());
    if (known->to_int() < -count || known->to_int() >= count)
      fail("the index is out of range for {} modules", count);
    return attribute(container, name_at((known->to_int() + count) % count));
  }
  if (!hint || !hint->is(TypeKind::Class))
    fail("modules are indexed by constants, unless an interface is declared");
  Var* child = out_.uninitialized(hint);
  Var* found = out_.constant(false);
  for (int64_t i = 0; i < count; ++i) {
    const bool by_name = key->type->is(TypeKind::String);
    const Value keys = by_name ? Value::list({name_at(i)}) : Value::list({i, i - count});
    Var* is_chosen = out_.call("aten::__contains__", {out_.constant(keys), key});
    const auto fetch = [&] {
      return out_.cast(out_.convert(attribute(container, name_at(i)), hint, "a module"), hint);
    };
    child = out_.choose(is_chosen, fetch, [&] { return child; });
    found = out_.call("aten::__or__", {found, is_chosen});
  }
  out_.raise_unless(found, text("{} has no module with that index", type.short_name()));
  return child;
}

void Lowerer::set_item(Var* container, Var* index, Var* value) {
  if (call_special(container, "__setitem__", {index, value})) return;
  const TypeKind kind = container->type->kind();
  if (kind != TypeKind::List && kind != TypeKind::Dict && kind != TypeKind::Unknown) {
    fail("the items of {} cannot be assigned to", *container->type);
  }
  out_.call("aten::_set_item", {container, index, value});
}

void Lowerer::assign_subscript(const Expr& target, Var* value) {
  Var* container = expression(target.parts[0]);
  if (container->type->is(TypeKind::Tensor)) return store(index_tensor(container, target.parts[1]), value);
  if (target.parts[1].is(Kind::Slice)) fail("only a tensor's slices can be assigned to");
  set_item(container, expression(target.parts[1]), value);
}

void Lowerer::update_subscript(const Stmt& stmt) {
  const Expr& target = stmt.parts[0];
  Var* container = expression(target.parts[0]);
  if (!container->type->is(TypeKind::Tensor)) {
    Var* index = expression(target.parts[1]);
    Var* current = item(container, index);
    return set_item(container, index, update(stmt.name, current, expression(stmt.parts[1])));
  }
  const TensorIndex indexed = index_tensor(container, target.parts[1]);
  Var* current =
      indexed.has_tensors() ? out_.call("aten::index", {indexed.view, index_list(indexed)}) : indexed.view;
  Var* updated = update(stmt.name, current, expression(stmt.parts[1]));
  const ir::Schema* schema = updated->node ? updated->node->schema : nullptr;
  const bool wrote_through_view = !indexed.has_tensors() && schema && schema->parameters[0].written;
  if (!wrote_through_view) store(indexed, updated);
}

void Lowerer::store(const TensorIndex& target, Var* value) {
  const bool is_tensor = value->type->is(TypeKind::Tensor);
  const bool is_list = value->type->is(TypeKind::List);
  if (!is_tensor && (is_list || target.has_tensors())) {
    const Argument dtype{out_.call("prim::dtype", {target.view}), "dtype"};
    value = is_list
                ? out_.call(Symbol("aten::tensor"), {{value}, dtype})
                : out_.call(Symbol("aten::full"), {{out_.list({}, Type::of(TypeKind::Int))}, {value}, dtype});
  }
  if (target.has_tensors()) {
    out_.call("aten::index_put_", {target.view, index_list(target), value});
  } else {
    out_.call(is_tensor || is_list ? "aten::copy_" : "aten::fill_", {target.view, value});
  }
}

// After `...` dimensions count from the end, where the indices to their left do not move them.
Lowerer::TensorIndex Lowerer::index_tensor(Var* tensor, const Expr& index) {
  const std::span<const Expr> indices = index.is(Kind::Tuple) ? std::span(index.parts) : std::span(&index, 1);
  TensorIndex state{tensor};
  int64_t remaining = std::ranges::count_if(indices, takes_a_dimension);
  for (const Expr& each : indices) {
    if (each.is(Kind::Ellipsis)) {
      if (std::exchange(state.after_ellipsis, true)) fail("an index can have only one '...'");
      continue;
    }
    remaining -= takes_a_dimension(each);
    const int64_t dim = state.after_ellipsis ? -remaining - 1 : static_cast<int64_t>(state.leading.size());
    if (!each.is(Kind::Slice)) {
      apply_index(state, expression(each), dim);
      continue;
    }
    // `:` changes nothing, but the last one checks that the tensor has so many dimensions.
    if (!is_whole_slice(each) || remaining == 0) {
      const Vars bounds = items(each.parts, [](size_t) { return nullptr; });
      Var* step = each.parts[2].is_none() ? out_.constant(1) : bounds[2];
      state.view = out_.call("aten::slice", {state.view, out_.constant(dim), bounds[0], bounds[1], step});
    }
    state.current().push_back(nullptr);
  }
  return state;
}

void Lowerer::apply_index(TensorIndex& state, Var* index, int64_t dim) {
  const TypePtr type = index->type;
  if (type->is(TypeKind::Int)) {
    state.view = out_.call("aten::select", {state.view, out_.constant(dim), index});
  } else if (type->is(TypeKind::None)) {
    state.view = out_.call("aten::unsqueeze", {state.view, out_.constant(dim)});
    state.current().push_back(nullptr);
  } else if (type->is(TypeKind::List)) {
    const Argument dtype{out_.constant(DType::Int64), "dtype"};
    state.current().push_back(out_.call(Symbol("aten::tensor"), {{index}, dtype}));
  } else if (without_none(type)->is(TypeKind::Tensor) || type->is(TypeKind::Unknown)) {
    state.current().push_back(index);
  } else {
    fail("a tensor is indexed by ints, slices, None, '...', lists and tensors, not by {}", *type);
  }
}

Var* Lowerer::index_list(const TensorIndex& state) {
  const auto list_of = [&](Vars indices) {
    for (Var*& index : indices) index = index ? index : out_.none();
    return out_.list(std::move(indices), Type::optional(Type::of(TypeKind::Tensor)));
  };
  Vars leading = state.leading;
  if (std::ranges::none_of(state.trailing, std::identity())) {
    while (!leading.back()) leading.pop_back();
    return list_of(std::move(leading));
  }
  // `...` stands for the dimensions that the indices leave, and a mask takes as many as it has.
  Var* skipped = out_.call("aten::dim", {state.view});
  for (const Vars* side : {&state.leading, &state.trailing}) {
    for (Var* index : *side) {
      Var* taken =
          index ? expand(*find_library_function("indexing.dimensions"), {{index}}) : out_.constant(1);
      skipped = out_.call("aten::sub", {skipped, taken});
    }
  }
  Var* gap = out_.call("aten::mul", {list_of({nullptr}), skipped});
  return out_.call("aten::add", {out_.call("aten::add", {list_of(leading), gap}), list_of(state.trailing)});
}

}  // namespace rl::script
