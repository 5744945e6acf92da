#include "api/copies.h"

#include <algorithm>

#include "autodiff/history.h"
#include "base/convert.h"
#include "base/descent.h"
#include "base/dict.h"
#include "base/error.h"

namespace rl::api {
namespace {

// A program can put a list inside itself.
int deeper(int depth) {
  constexpr int kMaxDepth = 200;
  if (depth == kMaxDepth) fail("a value is nested more than {} levels deep", kMaxDepth);
  return depth + 1;
}

Value map_nested(const Value& value, FunctionRef<Tensor(const Tensor&)> replace, int depth) {
  if (value.is_tensor()) return replace(value.tensor());
  const Descent descent(value);
  if (value.is_sequence()) {
    Values items;
    items.reserve(value.items().size());
    for (const Value& item : value.items()) items.push_back(map_nested(item, replace, deeper(depth)));
    return value.is_list() ? Value::list(std::move(items)) : Value::tuple(std::move(items));
  }
  if (!value.is_dict()) return value;
  const auto dict = make_ref<Dict>();
  for (const auto& [key, item] : value.dict().entries()) {
    dict->set(map_nested(key, replace, deeper(depth)), map_nested(item, replace, deeper(depth)));
  }
  return Value(dict);
}

void visit_nested(const Value& value, FunctionRef<void(const Value&)> visit, int depth) {
  const Descent descent(value);
  if (value.is_sequence()) {
    for (const Value& item : value.items()) visit_nested(item, visit, deeper(depth));
  } else if (value.is_dict()) {
    for (const auto& entry : value.dict().entries()) visit_nested(entry.second, visit, deeper(depth));
  } else {
    visit(value);
  }
}

// Looks for a storage among a model's attributes. It may run on every call, so it gives up on a large model
// and answers yes.
class StorageSearch {
 public:
  explicit StorageSearch(const Storage& storage) : storage_(storage) {}

  bool gave_up() const { return budget_ < 0; }

  bool may_be_in(const Value& value) {
    if (--budget_ < 0) return true;
    switch (value.kind()) {
      case Value::Kind::Tensor: return value.tensor() && &value.tensor().storage() == &storage_;
      case Value::Kind::List:
      case Value::Kind::Tuple: return may_be_in(value.items());
      case Value::Kind::Object: return may_be_in(value.object().slots);
      case Value::Kind::Dict:
        return std::ranges::any_of(value.dict().entries(), [&](const Dict::Entry& entry) {
          return may_be_in(entry.first) || may_be_in(entry.second);
        });
      default: return false;
    }
  }

 private:
  bool may_be_in(const Values& values) {
    return std::ranges::any_of(values, [&](const Value& value) { return may_be_in(value); });
  }

  const Storage& storage_;
  int budget_ = 4096;
};

bool needs_copy(const Tensor& tensor, const Value& root) {
  const Storage& storage = tensor.storage();
  if (storage.is_weight() || !storage.is_writable()) return true;
  if (tensor.is_sole_owner()) return false;
  StorageSearch search(storage);
  if (!search.may_be_in(root)) return false;
  // A needless copy is harmless, unless the result is a view of the caller's own argument.
  return !(search.gave_up() && storage.is_foreign());
}

}  // namespace

Value map_tensors(const Value& value, FunctionRef<Tensor(const Tensor&)> replace) {
  return map_nested(value, replace, 0);
}

void for_each_leaf(const Value& value, FunctionRef<void(const Value&)> visit) {
  visit_nested(value, visit, 0);
}

bool holds_object(const Value& value) {
  bool found = false;
  for_each_leaf(value, [&](const Value& leaf) { found |= leaf.is_object(); });
  return found;
}

Tensor snapshot(const Tensor& tensor) { return tensor.with_storage(tensor.storage().snapshot()); }

Tensor weight_copy(const Tensor& tensor) {
  Tensor copy = converted(tensor, tensor.dtype());
  copy.storage().mark_as_weight();
  const ops::GradientMark* mark = ops::mark_in(tensor.gradient_record());
  if (mark && mark->requires_grad) ops::reset_mark(copy.gradient_record(), true);
  return copy;
}

Value detached(const Value& result, const Value& root) {
  return map_tensors(result, [&](const Tensor& tensor) {
    if (needs_copy(tensor, root)) return converted(tensor, tensor.dtype());
    // The graph behind a result ends with the call.
    const bool has_history = autodiff::history_in(ops::mark_in(tensor.gradient_record())) != nullptr;
    return has_history ? tensor.view(tensor.sizes(), tensor.strides(), tensor.offset()) : tensor;
  });
}

}  // namespace rl::api
