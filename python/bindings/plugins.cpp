// Python functions as operators. A model runs without the GIL, so each callback takes it.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "values.h"

namespace relight::python {
namespace {

// A Python callable that any thread may copy, call or drop.
class Callback {
 public:
  explicit Callback(nb::handle callable) : callable_(callable.inc_ref().ptr(), release) {}

  // Gives body(callable) under the GIL.
  template <class Body>
  auto with(Body body) const {
    if (!nb::is_alive()) throw Error("Python has exited");
    const GilHeld gil;
    try {
      return body(nb::handle(callable_.get()));
    } catch (const nb::python_error& error) {
      const nb::object describe = nb::module_::import_("relight._plugins").attr("describe");
      const std::string cause = printed(describe(error.value()));
      // The interrupt cannot pass through the model, so it is raised again behind it.
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      throw Error(cause);
    }
  }

 private:
  std::shared_ptr<PyObject> callable_;
};

// With `copies`, for tensors whose memory lasts only for the call: Python may keep any array.
nb::object argument_for(const Value& value, Arrays arrays, bool copies) {
  if (value.kind() == Value::Kind::Tensor && arrays != Arrays::Torch) {
    const Tensor tensor = value.to_tensor();
    if (copies) return to_numpy(tensor.copy(), false);
    if (tensor.dtype() == DType::BFloat16 && tensor.is_writable() && tensor.numel() > 0) {
      throw Error("NumPy has no bfloat16, so a kernel cannot write to such a tensor");
    }
    return to_numpy(tensor, tensor.is_writable());
  }
  if (value.kind() != Value::Kind::List && value.kind() != Value::Kind::Tuple)
    return to_python(value, arrays);
  nb::list items;
  for (const Value& item : value.items()) items.append(argument_for(item, arrays, copies));
  return value.kind() == Value::Kind::List ? nb::object(items) : nb::tuple(items);
}

// NumPy's operations give a scalar where a tensor of rank 0 is meant.
nb::object with_arrays_for_scalars(const nb::object& result) {
  if (is_numpy_scalar(result)) return nb::module_::import_("numpy").attr("asarray")(result);
  if (!nb::isinstance<nb::tuple>(result)) return result;
  nb::list items;
  for (const nb::handle item : result) items.append(with_arrays_for_scalars(nb::borrow(item)));
  return nb::tuple(items);
}

Value call(const Callback& callback, Span<Value> arguments, Arrays arrays, bool copies = false) {
  return callback.with([&](nb::handle callable) {
    const nb::object given = argument_for(Value::tuple(arguments), arrays, copies);
    const nb::object result =
        nb::steal(parking_at_exit([&] { return PyObject_CallObject(callable.ptr(), given.ptr()); }));
    if (!result) throw nb::python_error();
    return from_python(with_arrays_for_scalars(result), arrays);
  });
}

std::string described(const Value& value) {
  if (value.kind() != Value::Kind::Tensor) return "no array";
  const Tensor tensor = value.to_tensor();
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return to_string(tensor.dtype()) + "[" + sizes + "]";
}

void store(const Value& returned, const Tensor& result) {
  const auto fits = [&](const Tensor& tensor) {
    return tensor.dtype() == result.dtype() && std::ranges::equal(tensor.shape(), result.shape());
  };
  if (returned.kind() != Value::Kind::Tensor || !fits(returned.to_tensor())) {
    throw Error("the kernel returned " + described(returned) + " where its shape rule gives " +
                described(result));
  }
  const Tensor dense =
      returned.to_tensor().is_contiguous() ? returned.to_tensor() : returned.to_tensor().copy();
  std::memcpy(result.mutable_raw_data(), dense.raw_data(), result.numel() * element_size(result.dtype()));
}

void store_all(const Value& returned, Span<Tensor> results) {
  if (results.size() == 1) return store(returned, results[0]);
  const auto items = returned.kind() == Value::Kind::Tuple ? returned.items() : std::vector<Value>();
  if (items.size() != results.size()) {
    throw Error("the kernel must return a tuple of " + std::to_string(results.size()) + " arrays");
  }
  for (size_t i = 0; i < items.size(); ++i) store(items[i], results[i]);
}

// `rule` returns a list of arrays that are like the results.
void register_kernel(const std::string& schema, nb::handle rule, nb::handle kernel) {
  const auto specs_of = [rule = Callback(rule)](Span<Value> arguments) {
    std::vector<TensorSpec> specs;
    for (const Value& item : call(rule, arguments, Arrays::ReadOnlyNumpy).items()) {
      const Tensor like = item.to_tensor();
      specs.push_back({like.dtype(), {like.shape().begin(), like.shape().end()}});
    }
    return specs;
  };
  register_operator(schema, specs_of,
                    [kernel = Callback(kernel)](Span<Value> arguments, Span<Tensor> results) {
                      store_all(call(kernel, arguments, Arrays::ReadOnlyNumpy, true), results);
                    });
}

OperatorFunction function_of(nb::handle callable, Arrays arrays) {
  return [callback = Callback(callable), arrays](Span<Value> arguments) {
    return call(callback, arguments, arrays);
  };
}

void register_function(const std::string& schema, nb::handle function) {
  register_operator(schema, function_of(function, Arrays::ReadOnlyNumpy));
}

}  // namespace

detail::Resolver resolver_of(nb::handle callable) {
  if (callable.is_none()) return {};
  return [callback = Callback(callable)](const std::string& name) {
    return callback.with([&](nb::handle resolve) {
      std::vector<detail::Overload> overloads;
      for (const nb::handle found : resolve(decoded(name))) {
        overloads.push_back({printed(found[0]), function_of(found[1], Arrays::Torch)});
      }
      return overloads;
    });
  };
}

void bind_plugins(nb::module_& module) {
  module.def("register_kernel", register_kernel);
  module.def("register_function", register_function);
  module.def("load_plugin", [](const nb::bytes& path) {
    const std::string name(path.c_str(), path.size());
    without_gil([&] { load_plugin(name); });
  });
  module.def("fallback_operators", detail::fallback_operators, nb::arg("model"),
             "The operators of a model, or of its clones, that have run in PyTorch so far.");
}

}  // namespace relight::python
