// The factorisations that solvers, inverses and determinants are written over. ONNX has none, so each is a
// Loop that takes one column of every matrix in the batch at a time, in float64.
#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

Term precise(const Call& call, size_t index) { return cast(call.term(index), DType::Float64); }

// These keep the axis, so their results broadcast against the matrices.
Term row_at(const Term& a, const Term& k) { return gather(a, a.rank() - 2, unsqueeze(k, {0})); }
Term column_at(const Term& a, const Term& k) { return gather(a, a.rank() - 1, unsqueeze(k, {0})); }
Term diagonal_at(const Term& a, const Term& k) { return column_at(row_at(a, k), k); }
Term row_numbers(const Term& a) { return iota(size(a, a.rank() - 2), 1); }
Term column_numbers(const Term& a) { return iota(size(a, a.rank() - 1)); }

// `count` integers for each matrix.
Term zeros_for_each(const Term& a, const Term& count) {
  Terms shape = sizes(a, 0, a.rank() - 2);
  shape.push_back(count);
  return expand(cast(0, DType::Int64), shape);
}

Term without_last_axis(const Term& x) { return squeeze(x, {x.rank() - 1}); }

// LAPACK's `info`: the first step that failed, counted from 1.
Term with_failure(const Term& info, const Term& fails, const Term& k) {
  return where((info == 0) & without_last_axis(fails), k + 1, info);
}

Term exchanged(const Term& places, const Term& one, const Term& other) {
  return where(places == one, other, where(places == other, one, places));
}

Results factorize_lu(const Call& call) {
  const Term given = precise(call, 0);
  const int64_t axis = given.rank() - 2;
  const Term rows = row_numbers(given);
  const Term columns = column_numbers(given);
  const Term steps = minimum(size(given, axis), size(given, axis + 1));
  const Terms start = {given, zeros_for_each(given, steps), zeros_for_each(given, 1)};
  const Terms last = repeat(steps, start, [&](const Term& k, const Terms& now) {
    const Term best = place_of_extreme(where(rows >= k, abs(column_at(now[0], k)), -1), axis, true);
    const Term a = gather_elements(now[0], axis, expand(exchanged(rows, k, best), sizes(given)));
    const Term pivot = diagonal_at(a, k);
    const Term factors = column_at(a, k) / where(pivot == 0, 1, pivot);
    return Terms{
        where((rows > k) & (columns >= k), where(columns == k, factors, a - factors * row_at(a, k)), a),
        where(iota(steps) == k, without_last_axis(best) + 1, now[1]), with_failure(now[2], pivot == 0, k)};
  });
  return {last[0], last[1], without_last_axis(last[2])};
}

Results factorize_cholesky(const Call& call) {
  const Term given = precise(call, 0);
  const int64_t axis = given.rank() - 2;
  const Term columns = column_numbers(given);
  const Terms last =
      repeat(size(given, axis), {given, zeros_for_each(given, 1)}, [&](const Term& k, const Terms& now) {
        const Term pivot = diagonal_at(now[0], k);
        const Term column = column_at(now[0], k) / sqrt(pivot);
        const Term rest = now[0] - column * move_axis(column, axis, axis + 1);
        return Terms{where(columns < k, now[0], where(columns == k, column, rest)),
                     with_failure(now[1], ~(pivot > 0), k)};
      });
  return {where(row_numbers(given) >= columns, last[0], 0), without_last_axis(last[1])};
}

// The arguments are A, B, upper and unitriangular.
Results substitute(const Call& call) {
  const Term a = precise(call, 0);
  const Term count = size(a, a.rank() - 1);
  const Term rows = row_numbers(a);
  const bool is_upper = call.flag(2);
  return repeat(count, {precise(call, 1)}, [&](const Term& trip, const Terms& now) {
    const Term k = is_upper ? count - 1 - trip : trip;
    const Term solved = call.flag(3) ? row_at(now[0], k) : row_at(now[0], k) / diagonal_at(a, k);
    const Term rest = where(is_upper ? rows < k : rows > k, now[0] - column_at(a, k) * solved, now[0]);
    return Terms{where(rows == k, solved, rest)};
  });
}

Results row_order(const Call& call) {
  const Term pivots = cast(call.term(0), DType::Int64) - 1;
  const int64_t axis = pivots.rank() - 1;
  const Term places = iota(call.term(1));
  Terms shape = sizes(pivots);
  shape.back() = call.term(1);
  return repeat(size(pivots, axis), {expand(places, shape)}, [&](const Term& k, const Terms& now) {
    return Terms{gather_elements(now[0], axis, exchanged(places, k, column_at(pivots, k)))};
  });
}

}  // namespace

void add_matrices(Lowerings& table) {
  table.add("relight::lu", factorize_lu);
  table.add("relight::cholesky", factorize_cholesky);
  table.add("relight::substitute", substitute);
  table.add("relight::row_order", row_order);
}

}  // namespace rl::onnx
