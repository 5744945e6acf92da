// Complex arithmetic over the two parts, and Fourier transforms.
#include <bit>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

struct Parts {
  Term real;
  Term imaginary;

  Results results() const { return {real, imaginary}; }
};

Parts parts_of(const Call& call, size_t index, DType dtype) {
  const Term real = cast(call.term(index), dtype);
  const Term& imaginary = call[index].imaginary;
  return {real, imaginary ? cast(imaginary, dtype) : expand(cast(0, dtype), sizes(real))};
}

Parts parts_of(const Call& call, size_t index) { return parts_of(call, index, call.result.dtype); }
Parts own_parts(const Call& call) { return parts_of(call, 0, call.term(0).dtype()); }

// Of the first two arguments, in any product of real tensors.
Parts product_of(const Call& call, FunctionRef<Term(const Term&, const Term&)> times) {
  const auto [a, b] = parts_of(call, 0);
  const auto [c, d] = parts_of(call, 1);
  if (!call[1].imaginary) return {times(a, c), times(b, c)};
  if (!call[0].imaginary) return {times(a, c), times(a, d)};
  return {times(a, c) - times(b, d), times(a, d) + times(b, c)};
}

Parts quotient(const Parts& x, const Parts& y) {
  // Dividing by the magnitude twice keeps its square from overflowing.
  const Term magnitude = hypot(y.real, y.imaginary);
  const Term c = y.real / magnitude;
  const Term d = y.imaginary / magnitude;
  return {(x.real * c + x.imaginary * d) / magnitude, (x.imaginary * c - x.real * d) / magnitude};
}

Results complex_quotient(const Call& call) {
  const Parts x = parts_of(call, 0);
  const Parts y = parts_of(call, 1);
  return call[1].imaginary ? quotient(x, y).results() : Results{x.real / y.real, x.imaginary / y.real};
}

Results linear_in_parts(const Call& call) {
  const auto times = [](const Term& x, const Term& weight) {
    return matmul(x, weight.rank() == 2 ? permute(weight, {1, 0}) : weight);
  };
  const Parts product = product_of(call, times);
  if (!call.has(2)) return product.results();
  const Parts bias = parts_of(call, 2);
  return {product.real + bias.real, product.imaginary + bias.imaginary};
}

Parts polar(const Term& magnitude, const Term& angle) {
  return {magnitude * apply("Cos", {angle}), magnitude * apply("Sin", {angle})};
}

Parts raised(const Parts& x, const Term& exponent) {
  return polar(binary("Pow", hypot(x.real, x.imaginary), exponent), atan2(x.imaginary, x.real) * exponent);
}

Results complex_power(const Call& call) {
  if (call[1].imaginary) fail("ONNX has no form of a complex exponent");
  return raised(parts_of(call, 0), call.converted(1)).results();
}

Term are_equal(const Call& call) {
  const DType dtype = promote(call.common_dtype(0, 1), DType::Float32);
  const Parts x = parts_of(call, 0, dtype);
  const Parts y = parts_of(call, 1, dtype);
  return (x.real == y.real) & (x.imaginary == y.imaginary);
}

// Cut or padded with zeros along the last axis.
Term fitted(const Term& x, const Term& length) {
  const int64_t last = x.rank() - 1;
  return pad(x, last, 0, length - size(x, last), 0);
}

// A whole spectrum from the half that a real signal's needs.
Parts mirrored(const Parts& half, const Term& length) {
  const int64_t last = half.real.rank() - 1;
  const Term bins = iota(length);
  const Term places = minimum(bins, length - bins);
  const Term signs = cast(where(bins > length / 2, -1, 1), half.real.dtype());
  return {gather(fitted(half.real, length / 2 + 1), last, places),
          gather(fitted(half.imaginary, length / 2 + 1), last, places) * signs};
}

