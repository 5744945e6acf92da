// Taking values apart along a form, and putting them together again.
#include "base/dict.h"
#include "export/build/forms.h"

namespace rl::layers {

using Kind = Form::Kind;

void Junction::fill(const Form& form, Operands& operands) const {
  if (form.same) return;
  if (form.kind == Kind::Leaf) operands.push_back(emitter_.filler(form.sketch));
  for (const Form& part : form.parts) fill(part, operands);
}

Operand Junction::flatten_leaf(const Form& form, const Value& value) const {
  if (form.sketch.is_list && !runtime_items_of(value))
    return Operand::of(emitter_.emit(Node::Kind::List, emitter_.operands(value.items()), {form.sketch})[0]);
  const TensorStandIn* tensor = tensor_in(value);
  const bool is_blank = tensor && tensor->spec.sizes.size() != form.sketch.sizes.size();
  return is_blank ? emitter_.filler(form.sketch) : emitter_.operand(value);
}

void Junction::flatten(const Form& form, const Value& value, Operands& operands) const {
  if (form.same) return;
  if (form.kind == Kind::Leaf) {
    operands.push_back(flatten_leaf(form, value));
  } else if (form.kind == Kind::MaybeNone) {
    const auto* optional = value.capsule<MaybeNone>();
    flatten(form.parts[0], optional ? optional->is_set : Value(!value.is_none()), operands);
    if (value.is_none()) return fill(form.parts[1], operands);
    flatten(form.parts[1], optional ? optional->contents : value, operands);
  } else if (form.kind == Kind::Dict) {
    for (size_t i = 0; i < form.parts.size(); ++i)
      flatten(form.parts[i], value.dict().entries()[i].second, operands);
  } else {
    for (size_t i = 0; i < form.parts.size(); ++i)
      flatten(form.parts[i], (value.is_object() ? value.object().slots : value.items())[i], operands);
  }
}

void Junction::flatten(const Form& form, const Cell& cell, Operands& operands) const {
  if (!cell.is_memory()) return flatten(form, cell.contents(), operands);
  if (!form.same && form.kind == Kind::Leaf) operands.push_back(Operand::of(cell.contents().to_int()));
}

Value Junction::rebuild_container(const Form& form, LeafMaker make, const std::string& name) const {
  Values parts;
  for (const Form& part : form.parts) {
    const size_t index = parts.size();
    const bool has_name = form.kind == Kind::Dict && form.keys[index].is_string();
    parts.push_back(
        rebuild(part, make, name + "." + (has_name ? form.keys[index].string() : std::to_string(index))));
  }
  if (form.kind == Kind::List) return Value::list(std::move(parts));
  if (form.kind == Kind::Tuple) return Value::tuple(std::move(parts));
  if (form.kind == Kind::Object) return Value(make_ref<Object>(form.type, std::move(parts)));
  const auto dict = make_ref<Dict>();
  for (size_t i = 0; i < parts.size(); ++i) dict->set(form.keys[i], parts[i]);
  return Value(dict);
}

Value Junction::rebuild(const Form& form, LeafMaker make, const std::string& name) const {
  if (form.same) return *form.same;
  if (form.kind == Kind::Inexpressible) return as_value(make_ref<Inexpressible>(*form.refusal));
  Value value;
  if (form.kind == Kind::Leaf) {
    value = emitter_.stand_in(make(form.sketch, name), form.packing);
  } else if (form.kind == Kind::MaybeNone) {
    Value is_set = rebuild(form.parts[0], make, name + "@set");
    value = as_value(make_ref<MaybeNone>(std::move(is_set), rebuild(form.parts[1], make, name)));
  } else {
    value = rebuild_container(form, make, name);
  }
  heap_.adopt(value);
  TensorStandIn* tensor = tensor_in(value);
  if (tensor) tensor->may_be_blank = form.may_be_blank;
  for (const Value& source : form.sources) heap_.link(tensor ? tensor->memory : value, source);
  return value;
}

void Junction::rebuild(const Form& form, const Cell& cell, LeafMaker make) const {
  if (cell.is_memory() && !form.same && form.kind == Kind::Leaf)
    return heap_.set(cell, make(form.sketch, ""));
  // The list takes the contents, and must not count as a second one that shares them.
  Form contents = form;
  if (cell.owner.is_list()) {
    for (const Value& source : std::exchange(contents.sources, {})) heap_.link(cell.owner, source);
  }
  heap_.set(cell, rebuild(contents, make));
}

}  // namespace rl::layers
