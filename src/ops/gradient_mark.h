// What a tensor's gradient_record() holds.
#pragma once

#include "base/value.h"

namespace rl::ops {

struct GradientMark : Counted {
  bool requires_grad = false;  // as a leaf
  Value grad;
  Ref<Counted> history;  // an autodiff::History, for a tensor that is a view or was computed from a leaf
};

// Null for most tensors.
inline GradientMark* mark_in(const Ref<Counted>& record) { return static_cast<GradientMark*>(record.get()); }

// Gives a tensor a fresh start, with no history.
inline GradientMark& reset_mark(Ref<Counted>& record, bool requires_grad, Value grad = {}) {
  const auto mark = make_ref<GradientMark>();
  mark->requires_grad = requires_grad;
  mark->grad = std::move(grad);
  record = mark;
  return *mark;
}

// Keeps the mark of a leaf that stays one, since a recorded graph may lead to it.
inline void rewrite_mark(Ref<Counted>& record, bool requires_grad, const Value& grad) {
  GradientMark* mark = mark_in(record);
  if (mark && mark->requires_grad == requires_grad) {
    mark->grad = grad;
    return;
  }
  if (mark) mark->requires_grad = false;
  reset_mark(record, requires_grad, grad);
}

}  // namespace rl::ops
