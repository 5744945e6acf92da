// Any operator that a file can call, on arguments of the right types and any values.
#include <fuzzer/FuzzedDataProvider.h>

#include <iostream>
#include <limits>

#include "base/convert.h"
#include "harness.h"
#include "interp/interpreter.h"
#include "ir/printer.h"
#include "ops/table.h"

namespace {

using namespace rl;
using Kind = ir::Type::Kind;

const std::vector<const ops::Operator*>& public_operators() {
  static const auto operators = [] {
    std::vector<const ops::Operator*> all;
    for (const Symbol kind : ops::table().kinds()) {
      if (kind.str().starts_with("relight::")) continue;
      for (const ops::Operator* op : ops::table().overloads(kind)) all.push_back(op);
    }
    return all;
  }();
  return operators;
}

// Zero bytes give what most operators accept, and others lead away from it.
class ArgumentMaker {
 public:
  explicit ArgumentMaker(FuzzedDataProvider& bytes) : bytes_(bytes) {}

  Value make(const ir::Parameter& parameter) {
    if (parameter.default_value && below(4) < 2) return *parameter.default_value;
    return make(*parameter.type, parameter.repeat);
  }

 private:
  size_t below(size_t count) { return bytes_.ConsumeIntegral<uint8_t>() % count; }

  template <class T, size_t kCount>
  T among(const T (&choices)[kCount]) {
    return choices[below(kCount)];
  }

  int64_t integer() {
    constexpr int64_t kOne = 1;
    constexpr int64_t kSmall[] = {1, 0, 2, 3, -1, 1, 0, 2, 4, -2, 5, 6, 7, 11, 17, -3};
    constexpr int64_t kExtreme[] = {INT64_MAX,     INT64_MIN,  INT64_MAX - 1, -INT64_MAX,
                                    kOne << 62,    kOne << 32, kOne << 31,    (kOne << 32) + 1,
                                    -(kOne << 62), kOne << 50, 1000,          -1000};
    return below(8) == 7 ? among(kExtreme) : among(kSmall);
  }

  double real() {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return among<double>({1, 0.5, 0, 2, -1, 1e-5, 3.7, 1e10, -1e10, 1e19, 1e300, kInfinity, -kInfinity,
                          std::numeric_limits<double>::quiet_NaN()});
  }

  std::string string() {
    if (below(4) == 3) return bytes_.ConsumeRandomLengthString(16);
    return among<const char*>({"sum",       "mean",     "none",      "same",  "valid",   "reflect",
                               "replicate", "circular", "constant",  "floor", "trunc",   "tanh",
                               "ortho",     "linear",   "fro",       "L",     "reduced", "ij",
                               "ij,jk->ik", "ii",       "...i,...i", "{} %d", ""});
  }

  Tensor tensor() {
    if (below(2)) shape_ = shape();
    const DType dtype = below(2) ? among(kAllDTypes) : among({DType::Float32, DType::Float32, DType::Int64});
    Tensor result = Tensor::empty(dtype, shape_);
    fill(result);
    if (result.rank() == 0 || below(4) != 3) return result;
    Sizes sizes = result.sizes();
    Sizes strides = result.strides();
    const size_t axis = below(sizes.size());
    std::swap(sizes[axis], sizes[0]);
    std::swap(strides[axis], strides[0]);
    if (below(2)) strides[axis] = 0;
    return result.view(sizes, strides, 0);
  }

  Sizes shape() {
    Sizes sizes(below(6));
    for (int64_t& size : sizes) size = among<int64_t>({2, 1, 3, 4, 2, 1, 0, 5});
    return sizes;
  }

  // With a few values in turn.
  void fill(const Tensor& tensor) {
    const int64_t integers[] = {integer(), integer(), integer()};
    const double reals[] = {real(), real(), real()};
    std::byte* next = tensor.mutable_data();
    for (int64_t i = 0; i < tensor.numel(); ++i, next += element_size(tensor.dtype())) {
      if (is_integral(tensor.dtype())) {
        convert(&integers[i % 3], DType::Int64, 1, next, tensor.dtype(), 1, 1);
      } else {
        convert(&reals[i % 3], DType::Float64, 1, next, tensor.dtype(), 1, 1);
      }
    }
  }

  Value make(const ir::Type& type, int usual_length = 0) {
    Values items;
    switch (type.kind()) {
      case Kind::Bool: return below(2) == 1;
      case Kind::Int: return integer();
      case Kind::Float: return real();
      case Kind::Complex: return Complex{real(), real()};
      case Kind::Number: return below(2) ? Value(real()) : Value(integer());
      case Kind::String: return string();
      case Kind::Device: return Value::device();
      case Kind::Tensor:
      case Kind::Any:
      case Kind::Variable: return tensor();
      case Kind::Union: return make(*type.elements()[below(type.elements().size())], usual_length);
      case Kind::List:
        items.resize(usual_length && below(4) < 3 ? usual_length : among({2, 1, 3, 4, 0, 6, 8}));
        for (Value& item : items) item = make(*type.elements()[0]);
        return Value::list(std::move(items));
      case Kind::Tuple:
        for (const ir::TypePtr& element : type.elements()) items.push_back(make(*element));
        return Value::tuple(std::move(items));
      default: return {};
    }
  }

  FuzzedDataProvider& bytes_;
  Sizes shape_ = {2, 2};
};

std::string described(const Value& value) {
  if (value.is_sequence()) return text("[{}]", join(value.items(), ", ", described));
  if (!value.is_tensor()) return ir::print_value(value);
  return text("{} with strides {}", ir::print_value(value), value.tensor().strides());
}

}  // namespace

void fuzz::run(std::string_view input) {
  static const bool shows_calls = std::getenv("RELIGHT_FUZZ_SHOW_CALLS");
  FuzzedDataProvider bytes(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  const ops::Operator& op =
      *public_operators()[bytes.ConsumeIntegral<uint16_t>() % public_operators().size()];
  ArgumentMaker maker(bytes);
  Values arguments;
  for (const ir::Parameter& parameter : op.parameters) arguments.push_back(maker.make(parameter));
  if (shows_calls)
    std::cerr << text("CALL {}.{}({})\n", op.name, op.overload, join(arguments, "; ", described));
  interp::call_operator(op, arguments);
}
