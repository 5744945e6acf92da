// The parts of Dataflow that need elements, and so sync.
#include "base/convert.h"
#include "lazy/dataflow.h"
#include "lazy/sync.h"
#include "ops/table.h"

namespace rl::lazy {
namespace {

bool has_layout(const Tensor& tensor, const ir::TensorSpec& spec) {
  const Sizes strides = ir::hints(spec.strides);
  return tensor.strides() == strides && tensor.offset() == 0;
}

bool has_geometry(const Tensor& tensor, const ir::TensorSpec& spec) {
  return tensor.dtype() == spec.dtype && tensor.sizes() == ir::hints(spec.sizes) &&
         tensor.strides() == ir::hints(spec.strides);
}

void check_writes(const ops::Operator& op, const Values& arguments) {
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    const bool is_container = arguments[i].is_sequence() || arguments[i].is_dict();
    if (op.parameters[i].written && is_container) fail("it cannot change a container of lazy arrays");
  }
}

}  // namespace

Variable& Dataflow::whole_of(Array& array) {
  return *(array.contents ? array.contents->holder : array.holder);
}

void Dataflow::compute(const Values& values) {
  std::vector<Variable*> targets;
  for (const Value& value : values) {
    any_leaf(value, [&](const Value& leaf) {
      if (is_tensor_like(leaf)) targets.push_back(&whole_of(tracked(leaf)));
      return false;
    });
  }
  sync(graph, targets);
}

Tensor Dataflow::tensor_of(const Value& value) {
  Array& array = tracked(value);
  const ir::TensorSpec& whole = array.contents ? array.contents->whole : array.spec;
  const Tensor& elements = whole_of(array).value;
  RL_ASSERT(elements);
  Tensor base = elements.with_storage(elements.storage().snapshot());
  if (!has_layout(elements, whole)) copy_elements(elements, base = ops::allocate(whole));
  return base.view(ir::hints(array.spec.sizes), ir::hints(array.spec.strides), array.spec.offset.hint());
}

Value Dataflow::evaluate(const ops::Operator& op, const Values& arguments) {
  check_writes(op, arguments);
  compute(arguments);
  Values given;
  for (const Value& argument : arguments) {
    given.push_back(map_leaves(
        argument, [&](const Value& leaf) { return is_tensor_like(leaf) ? tensor_of(leaf) : leaf; }));
  }
  return adopt_results(op, arguments, given, ops::invoke(op, given));
}

// What a function made or wrote becomes the results of an operation that is born finished. That keeps the
// edges by which a gradient finds the function's rule, or finds that there is none.
Value Dataflow::adopt_results(const ops::Operator& op, const Values& arguments, const Values& given,
                              const Value& result) {
  std::vector<size_t> written;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < op.parameters.size(); ++i) {
    if (!op.parameters[i].written || !given[i].is_tensor()) continue;
    written.push_back(i);
    tensors.push_back(given[i].tensor());
  }
  const auto written_as = [&](const Value& tensor) {
    return std::ranges::find(written, tensor.identity(), [&](size_t i) { return given[i].identity(); });
  };
  any_leaf(result, [&](const Value& leaf) {
    if (leaf.is_tensor() && written_as(leaf) == written.end()) tensors.push_back(leaf.tensor());
    return false;
  });
  if (tensors.empty()) return result;

  const Values arrays = add_finished(op, arguments, tensors);
  auto next = arrays.begin();
  for (const size_t i : written) {
    const bool keeps_geometry = has_geometry(given[i].tensor(), tracked(arguments[i]).spec);
    keeps_geometry ? write(arguments[i], *next) : become(arguments[i], *next);
    ++next;
  }
  if (written.empty() && !op.parameters.empty() && op.parameters[0].aliased && is_tensor_like(arguments[0])) {
    constexpr const char* kRawView = "it shares memory through as_strided, view_as_real or view_as_complex";
    contents_of(tracked(arguments[0])).why_unwritable = kRawView;
    for (const Value& array : arrays) contents_of(array_of(array)).why_unwritable = kRawView;
  }
  return map_leaves(result, [&](const Value& leaf) {
    if (!leaf.is_tensor()) return leaf;
    return written_as(leaf) == written.end() ? *next++ : arguments[*written_as(leaf)];
  });
}

void Dataflow::write_back() {
  for (auto& [storage, import] : imports_) {
    if (import.contents->version > 0) copy_elements(import.contents->holder->value, import.tensor);
    if (has_moved(import)) import.tensor.become(tensor_of(import.array));
  }
}

void Dataflow::compute_writes(Values values) {
  for (const auto& [storage, import] : imports_) {
    if (import.contents->version > 0) values.push_back(make_array(import.contents->holder));
    if (has_moved(import)) values.push_back(import.array);
  }
  if (!values.empty()) compute(values);
}

bool Dataflow::has_moved(const Import& import) {
  const Array& array = array_of(import.array);
  return array.contents != import.contents || array.view;
}

}  // namespace rl::lazy
