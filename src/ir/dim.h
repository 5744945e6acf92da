// Sizes that may be symbolic, so that a shape rule is written once for both tiers.
#pragma once

#include <cstdint>
#include <string>

#include "base/tensor.h"

namespace rl::ir {

struct Polynomial;
class ShapeContext;

// A constant, or an expression in symbols together with its value in the example at hand (its hint).
// A comparison answers for the example and records a guard, so rules branch as ordinary code does.
class Dim {
 public:
  constexpr Dim(int64_t constant = 0) : hint_(constant) {}

  bool is_constant() const { return !expression_; }
  // For heuristics only: it records no guard.
  int64_t hint() const { return hint_; }
  // The value, guarded to stay so. Each other value then needs a plan of its own.
  int64_t pin() const { return expression_ ? pin_symbolic() : hint_; }
  // Equal for every value of the symbols. Records no guard.
  bool same_as(Dim other) const { return hint_ == other.hint_ && expression_ == other.expression_; }

  // Arithmetic wraps on overflow, as TorchScript's ints do.
  friend Dim operator+(Dim a, Dim b) {
    return both_constant(a, b) ? Dim(wrap(bits(a) + bits(b))) : sum(a, b);
  }
  friend Dim operator*(Dim a, Dim b) {
    return both_constant(a, b) ? Dim(wrap(bits(a) * bits(b))) : product(a, b);
  }
  friend Dim operator-(Dim a) { return a * -1; }
  friend Dim operator-(Dim a, Dim b) { return a + -b; }
  // Both round down, as Python's // and % do, and throw on a zero divisor.
  friend Dim operator/(Dim a, Dim b);
  friend Dim operator%(Dim a, Dim b) { return a - a / b * b; }
  Dim& operator+=(Dim other) { return *this = *this + other; }
  Dim& operator-=(Dim other) { return *this = *this - other; }
  Dim& operator*=(Dim other) { return *this = *this * other; }

  friend bool operator==(Dim a, Dim b) { return both_constant(a, b) ? a.hint_ == b.hint_ : equal(a, b); }
  friend bool operator<(Dim a, Dim b) { return both_constant(a, b) ? a.hint_ < b.hint_ : less(a, b); }
  friend bool operator>(Dim a, Dim b) { return b < a; }
  friend bool operator<=(Dim a, Dim b) { return !(b < a); }
  friend bool operator>=(Dim a, Dim b) { return !(a < b); }

  // "2*s0 + 1"
  std::string expression() const;

 private:
  friend class ShapeContext;

  Dim(int64_t hint, const Polynomial* expression) : hint_(hint), expression_(expression) {}
  static bool both_constant(Dim a, Dim b) { return !a.expression_ && !b.expression_; }
  static uint64_t bits(Dim dim) { return static_cast<uint64_t>(dim.hint_); }
  static int64_t wrap(uint64_t bits) { return static_cast<int64_t>(bits); }
  static ShapeContext& context_of(Dim a, Dim b);
  static Dim sum(Dim a, Dim b);
  static Dim product(Dim a, Dim b);
  static bool equal(Dim a, Dim b);
  static bool less(Dim a, Dim b);
  int64_t pin_symbolic() const;

  int64_t hint_;
  const Polynomial* expression_ = nullptr;
};

using Shape = SmallVector<Dim, 6>;

inline Dim ceil_div(Dim a, Dim b) { return (a + b - 1) / b; }
Dim product_of(const Shape& shape);
Shape to_shape(const Sizes& sizes);
Sizes hints(const Shape& shape);

// These give hints, since an error speaks of the call at hand.
std::string to_string(Dim dim);
std::string to_string(const Shape& shape);

}  // namespace rl::ir
