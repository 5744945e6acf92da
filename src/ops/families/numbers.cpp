// Arithmetic, comparisons and conversions on Python numbers.
#include <charconv>
#include <cmath>
#include <complex>
#include <functional>

#include "ops/boxed_numbers.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

struct FloorDivide {
  Dim operator()(Dim a, Dim b) const { return a / b; }
  double operator()(double a, double b) const { return std::floor(a / b); }
};

struct Remainder {
  Dim operator()(Dim a, Dim b) const { return a % b; }
  double operator()(double a, double b) const { return std::fmod(b + std::fmod(a, b), b); }
};

struct Least {
  auto operator()(auto a, auto b) const { return a < b ? a : b; }
};

struct Greatest {
  auto operator()(auto a, auto b) const { return a > b ? a : b; }
};

template <class Op>
Value on_ints(Args args) {
  return boxed(Op()(args.dim(0), args.dim(1)));
}

template <class Op>
Value on_floats(Args args) {
  return boxed(Op()(args[0].to_float(), args[1].to_float()));
}

template <class Op>
Value on_complexes(Args args) {
  return boxed(Op()(complex_of(args[0]), complex_of(args[1])));
}

template <class Op>
Value on_scalars(Args args) {
  if (args[0].is_float() || args[1].is_float()) return on_floats<Op>(args);
  return boxed(Op()(Dim(args[0].to_int()), Dim(args[1].to_int())));
}

// `result` is null where it is an int for two ints, and otherwise a float.
template <class Op>
void declare_real(Table& table, const char* name, const char* result = nullptr) {
  const char* mixed = result ? result : "float";
  table.function(text("{}.int(int a, int b) -> {}", name, result ? result : "int"), on_ints<Op>).symbolic();
  table.function(text("{}.float(float a, float b) -> {}", name, mixed), on_floats<Op>);
  table.function(text("{}.int_float(int a, float b) -> {}", name, mixed), on_floats<Op>);
  table.function(text("{}.float_int(float a, int b) -> {}", name, mixed), on_floats<Op>);
  table.function(text("{}(Scalar a, Scalar b) -> {}", name, result ? result : "Scalar"), on_scalars<Op>);
}

// Comes before declare_real, whose last overload would match too.
void declare_complex(Table& table, const char* name, std::string_view result, Function function) {
  table.function(text("{}.complex(complex a, complex b) -> {}", name, result), function);
  for (const std::string_view other : {"float", "int"}) {
    if (other == "int" && result == "bool") continue;
    table.function(text("{0}.{1}_complex({1} a, complex b) -> {2}", name, other, result), function);
    table.function(text("{0}.complex_{1}(complex a, {1} b) -> {2}", name, other, result), function);
  }
}

template <class Op>
void declare_for_all(Table& table, const char* name, const char* result = nullptr) {
  declare_complex(table, name, result ? result : "complex", on_complexes<Op>);
  declare_real<Op>(table, name, result);
}

Value negate(Args args) {
  if (args[0].is_complex()) return boxed(-complex_of(args[0]));
  return args[0].is_float() ? boxed(-args[0].to_float()) : boxed(-args.dim(0));
}

Value magnitude(Args args) {
  if (args[0].is_complex() || args[0].is_float()) return std::abs(complex_of(args[0]));
  return boxed(args.dim(0) < 0 ? -args.dim(0) : args.dim(0));
}

Value divmod_ints(Args args) { return Value::tuple({on_ints<FloorDivide>(args), on_ints<Remainder>(args)}); }

Value divmod_floats(Args args) {
  const double a = args[0].to_float();
  const double b = args[1].to_float();
  if (b == 0) fail("division by zero");
  const double quotient = std::floor(a / b);
  return Value::tuple({quotient, a - quotient * b});
}

Value divide_towards_zero(Args args) {
  const Dim a = args.dim(0);
  const Dim b = args.dim(1);
  return boxed((a < 0) == (b < 0) ? a / b : -(-a / b));
}