// The forward transform along the last axis, unscaled. The imaginary part may be absent.
Parts transform(const Parts& signal, const Term& length) {
  const Term points =
      signal.imaginary ? to_pairs(signal.real, signal.imaginary) : with_trailing_axes(signal.real, 1);
  const Term rows = reshape(points, {-1, length, signal.imaginary ? 2 : 1});
  const Terms parts = from_pairs(node("DFT", {rows}, 3));
  return {reshape(parts[0], sizes(signal.real)), reshape(parts[1], sizes(signal.real))};
}

// The arguments are self, n, dim, halved, inverse and scaling.
Results dft(const Call& call) {
  const Term length = call.term(1);
  const int64_t axis = call.axis(2);
  const int64_t last = call.term(0).rank() - 1;
  const std::string& halved = call.string(3);
  // For other lengths than a power of two, ONNX Runtime loses half of float32's digits.
  const bool is_precise = std::has_single_bit(static_cast<uint64_t>(length.integer().value_or(0)));
  const DType dtype = is_precise ? call.result.dtype : DType::Float64;
  // The inverse is the transform of the conjugate, conjugated.
  const double sign = call.flag(4) ? -1 : 1;
  const Parts given = parts_of(call, 0, dtype);
  Parts signal{move_axis(given.real, axis, last), move_axis(given.imaginary, axis, last) * sign};
  signal = halved == "input" ? mirrored(signal, length)
                             : Parts{fitted(signal.real, length),
                                     call[0].imaginary ? fitted(signal.imaginary, length) : Term()};
  const Parts spectrum = transform(signal, length);
  const Term scale = call.integer(5) == 0 ? 1 : binary("Pow", cast(length, dtype), -0.5 * call.real(5));
  Terms results = {spectrum.real * scale};
  if (halved != "input") results.push_back(spectrum.imaginary * scale * sign);
  for (Term& part : results)
    part = move_axis(halved == "output" ? slice(part, last, 0, length / 2 + 1) : part, last, axis);
  return results;
}

void add_complex_arithmetic(Lowerings& table) {
  table.add_complex("mul multiply", [](const Call& c) {
    return product_of(c, [](const Term& a, const Term& b) { return a * b; }).results();
  });
  table.add_complex("matmul bmm relight::broadcast_matmul", [](const Call& c) {
    return product_of(c, [](const Term& a, const Term& b) { return matmul(a, b); }).results();
  });
  table.add_complex("linear", linear_in_parts);
  table.add_complex("div divide true_divide", complex_quotient);
  table.add_complex("reciprocal", [](const Call& c) { return quotient({1, 0}, own_parts(c)).results(); });
  table.add_complex("pow", complex_power);
  table.add_complex("sqrt", [](const Call& c) { return raised(own_parts(c), 0.5).results(); });
  table.add_complex("exp", [](const Call& c) { return polar(exp(c.term(0)), c[0].imaginary).results(); });
  table.add_complex("log", [](const Call& c) -> Results {
    return {log(hypot(c.term(0), c[0].imaginary)), atan2(c[0].imaginary, c.term(0))};
  });
  table.add_complex("abs absolute",
                    [](const Call& c) -> Results { return hypot(c.term(0), c[0].imaginary); });
  table.add_complex("angle", [](const Call& c) -> Results { return atan2(c[0].imaginary, c.term(0)); });
  table.add_complex("conj_physical", [](const Call& c) -> Results { return {c.term(0), -c[0].imaginary}; });
  table.add_complex("eq", [](const Call& c) -> Results { return are_equal(c); });
  table.add_complex("ne not_equal", [](const Call& c) -> Results { return ~are_equal(c); });
}

}  // namespace

void add_complex_numbers(Lowerings& table) {
  add_complex_arithmetic(table);
  table.add_complex("view_as_real relight::to_pairs",
                    [](const Call& c) -> Results { return to_pairs(c.term(0), c[0].imaginary); });
  table.add_complex("view_as_complex relight::from_pairs",
                    [](const Call& c) -> Results { return from_pairs(c.term(0)); });
  table.add("relight::dft", dft);
  table.add_complex("relight::dft", dft);
}

}  // namespace rl::onnx
