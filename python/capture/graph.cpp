#include "graph.h"

#include <algorithm>
#include <cstring>

#include "lazy.h"
#include "tensors.h"
#include "values.h"

namespace relight::python::capture {
namespace {

using Use = Graph::Input::Use;

// A weight that keeps changing is being trained, and each new copy would need a new plan.
constexpr int kMaxChanges = 2;

bool same_elements(const Tensor& live, const Tensor& copy) {
  return live.dtype() == copy.dtype() && std::ranges::equal(live.shape(), copy.shape()) &&
         std::memcmp(live.raw_data(), copy.raw_data(), live.numel() * element_size(live.dtype())) == 0;
}

using Bytes = std::pair<uintptr_t, uintptr_t>;

Bytes bytes_under(const Tensor& tensor) {
  int64_t last = 0;
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    last += std::max<int64_t>(tensor.shape()[axis] - 1, 0) * tensor.strides()[axis];
  }
  const auto first = reinterpret_cast<uintptr_t>(tensor.raw_data());
  return {first, first + (last + 1) * element_size(tensor.dtype())};
}

// A rule may hand a gradient on as it is. PyTorch cannot see such sharing, and would add to one in place.
std::vector<Value> unshared(std::vector<Value> results, const std::vector<Value>& arguments) {
  std::vector<Bytes> taken;
  for (const Value& argument : arguments) {
    if (argument.kind() == Value::Kind::Tensor) taken.push_back(bytes_under(argument.to_tensor()));
  }
  for (Value& result : results) {
    if (result.kind() != Value::Kind::Tensor) continue;
    const Bytes own = bytes_under(result.to_tensor());
    const auto overlaps = [&](const Bytes& other) {
      return own.first < other.second && other.first < own.second;
    };
    if (std::ranges::any_of(taken, overlaps)) result = result.to_tensor().copy();
    taken.push_back(own);
  }
  return results;
}

// An empty tensor is made to be grown, as by out=, and only PyTorch's own memory can grow.
Py result_of(const Value& value) {
  const Py result = to_python(value, Arrays::Torch).ptr();
  const bool is_empty = value.kind() == Value::Kind::Tensor && value.to_tensor().numel() == 0;
  return is_empty ? result.attr("clone")() : result;
}

// A graph with no lazy input gives ordinary tensors.
Py lazy_result_of(const Value& value) {
  if (lazy::is_array(value)) return to_python(value, Arrays::Numpy).ptr();
  return to_python(without_gil([&] { return lazy::Array(value.to_tensor()); })).ptr();
}

Pys results_of(const std::vector<Value>& items, size_t count, bool is_lazy = false) {
  Pys results;
  try {
    for (size_t i = 0; i < count; ++i)
      results.push_back(is_lazy ? lazy_result_of(items[i]) : result_of(items[i]));
  } catch (nb::python_error& error) {
    error.restore();
    throw Raised::fetch();
  }
  return results;
}

std::vector<Value> call_without_gil(const Module& module, const std::vector<Value>& arguments) {
  return without_gil([&] { return module.forward(arguments); }).items();
}

}  // namespace

std::shared_ptr<WeightCopy> WeightCopies::of(const Py& tensor, bool is_frozen) {
  constexpr size_t kSweepInterval = 1024;
  if (copies_.size() % kSweepInterval == 0)
    std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<WeightCopy>& known = copies_[{tensor.get(), is_frozen ? address_of(tensor) : nullptr}];
  std::shared_ptr<WeightCopy> copy = known.lock();
  if (!copy) known = copy = std::make_shared<WeightCopy>();
  return copy;
}