void declare_number_arithmetic(Table& table) {
  declare_for_all<std::plus<>>(table, "aten::add");
  declare_for_all<std::minus<>>(table, "aten::sub");
  declare_for_all<std::multiplies<>>(table, "aten::mul");
  declare_real<FloorDivide>(table, "aten::floordiv");
  declare_real<Remainder>(table, "aten::remainder");
  declare_real<Least>(table, "prim::min");
  declare_real<Greatest>(table, "prim::max");
  table.function("aten::div.int(int a, int b) -> float", on_floats<std::divides<>>);
  table.function("aten::div.float(float a, float b) -> float", on_floats<std::divides<>>);
  table.function("aten::div.complex(complex a, complex b) -> complex", on_complexes<std::divides<>>);
  table.function("aten::div(Scalar a, Scalar b) -> float", on_floats<std::divides<>>);
  table.function("aten::__round_to_zero_floordiv.int(int a, int b) -> int", divide_towards_zero).symbolic();
  table.function("aten::divmod.int(int x, int y) -> (int, int)", divmod_ints).symbolic();
  table.function("aten::divmod.float(float x, float y) -> (float, float)", divmod_floats);
  table.function("aten::divmod.int_float(int x, float y) -> (float, float)", divmod_floats);
  table.function("aten::divmod.float_int(float x, int y) -> (float, float)", divmod_floats);
  table.function("aten::neg.int(int a) -> int", negate).symbolic();
  table.function("prim::abs.int(int a) -> int", magnitude).symbolic();
  for (const char* type : {"float", "complex", "Scalar"}) {
    table.function(text("aten::neg.{0}({0} a) -> {0}", type), negate);
  }
  table.function("prim::abs.float(float a) -> float", magnitude);
  table.function("prim::abs.complex(complex a) -> float", magnitude);
  table.function("prim::abs.Scalar(Scalar a) -> Scalar", magnitude);
  table.composite("prim::abs(Tensor x) -> Tensor", "return torch.abs(x)");
}

void declare_number_comparisons(Table& table) {
  table.function("aten::eq.bool(bool a, bool b) -> bool", on_scalars<std::equal_to<>>);
  table.function("aten::ne.bool(bool a, bool b) -> bool", on_scalars<std::not_equal_to<>>);
  declare_for_all<std::equal_to<>>(table, "aten::eq", "bool");
  declare_for_all<std::not_equal_to<>>(table, "aten::ne", "bool");
  declare_real<std::less<>>(table, "aten::lt", "bool");
  declare_real<std::less_equal<>>(table, "aten::le", "bool");
  declare_real<std::greater<>>(table, "aten::gt", "bool");
  declare_real<std::greater_equal<>>(table, "aten::ge", "bool");
}

template <class Op>
void declare_number_bits(Table& table, const char* name) {
  table.function(text("aten::{}.bool(bool a, bool b) -> bool", name),
                 [](Args args) -> Value { return Op()(args.flag(0), args.flag(1)) != 0; });
  table.function(text("aten::{}.int(int a, int b) -> int", name),
                 [](Args args) -> Value { return Op()(args.integer(0), args.integer(1)); });
}

int64_t shift_count(Args args) {
  const int64_t count = args.integer(1);
  if (count < 0 || count > 63) fail("a shift count must be from 0 to 63, found {}", count);
  return count;
}

void declare_bits(Table& table) {
  declare_number_bits<std::bit_and<>>(table, "__and__");
  declare_number_bits<std::bit_or<>>(table, "__or__");
  declare_number_bits<std::bit_xor<>>(table, "__xor__");
  table.function("aten::__lshift__.int(int a, int b) -> int",
                 [](Args args) -> Value { return args.integer(0) << shift_count(args); });
  table.function("aten::__rshift__.int(int a, int b) -> int",
                 [](Args args) -> Value { return args.integer(0) >> shift_count(args); });
}

