#include "ir/dim.h"

#include "base/error.h"
#include "ir/shape_context.h"

namespace rl::ir {

ShapeContext& Dim::context_of(Dim a, Dim b) { return *(a.expression_ ? a : b).expression_->context; }

Dim Dim::sum(Dim a, Dim b) { return context_of(a, b).sum(a, b); }
Dim Dim::product(Dim a, Dim b) { return context_of(a, b).product(a, b); }
bool Dim::equal(Dim a, Dim b) { return context_of(a, b).assume(false, a, b); }
bool Dim::less(Dim a, Dim b) { return context_of(a, b).assume(true, a, b); }

int64_t Dim::pin_symbolic() const {
  if (ShapeContext::Judge* judge = expression_->context->judge_) return judge->pin(*this);
  equal(*this, hint_);
  return hint_;
}

Dim operator/(Dim a, Dim b) {
  if (b == 0) fail("integer division by zero");
  if (!Dim::both_constant(a, b)) return Dim::context_of(a, b).quotient(a, b);
  if (b.hint_ == -1) return -a;
  const bool rounded_up = a.hint_ % b.hint_ != 0 && (a.hint_ < 0) != (b.hint_ < 0);
  return a.hint_ / b.hint_ - (rounded_up ? 1 : 0);
}

std::string Dim::expression() const {
  return expression_ ? expression_->context->describe(*expression_) : std::to_string(hint_);
}

Dim product_of(const Shape& shape) {
  Dim product = 1;
  for (const Dim dim : shape) product *= dim;
  return product;
}

Shape to_shape(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

Sizes hints(const Shape& shape) {
  Sizes sizes;
  for (const Dim dim : shape) sizes.push_back(dim.hint());
  return sizes;
}

std::string to_string(Dim dim) { return std::to_string(dim.hint()); }
std::string to_string(const Shape& shape) { return rl::to_string(hints(shape)); }

}  // namespace rl::ir
