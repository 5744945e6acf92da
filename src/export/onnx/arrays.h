// Sizes of terms, and the operators that move or reduce their elements. Axes count from the front, a
// size or an index is a 0-d int64 term, and a constant stays a constant where a view of it will do.
#pragma once

#include "export/onnx/arithmetic.h"

namespace rl::onnx {

Term size(const Term& x, int64_t axis);
Terms sizes(const Term& x);
Terms sizes(const Term& x, int64_t begin, int64_t end);
Term product(const Terms& sizes);
// first, first + 1, ..., end - 1
Sizes axes_between(int64_t first, int64_t end);

// Vectors of int64.
Term vector_of(const Sizes& numbers);
Term vector_of(const Terms& numbers);
// 0, 1, ..., count - 1
Term iota(const Term& count);
// The same, with `trailing` axes of size one after its own.
Term iota(const Term& count, int64_t trailing);

// One size may be -1. A zero is a size like any other.
Term reshape(const Term& x, const Terms& sizes);
Term flatten(const Term& x);
Term expand(const Term& x, const Terms& sizes);
Term unsqueeze(const Term& x, const Sizes& axes);
Term squeeze(const Term& x, const Sizes& axes);
// With `count` more axes of size one at the end.
Term with_trailing_axes(const Term& x, int64_t count);
Term permute(const Term& x, const Sizes& order);
Term move_axis(const Term& x, int64_t from, int64_t to);
// Bounds are clamped, and a negative one counts from the end.
Term slice(const Term& x, int64_t axis, const Term& start, const Term& end, const Term& step = 1);
// The axis gives way to those of `indices`.
Term gather(const Term& x, int64_t axis, const Term& indices);
Term gather_elements(const Term& x, int64_t axis, const Term& indices);
// `reduction` is ONNX's: "none", "add", "mul", "max" or "min".
Term scatter_elements(const Term& x, int64_t axis, const Term& indices, const Term& updates,
                      const char* reduction = "none");
Term concatenate(const Terms& parts, int64_t axis);
Term stack(const Terms& parts, int64_t axis);
// Adds `before` and `after` elements of `fill` to one axis.
Term pad(const Term& x, int64_t axis, const Term& before, const Term& after, const Term& fill);
// One row for each axis, and one column for each element that is not zero.
Term nonzero(const Term& x);

// One of ONNX's reductions as it is. With no axes, nothing is reduced.
Term reduce(std::string_view type, const Term& x, const Sizes& axes, bool keep);
// These are exact for integers.
Term sum(const Term& x, const Sizes& axes, bool keep);
Term cumulative_sum(const Term& x, int64_t axis);
Term any(const Term& flags, const Sizes& axes, bool keep);

// An int64 zero, but the run fails if any of `faults` holds.
Term checked_zero(const Term& faults);
// `x`, once such a zero has been computed.
Term after(const Term& x, const Term& zero);

}  // namespace rl::onnx
