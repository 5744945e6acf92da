// Python's math and cmath modules.
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "ops/boxed_numbers.h"
#include "ops/scalars.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using Z = std::complex<double>;

// A function of one int or float.
void declare_unary(Table& table, const char* name, Function function, const char* result = "float") {
  table.function(text("aten::{}.int(int a) -> {}", name, result), function);
  table.function(text("aten::{}.float(float a) -> {}", name, result), function);
  table.function(text("aten::{}.Scalar(Scalar a) -> Scalar", name), function);
}

template <double (*kReal)(double)>
Value real_number_function(Args args) {
  return kReal(args[0].to_float());
}

template <double (*kReal)(double), Z (*kComplex)(const Z&)>
void declare_analytic(Table& table, const char* name) {
  table.function(text("aten::{}.complex(complex a) -> complex", name),
                 [](Args args) { return boxed(kComplex(complex_of(args[0]))); });
  declare_unary(table, name, real_number_function<kReal>);
}

template <double (*kRound)(double)>
Value round_to_int(Args args) {
  return args[0].is_float() ? truncate_to_int(kRound(args[0].to_float())) : args[0].to_int();
}

double to_degrees(double angle) { return 180 / std::numbers::pi * angle; }
double to_radians(double angle) { return std::numbers::pi / 180 * angle; }
Value angle(Args args) { return std::arg(complex_of(args[0])); }

void declare_analytic_functions(Table& table) {
  declare_analytic<std::sqrt, std::sqrt>(table, "sqrt");
  declare_analytic<std::exp, std::exp>(table, "exp");
  declare_analytic<std::log, std::log>(table, "log");
  declare_analytic<std::log10, std::log10>(table, "log10");
  declare_analytic<std::sin, std::sin>(table, "sin");
  declare_analytic<std::cos, std::cos>(table, "cos");
  declare_analytic<std::tan, std::tan>(table, "tan");
  declare_analytic<std::asin, std::asin>(table, "asin");
  declare_analytic<std::acos, std::acos>(table, "acos");
  declare_analytic<std::atan, std::atan>(table, "atan");
  declare_analytic<std::sinh, std::sinh>(table, "sinh");
  declare_analytic<std::cosh, std::cosh>(table, "cosh");
  declare_analytic<std::tanh, std::tanh>(table, "tanh");
  declare_analytic<std::asinh, std::asinh>(table, "asinh");
  declare_analytic<std::acosh, std::acosh>(table, "acosh");
  declare_analytic<std::atanh, std::atanh>(table, "atanh");
}

void declare_real_functions(Table& table) {
  declare_unary(table, "log1p", real_number_function<std::log1p>);
  declare_unary(table, "expm1", real_number_function<std::expm1>);
  declare_unary(table, "erf", real_number_function<std::erf>);
  declare_unary(table, "erfc", real_number_function<std::erfc>);
  declare_unary(table, "gamma", real_number_function<std::tgamma>);
  declare_unary(table, "lgamma", real_number_function<std::lgamma>);
  declare_unary(table, "fabs", real_number_function<std::fabs>);
  declare_unary(table, "degrees", real_number_function<to_degrees>);
  declare_unary(table, "radians", real_number_function<to_radians>);
  declare_unary(table, "round", real_number_function<std::nearbyint>);
  declare_unary(table, "floor", round_to_int<std::floor>, "int");
  declare_unary(table, "ceil", round_to_int<std::ceil>, "int");
  table.function("aten::angle.complex(complex a) -> float", angle);
  declare_unary(table, "angle", angle);
}

template <double (*kReal)(double, double)>
Value real_pair(Args args) {
  return kReal(args[0].to_float(), args[1].to_float());
}

// `general` is the suffix of the overload for two Scalars.
void declare_binary(Table& table, const char* name, const char* general, Function function) {
  table.function(text("aten::{}.int(int a, int b) -> float", name), function);
  table.function(text("aten::{}.float(float a, float b) -> float", name), function);
  table.function(text("aten::{}.int_float(int a, float b) -> float", name), function);
  table.function(text("aten::{}.float_int(float a, int b) -> float", name), function);
  table.function(text("aten::{}{}(Scalar a, Scalar b) -> float", name, general), function);
}