template <class T>
Value parse_number(Args args) {
  std::string_view digits = args.string(0);
  digits.remove_prefix(std::min(digits.find_first_not_of(" \t\n\v\f\r"), digits.size()));
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  T number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    fail("cannot convert '{}' to {}", args.string(0), Value(number).kind());
  }
  return number;
}

Value number_of(const Value& value) { return value.is_tensor() ? only_element(value.tensor()) : value; }
Value to_int(Args args) { return truncate_to_int(number_of(args[0])); }
Value to_float(Args args) { return number_of(args[0]).to_float(); }
Value to_bool(Args args) { return is_nonzero(number_of(args[0])); }
Value to_complex(Args args) { return Complex{number_of(args[0]).to_float(), number_of(args[1]).to_float()}; }

Value implicit_number(Args args) {
  const Tensor& tensor = args.tensor(0);
  if (tensor.rank() != 0) fail("only a 0-d tensor can stand for a number, found shape {}", tensor.sizes());
  return only_element(tensor);
}

Value implicit_int(Args args) {
  const Value number = implicit_number(args);
  if (!number.is_int()) fail("a {} tensor cannot stand for an int", args.tensor(0).dtype());
  return number;
}

Value number_to_tensor(Args args) {
  const DType dtype = default_dtype(args[0].kind());
  return scalar_tensor(args[0], is_integral(dtype) ? dtype : promote(dtype, DType::Float64));
}

void declare_conversions(Table& table) {
  for (const char* type : {"Tensor", "bool", "float", "Scalar"}) {
    table.function(text("aten::Int.{0}({0} a) -> int", type), to_int);
  }
  for (const char* type : {"Tensor", "bool", "int", "Scalar"}) {
    table.function(text("aten::Float.{0}({0} a) -> float", type), to_float);
  }
  table.function("aten::Int.str(str a) -> int", parse_number<int64_t>);
  table.function("aten::Float.str(str a) -> float", parse_number<double>);
  table.function("aten::Bool.Tensor(Tensor a) -> bool", to_bool);
  table.function("aten::Bool.float(float a) -> bool", to_bool);
  table.function("aten::Bool.int(int a) -> bool", [](Args args) -> Value { return args.dim(0) != 0; })
      .symbolic();
  table.function("aten::Complex.Scalar(Scalar a) -> complex",
                 [](Args args) -> Value { return args[0].to_complex(); });
  table.function("aten::Complex.Tensor_Tensor(Tensor a, Tensor b) -> complex", to_complex);
  for (const std::string_view x : {"Tensor", "bool", "int", "float"}) {
    for (const std::string_view y : {"Tensor", "bool", "int", "float"}) {
      if (x == "Tensor" && y == "Tensor") continue;
      table.function(text("aten::Complex.{0}_{1}({0} x, {1} y) -> complex", x, y), to_complex);
    }
  }
}

void declare_tensor_conversions(Table& table) {
  table.function("aten::item(Tensor self) -> Scalar", [](Args args) { return only_element(args.tensor(0)); })
      .alias("aten::_local_scalar_dense");
  table.function("aten::is_nonzero(Tensor self) -> bool", to_bool);
  table.function("aten::ScalarImplicit(Tensor a) -> Scalar", implicit_number);
  table.function("aten::IntImplicit(Tensor a) -> int", implicit_int);
  table.function("aten::FloatImplicit(Tensor a) -> float",
                 [](Args args) -> Value { return implicit_number(args).to_float(); });
  table.function("aten::ComplexImplicit(Tensor a) -> complex",
                 [](Args args) -> Value { return implicit_number(args).to_complex(); });
  table.function("prim::NumToTensor.Scalar(Scalar a) -> Tensor", number_to_tensor);
  table.function("prim::NumToTensor.bool(bool a) -> Tensor", number_to_tensor);
}

}  // namespace

void declare_numbers(Table& table) {
  declare_number_arithmetic(table);
  declare_number_comparisons(table);
  declare_bits(table);
  declare_conversions(table);
  declare_tensor_conversions(table);
}

}  // namespace rl::ops
