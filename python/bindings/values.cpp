#include "values.h"

#include <map>

#include "lazy.h"
#include "relight/gradients.h"

namespace relight::python {
namespace {

nb::object checked(PyObject* fresh) {
  if (!fresh) throw nb::python_error();
  return nb::steal(fresh);
}

std::string bytes_of(nb::handle object) {
  const auto bytes = nb::borrow<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

class Reader {
 public:
  explicit Reader(Arrays& arrays) : arrays_(arrays) {}

  Value read(nb::handle object) {
    if (const auto seen = tensors_.find(object.ptr()); seen != tensors_.end()) return seen->second.second;
    if (std::optional<Tensor> tensor = from_numpy(object)) return remembered(object, *tensor);
    if (std::optional<Value> value = scalar(object)) return std::move(*value);
    if (PyList_Check(object.ptr())) return Value::list(items(object));
    if (PyTuple_Check(object.ptr())) return Value::tuple(items(object));
    if (PyDict_Check(object.ptr())) return Value::dict(entries(object));
    if (std::optional<Tensor> tensor = from_torch(object)) {
      if (arrays_ != Arrays::Lazy) arrays_ = Arrays::Torch;
      return remembered(object, *tensor);
    }
    return uncommon(object);
  }

 private:
  // An array that is met twice is one tensor, since a model can ask `a is b`.
  Tensor remembered(nb::handle object, const Tensor& tensor) {
    if (depth_ > 0) tensors_.try_emplace(object.ptr(), nb::borrow(object), tensor);
    return tensor;
  }

  static std::optional<Value> scalar(nb::handle object) {
    PyObject* pointer = object.ptr();
    if (object.is_none()) return Value();
    if (PyBool_Check(pointer)) return pointer == Py_True;
    if (PyLong_Check(pointer)) {
      int overflow = 0;
      const int64_t value = PyLong_AsLongLongAndOverflow(pointer, &overflow);
      if (overflow) throw Error("an integer is too large: a model's int has 64 bits");
      return value;
    }
    if (PyFloat_CheckExact(pointer)) return PyFloat_AsDouble(pointer);
    if (PyUnicode_Check(pointer)) {
      return bytes_of(checked(PyUnicode_AsEncodedString(pointer, "utf-8", "surrogateescape")));
    }
    if (PyBytes_Check(pointer)) return bytes_of(object);
    return std::nullopt;
  }

  Value uncommon(nb::handle object) {
    PyObject* pointer = object.ptr();
    if (const lazy::Array* array = as_lazy_array(object)) {
      arrays_ = Arrays::Lazy;
      return *array;
    }
    if (nb::isinstance<Object>(object)) return nb::cast<const Object&>(object);
    if (nb::isinstance<Opaque>(object)) return nb::cast<const Opaque&>(object).value;
    if (PyFloat_Check(pointer)) return PyFloat_AsDouble(pointer);
    if (PyComplex_Check(pointer)) {
      return std::complex<double>(PyComplex_RealAsDouble(pointer), PyComplex_ImagAsDouble(pointer));
    }
    if (is_numpy_scalar(object)) {
      const nb::object number = object.attr("item")();
      if (!is_numpy_scalar(number)) return read(number);  // a long double stays one
    }
    if (std::optional<Value> value = from_torch_constant(object)) return std::move(*value);
    if (nb::isinstance(object, nb::module_::import_("relight._gradients").attr("RequiresGrad")))
      return remembered(object, requires_grad(nested(object.attr("array")).to_tensor()));
    if (nb::hasattr(object, "__dlpack__"))
      return read(nb::module_::import_("numpy").attr("from_dlpack")(object));
    throw Error(std::string("a model cannot take a value of type ") + nb::inst_name(object).c_str());
  }

  Value nested(nb::handle object) {
    constexpr int kMaxDepth = 100;
    if (++depth_ > kMaxDepth) throw Error("a value is nested more than 100 levels deep");
    Value value = read(object);
    --depth_;
    return value;
  }

  std::vector<Value> items(nb::handle sequence) {
    std::vector<Value> values;
    values.reserve(nb::len(sequence));
    for (const nb::handle item : sequence) values.push_back(nested(item));
    return values;
  }

  std::vector<Value::Entry> entries(nb::handle dict) {
    std::vector<Value::Entry> values;
    // items() and not the dict's own order, which an OrderedDict may have left behind.
    for (const nb::handle item : dict.attr("items")()) values.emplace_back(nested(item[0]), nested(item[1]));
    return values;
  }

  Arrays& arrays_;
  int depth_ = 0;
  std::map<PyObject*, std::pair<nb::object, Tensor>> tensors_;
};

nb::object named_tuple_class(const Value& tuple) {
  static const nb::handle classes = nb::dict().release();
  nb::list fields;
  for (const std::string& field : tuple.field_names()) fields.append(decoded(field));
  const nb::tuple key = nb::make_tuple(decoded(tuple.tuple_name()), nb::tuple(fields));
  if (!PyDict_GetItem(classes.ptr(), key.ptr())) {
    classes[key] = nb::module_::import_("collections")
                       .attr("namedtuple")(*key, nb::arg("rename") = true, nb::arg("module") = "relight");
  }
  return classes[key];
}

nb::object sequence_to_python(const Value& sequence, Arrays arrays) {
  nb::list items;
  for (const Value& item : sequence.items()) items.append(to_python(item, arrays));
  if (sequence.kind() == Value::Kind::List) return items;
  if (sequence.tuple_name().empty()) return nb::tuple(items);
  return named_tuple_class(sequence)(*items);
}

nb::object dict_to_python(const Value& dict, Arrays arrays) {
  nb::dict result;
  for (const auto& [key, item] : dict.entries()) {
    if (key.kind() == Value::Kind::Tensor && arrays != Arrays::Torch) {
      throw Error("a dict whose keys are tensors has no NumPy form, since arrays are not hashable");
    }
    result[to_python(key, arrays)] = to_python(item, arrays);
  }
  return result;
}

}  // namespace

Value from_python(nb::handle object, Arrays& arrays) { return Reader(arrays).read(object); }

nb::str decoded(std::string_view text) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape")));
}

nb::object to_python(const Value& value, Arrays arrays) {
  using Kind = Value::Kind;
  switch (value.kind()) {
    case Kind::None: return nb::none();
    case Kind::Bool: return nb::bool_(value.to_bool());
    case Kind::Int: return nb::int_(value.to_int());
    case Kind::Float: return nb::float_(value.to_float());
    case Kind::Complex:
      return checked(PyComplex_FromDoubles(value.to_complex().real(), value.to_complex().imag()));
    case Kind::String: return decoded(value.to_string());
    case Kind::Device:
      return arrays == Arrays::Torch ? torch_device(value.to_string()) : decoded(value.to_string());
    case Kind::Tensor:
      if (arrays == Arrays::Torch) return to_torch(value.to_tensor());
      return to_numpy(value.to_tensor(), arrays != Arrays::ReadOnlyNumpy);
    case Kind::List:
    case Kind::Tuple: return sequence_to_python(value, arrays);
    case Kind::Dict: return dict_to_python(value, arrays);
    case Kind::Object: {
      Object object = value.to_object();
      return object.is_module() ? nb::cast(Module(object)) : nb::cast(std::move(object));
    }
    case Kind::Opaque: break;
  }
  return lazy::is_array(value) ? to_python(lazy::Array(value)) : nb::cast(Opaque{value});
}

}  // namespace relight::python