Graph::Graph(std::shared_ptr<const detail::capture::Recorder> recorder, std::vector<Input> inputs,
             std::vector<size_t> outputs, bool is_lazy)
    : recorder_(std::move(recorder)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      options_{.threads = is_lazy ? 0 : static_cast<int>(GLUE("thread_count")().to_int())},
      module_(recorder_->module(outputs_, options_)),
      is_lazy_(is_lazy) {
  for (const size_t output : outputs_) is_differentiable_ |= recorder_->variable(output).form.requires_grad;
}

bool Graph::is_differentiable() const { return is_differentiable_; }

Value Graph::value_of(const Input& input, const Py& object) {
  if (input.use == Use::Number) return PyFloat_AS_DOUBLE(object.get());
  if (input.use == Use::Lazy) {
    Arrays arrays = Arrays::Numpy;
    return from_python(object.get(), arrays);
  }
  WeightCopy* copy = input.copy.get();
  if (input.use == Use::Frozen) {
    if (copy->tensor && (!copy->version || copy->version == version_of(object))) return *copy->tensor;
    copy->tensor.reset();
    // No guard looks at a frozen weight's form.
    if (!has_form(object, input.form)) throw Error("a frozen weight has another shape or dtype");
    if (!object.attr("is_inference")().to_bool()) copy->version = version_of(object);
  }
  const Tensor live = borrow(object, input.form);
  if (!copy || copy->changes > kMaxChanges) return live;
  if (copy->tensor && same_elements(live, *copy->tensor)) return *copy->tensor;
  if (++copy->changes > kMaxChanges) return copy->tensor.reset(), live;
  return copy->tensor.emplace(detail::capture::frozen_copy(live));
}

Pys Graph::forward(const Pys& arguments) {
  std::vector<Value> values;
  values.reserve(inputs_.size());
  Pys written;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    values.push_back(value_of(inputs_[i], arguments[i]));
    if (inputs_[i].is_written) written.push_back(arguments[i]);
  }
  if (written.empty()) return results_of(call_without_gil(module_, values), outputs_.size(), is_lazy_);
  // A failing graph may have done some of its writes, and Python is about to do them all again.
  const Py targets = tuple_of(written);
  const Py saved = GLUE("save_tensors")(targets);
  try {
    Pys results = results_of(call_without_gil(module_, values), outputs_.size());
    GLUE("note_writes")(targets);
    return results;
  } catch (...) {
    GLUE("restore_tensors")(targets, saved);
    throw;
  }
}

// `arguments` are the inputs, and then a gradient for each of the `wanted` outputs.
Pys Graph::backward(const Py& wanted, const Py& arguments) {
  std::vector<size_t> outputs;
  for (const Py& position : wanted.items()) outputs.push_back(outputs_.at(position.to_int()));
  auto module = gradient_modules_.find(outputs);
  if (module == gradient_modules_.end()) {
    std::vector<size_t> inputs;
    for (const Input& input : inputs_) inputs.push_back(input.variable);
    module = gradient_modules_.emplace(outputs, recorder_->gradient_module(inputs, outputs, options_)).first;
  }
  std::vector<Value> values;
  for (const Py& each : arguments.items()) {
    values.push_back(PyFloat_Check(each.get()) ? Value(PyFloat_AS_DOUBLE(each.get()))
                                               : borrow(each, form_of(each).value()));
  }
  return results_of(unshared(call_without_gil(module->second, values), values), inputs_.size());
}

Pys Graph::run_with_gradients(const Pys& arguments) {
  const auto differentiate = [self = shared_from_this()](nb::handle wanted, nb::handle all) {
    try {
      return nb::steal(tuple_of(self->backward(wanted.ptr(), all.ptr())).release());
    } catch (const Raised& raised) {
      raised.restore();
      throw nb::python_error();
    }
  };
  Pys tracked;
  for (const size_t output : outputs_)
    tracked.push_back(boolean(recorder_->variable(output).form.requires_grad));
  Pys written;
  for (const Input& input : inputs_) written.push_back(boolean(input.is_written));
  const Py kept = GLUE("keep_for_backward")(tuple_of(arguments), tuple_of(written));
  const Py results = tuple_of(forward(arguments));
  const nb::object function = nb::cpp_function(differentiate);
  return GLUE("attach_gradients")(kept, results, tuple_of(tracked), tuple_of(written), function.ptr(), replay)
      .items();
}

Pys Graph::run(const Pys& registers) {
  Pys arguments;
  arguments.reserve(inputs_.size());
  for (const Input& input : inputs_) arguments.push_back(registers[input.source]);
  return is_differentiable_ ? run_with_gradients(arguments) : forward(arguments);
}

Py Graph::description() const {
  Pys inputs;
  Pys outputs;
  Pys operators;
  for (const Input& input : inputs_) {
    const std::string type = input.use == Use::Number ? "float" : to_string(input.form);
    inputs.push_back(
        string(recorder_->input_name(input.variable) + ": " + type + (input.is_written ? ", written" : "")));
  }
  for (const size_t output : outputs_) outputs.push_back(string(to_string(recorder_->variable(output).form)));
  for (const std::string& name : recorder_->needs(outputs_).operators) operators.push_back(string(name));
  return tuple_of({tuple_of(inputs), tuple_of(outputs), tuple_of(operators)});
}

}  // namespace relight::python::capture