Value logarithm(Args args) { return std::log(args[0].to_float()) / std::log(args[1].to_float()); }
Value complex_power(Args args) { return boxed(std::pow(complex_of(args[0]), complex_of(args[1]))); }

Value polar(Args args) {
  const double radius = args[0].to_float();
  return Complex{radius * std::cos(args[1].to_float()), radius * std::sin(args[1].to_float())};
}

void declare_binary_functions(Table& table) {
  table.function("aten::pow.complex(complex a, complex b) -> complex", complex_power);
  table.function("aten::pow.float_complex(float a, complex b) -> complex", complex_power);
  table.function("aten::pow.complex_float(complex a, float b) -> complex", complex_power);
  declare_binary(table, "pow", ".Scalar_Scalar", real_pair<std::pow>);
  declare_binary(table, "atan2", ".Scalar_Scalar", real_pair<std::atan2>);
  declare_binary(table, "fmod", "", real_pair<std::fmod>);
  declare_binary(table, "mathremainder", "", real_pair<std::remainder>);
  declare_binary(table, "copysign", "", real_pair<std::copysign>);
  for (const char* a : {"int", "float"}) {
    for (const char* b : {"int", "float"}) {
      table.function(text("aten::log.{0}_{1}({0} a, {1} b) -> float", a, b), logarithm);
    }
  }
  table.function("aten::log.Scalar_Scalar(Scalar a, Scalar b) -> float", logarithm);
  table.function("aten::polar.int(int a, int b) -> complex", polar);
  table.function("aten::polar.float(float a, float b) -> complex", polar);
  table.function("aten::polar.int_float(int a, float b) -> complex", polar);
  table.function("aten::polar.float_int(float a, int b) -> complex", polar);
}

Value factorial(Args args) {
  const int64_t n = args.integer(0);
  if (n < 0 || n > 20) fail("only the factorials of 0 to 20 are ints, found {}", n);
  int64_t product = 1;
  for (int64_t factor = 2; factor <= n; ++factor) product *= factor;
  return product;
}

Value number_gcd(Args args) {
  const auto magnitude = [](int64_t n) {
    return n < 0 ? 0 - static_cast<uint64_t>(n) : static_cast<uint64_t>(n);
  };
  return std::gcd(magnitude(args.integer(0)), magnitude(args.integer(1)));
}

Value split_exponent(Args args) {
  int exponent = 0;
  const double fraction = std::frexp(args[0].to_float(), &exponent);
  return Value::tuple({fraction, exponent});
}

Value scale_by_exponent(Args args) {
  return std::ldexp(args[0].to_float(), static_cast<int>(std::clamp<int64_t>(args.integer(1), -9999, 9999)));
}

Value split_fraction(Args args) {
  double whole = 0;
  const double fraction = std::modf(args[0].to_float(), &whole);
  return Value::tuple({fraction, whole});
}

template <int kClass>
bool has_part_in_class(Args args) {
  return std::fpclassify(args[0].to_complex().real) == kClass ||
         std::fpclassify(args[0].to_complex().imag) == kClass;
}

void declare_representation(Table& table) {
  table.function("aten::factorial.int(int a) -> int", factorial);
  table.function("aten::gcd.int(int a, int b) -> int", number_gcd);
  table.function("aten::frexp(float a) -> (float, int)", split_exponent);
  table.function("aten::ldexp(float x, int i) -> float", scale_by_exponent);
  table.function("aten::modf(float a) -> (float, float)", split_fraction);
  for (const char* type : {"float", "complex"}) {
    table.function(text("aten::isnan.{0}({0} a) -> bool", type),
                   [](Args args) -> Value { return has_part_in_class<FP_NAN>(args); });
    table.function(text("aten::isinf.{0}({0} a) -> bool", type),
                   [](Args args) -> Value { return has_part_in_class<FP_INFINITE>(args); });
    table.function(text("aten::isfinite.{0}({0} a) -> bool", type), [](Args args) -> Value {
      return !has_part_in_class<FP_NAN>(args) && !has_part_in_class<FP_INFINITE>(args);
    });
  }
}

}  // namespace

void declare_number_functions(Table& table) {
  declare_analytic_functions(table);
  declare_real_functions(table);
  declare_binary_functions(table);
  declare_representation(table);
}

}  // namespace rl::ops
