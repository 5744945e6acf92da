// Describing values, and finding what two descriptions have in common.
#include "export/build/forms.h"

#include "base/dict.h"

namespace rl::layers {
namespace {

using Kind = Form::Kind;

constexpr int kMaxFormDepth = 32;

bool is_none(const Form& form) { return form.same && form.same->is_none(); }
bool is_tensor(const Form& form) { return form.sketch.kind == Type::Kind::Tensor && !form.sketch.is_list; }
bool is_any_list(const Form& form) {
  return form.kind == Kind::List || (form.kind == Kind::Leaf && form.sketch.is_list);
}

bool same_size(const std::optional<Dim>& a, const std::optional<Dim>& b) {
  return a && b ? a->same_as(*b) : !a && !b;
}

bool is_blank(const Form& form) {
  return is_tensor(form) && form.sketch.sizes.size() == 1 && same_size(form.sketch.sizes[0], Dim(0));
}

// Sources aside.
bool are_alike(const Form& a, const Form& b) {
  if (a.same || b.same) return a.same && b.same && is_same_value(*a.same, *b.same);
  return a.kind == b.kind && a.packing == b.packing && a.may_be_blank == b.may_be_blank &&
         a.sketch.from_data == b.sketch.from_data &&
         std::ranges::equal(a.sketch.sizes, b.sketch.sizes, same_size) &&
         std::ranges::equal(a.parts, b.parts, are_alike);
}

void add_sources(Form& form, const Values& sources) {
  for (const Value& source : sources) {
    const auto is_it = [&](const Value& other) { return other.identity() == source.identity(); };
    if (std::ranges::none_of(form.sources, is_it)) form.sources.push_back(source);
  }
}

// Makes a form pass through the graph.
void vary(Form& form, bool from_data) {
  form.same.reset();
  form.sketch.from_data |= from_data;
}

}  // namespace

Junction::Junction(Prover& prover, Heap& heap, Emitter& emitter)
    : prover_(prover),
      heap_(heap),
      emitter_(emitter),
      start_(heap.mark()),
      first_symbol_(prover.symbol_count()),
      first_value_(emitter.value_count()) {}

bool Junction::is_old(const Value& value) const {
  if (const auto* number = value.capsule<ir::SymbolicInt>())
    return prover_.is_older_than(number->dim, first_symbol_);
  if (const auto* number = value.capsule<NumberStandIn>()) return number->value < first_value_;
  const bool has_age = value.is_sequence() || value.is_dict() || value.is_object() || tensor_in(value) ||
                       value.capsule<MaybeNone>();
  return !has_age || heap_.is_older(value, start_);
}

Form Junction::inexpressible(std::string_view what) const {
  Form form{.kind = Kind::Inexpressible, .refusal = blame};
  form.refusal->cause = text("{} {}", what, blame.cause);
  return form;
}

// Leaves open the sizes whose symbols exist on this path alone.
Sketch Junction::aged(Sketch sketch) const {
  for (std::optional<Dim>& size : sketch.sizes) {
    if (!size) continue;
    sketch.from_data |= prover_.is_from_data(*size);
    if (!prover_.is_older_than(*size, first_symbol_)) size = prover_.simplified(*size);
    if (!prover_.is_older_than(*size, first_symbol_)) size.reset();
  }
  return sketch;
}

Form Junction::describe_tensor(const TensorStandIn& tensor) const {
  const bool may_be_blank = tensor.may_be_blank && prover_.decide({false, tensor.spec.sizes[0], 0}) != false;
  return {.kind = Kind::Leaf,
          .sketch = aged(sketch_of(tensor)),
          .packing = tensor.packing,
          .may_be_blank = may_be_blank,
          .sources = {tensor.memory}};
}

Form Junction::describe_container(const Value& value, int depth) const {
  Form form{.kind = value.is_list() ? Kind::List : Kind::Tuple};
  if (!value.is_tuple()) form.sources = {value};
  if (const RuntimeItems* items = runtime_items_of(value)) {
    form.kind = Kind::Leaf;
    form.sketch = aged(emitter_.sketch(items->list));
  } else if (value.is_dict()) {
    form.kind = Kind::Dict;
    for (const auto& [key, item] : value.dict().entries()) {
      form.keys.push_back(key);
      form.parts.push_back(describe(item, depth + 1));
    }
  } else {
    if (value.is_object()) {
      form.kind = Kind::Object;
      form.type = value.object().type;
    }
    for (const Value& item : value.is_object() ? value.object().slots : value.items())
      form.parts.push_back(describe(item, depth + 1));
  }
  return form;
}

Form Junction::describe(const Value& value, int depth) const {
  if (depth > kMaxFormDepth) return inexpressible("a deeply nested value");
  Form form;
  if (const Inexpressible* unknown = inexpressible_in(value)) {
    form = {.kind = Kind::Inexpressible, .refusal = unknown->refusal};
  } else if (const TensorStandIn* tensor = tensor_in(value)) {
    form = describe_tensor(*tensor);
    // Flattening would read it.
    if (const Inexpressible* spoilt = inexpressible_in(Cell{tensor->memory}.contents()))
      form = {.kind = Kind::Inexpressible, .refusal = spoilt->refusal};
  } else if (const std::optional<DType> dtype = number_dtype(value)) {
    form = {.kind = Kind::Leaf, .sketch = Sketch::number(*dtype, emitter_.is_from_data(value))};
  } else if (const auto* optional = value.capsule<MaybeNone>()) {
    form = {.kind = Kind::MaybeNone,
            .parts = {describe(optional->is_set), describe(optional->contents, depth + 1)}};
  } else if (value.is_sequence() || value.is_dict() || (value.is_object() && !is_old(value))) {
    form = describe_container(value, depth);
  }
  if (is_old(value)) form.same = value;
  return form;
}

Form Junction::describe(const Value& value) const { return describe(value, 0); }

Form Junction::describe(const Cell& cell) const {
  const Value contents = cell.contents();
  if (cell.owner.is_object()) return describe(contents);
  if (!cell.is_memory() || !contents.is_int()) {
    Form form = describe(contents);
    form.sources.clear();
    return form;
  }
  Form form{.kind = Kind::Leaf, .sketch = aged(emitter_.sketch(contents.to_int()))};
  if (std::cmp_less(contents.to_int(), first_value_)) form.same = contents;
  return form;
}

bool Junction::absorb(Form& form, const Form& other) const {
  Form wider = joined(form, other);
  const bool has_changed = !are_alike(form, wider);
  form = std::move(wider);
  return has_changed;
}

Form Junction::joined(Form a, Form b) const {
  if (a.same && b.same && is_same_value(*a.same, *b.same)) return a;
  if (a.kind == Kind::Inexpressible || b.kind == Kind::Inexpressible)
    return {.kind = Kind::Inexpressible, .refusal = a.refusal ? a.refusal : b.refusal};
  if (is_none(a) || is_none(b) || a.kind == Kind::MaybeNone || b.kind == Kind::MaybeNone)
    return joined_with_none(std::move(a), std::move(b));
  if (is_any_list(a) && is_any_list(b) &&
      (a.kind == Kind::Leaf || b.kind == Kind::Leaf || a.parts.size() != b.parts.size()))
    return joined_lists(std::move(a), std::move(b));
  if (a.kind == Kind::Leaf && b.kind == Kind::Leaf) return joined_leaves(std::move(a), std::move(b));
  if (a.kind == Kind::Other || b.kind == Kind::Other) return inexpressible("a string, a device or an object");
  if (a.kind != b.kind || a.type != b.type || a.parts.size() != b.parts.size())
    return inexpressible("the structure of a value");
  if (!std::ranges::equal(a.keys, b.keys, identical)) return inexpressible("the set of a dict's keys");
  a.same.reset();
  add_sources(a, b.sources);
  for (size_t i = 0; i < a.parts.size(); ++i)
    a.parts[i] = joined(std::move(a.parts[i]), std::move(b.parts[i]));
  return a;
}

Form Junction::joined_with_none(Form a, Form b) const {
  Form is_set{.kind = Kind::Leaf, .sketch = Sketch::number(DType::Bool, from_data)};
  std::optional<Form> contents;
  for (Form* side : {&a, &b}) {
    if (is_none(*side)) continue;
    if (side->kind == Kind::MaybeNone) is_set.sketch.from_data |= side->parts[0].sketch.from_data;
    Form own = std::move(side->kind == Kind::MaybeNone ? side->parts[1] : *side);
    contents = contents ? joined(std::move(*contents), std::move(own)) : std::move(own);
  }
  return {.kind = Kind::MaybeNone, .parts = {std::move(is_set), std::move(contents.value())}};
}

// Nothing for an empty list, which goes with any other.
std::optional<Form> Junction::as_runtime_list(const Form& form) const {
  if (form.kind == Kind::Leaf) return form;
  std::optional<Form> all;
  for (const Form& item : form.parts) {
    if (item.kind == Kind::Inexpressible) return Form{.kind = Kind::Inexpressible, .refusal = item.refusal};
    if (item.kind != Kind::Leaf || item.sketch.is_list || item.may_be_blank)
      return inexpressible("the length of a list of other things than tensors or numbers");
    Form list{.kind = Kind::Leaf, .sketch = item.sketch, .sources = item.sources};
    list.sketch.is_list = true;
    all = all ? joined(std::move(*all), std::move(list)) : std::move(list);
  }
  return all;
}

Form Junction::joined_lists(Form a, Form b) const {
  std::optional<Form> first = as_runtime_list(a);
  std::optional<Form> second = as_runtime_list(b);
  for (const std::optional<Form>& side : {first, second}) {
    if (side && side->kind == Kind::Inexpressible) return *side;
  }
  Form both = first && second ? joined_leaves(std::move(*first), std::move(*second))
              : first         ? *first
                              : *second;
  vary(both, from_data);
  add_sources(both, a.sources);
  add_sources(both, b.sources);
  return both;
}

Form Junction::joined_leaves(Form a, Form b) const {
  if (a.sketch.kind != b.sketch.kind || a.sketch.is_list != b.sketch.is_list)
    return inexpressible("the type of a value");
  if (a.sketch.dtype != b.sketch.dtype) return inexpressible("a dtype");
  if (is_blank(a) && b.sketch.sizes.size() > 1) std::swap(a, b);
  if (is_blank(b) && a.sketch.sizes.size() > 1) {
    b.sketch.sizes = a.sketch.sizes;
    for (std::optional<Dim>& size : b.sketch.sizes) {
      if (size && !size->is_constant()) size.reset();
    }
    b.sketch.sizes[0].reset();
    b.may_be_blank = true;
  }
  if (a.sketch.sizes.size() != b.sketch.sizes.size()) return inexpressible("a tensor's number of dimensions");
  for (size_t axis = 0; axis < a.sketch.sizes.size(); ++axis) {
    if (!same_size(a.sketch.sizes[axis], b.sketch.sizes[axis])) a.sketch.sizes[axis].reset();
  }
  if (a.packing != b.packing) a.packing = Packing::Unknown;
  a.may_be_blank |= b.may_be_blank;
  vary(a, from_data || b.sketch.from_data);
  add_sources(a, b.sources);
  return a;
}

Sketch Junction::list_sketch(const Value& list) const {
  const std::optional<Form> form = as_runtime_list(describe(list));
  if (!form) fail("the list is empty");
  if (form->refusal) throw *form->refusal;
  return form->sketch;
}

}  // namespace rl::layers
