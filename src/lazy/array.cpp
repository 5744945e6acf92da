#include "lazy/array.h"

#include "base/dict.h"

namespace rl::lazy {
namespace {

// A program can put a list inside itself.
int deeper(int depth) {
  constexpr int kMaxDepth = 200;
  if (depth == kMaxDepth) fail("a value is nested more than {} levels deep", kMaxDepth);
  return depth + 1;
}

bool any_nested(const Value& value, FunctionRef<bool(const Value&)> test, int depth) {
  if (!value.is_sequence() && !value.is_dict()) return test(value);
  const auto inside = [&](const Value& item) { return any_nested(item, test, deeper(depth)); };
  return value.is_dict() ? std::ranges::any_of(value.dict().entries(), inside, &Dict::Entry::second)
                         : std::ranges::any_of(value.items(), inside);
}

Value map_leaves(const Value& value, FunctionRef<Value(const Value&)> change, int depth) {
  const auto inside = [&](const Value& item) { return map_leaves(item, change, deeper(depth)); };
  if (value.is_sequence()) return map_items(value, inside);
  if (!value.is_dict()) return change(value);
  const auto dict = make_ref<Dict>();
  for (const auto& [key, item] : value.dict().entries()) dict->set(key, inside(item));
  return Value(dict);
}

}  // namespace

Holder Holder::sharing(Graph& graph, Variable& variable) {
  graph.hold(variable);
  return {&graph, variable};
}

Holder::Holder(const Holder& other) : graph_(other.graph_), variable_(other.variable_) {
  if (graph_) graph_->hold(*variable_);
}

Holder& Holder::operator=(Holder other) noexcept {
  std::swap(graph_, other.graph_);
  std::swap(variable_, other.variable_);
  return *this;
}

Holder::~Holder() {
  if (graph_) graph_->let_go(*variable_);
}

Value make_array(Holder holder) {
  const ir::TensorSpec spec(holder->dtype, ir::to_shape(holder->sizes));
  return Value(Ref<Capsule>(make_ref<Array>(spec, std::move(holder))));
}

Array& array_of(const Value& value) {
  auto* array = value.capsule<Array>();
  if (!array) fail("expected a lazy array, found {}", value.kind());
  return *array;
}

bool any_leaf(const Value& value, FunctionRef<bool(const Value&)> test) { return any_nested(value, test, 0); }

Value map_leaves(const Value& value, FunctionRef<Value(const Value&)> change) {
  return map_leaves(value, change, 0);
}

}  // namespace rl::lazy
