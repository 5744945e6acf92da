#include "inspect/difference.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/dict.h"
#include "base/error.h"
#include "base/escape.h"
#include "ops/taps.h"

namespace rl::inspect {
namespace {

constexpr int kMaxDepth = 200;

Difference mismatch(std::string reason) { return {INFINITY, std::move(reason)}; }

// Counts the elements that disagree, and remembers the worst of them.
class Tally {
 public:
  explicit Tally(const Tolerance& tolerance) : tolerance_(tolerance) {}

  void add(double a, double b, int64_t index) {
    if (a == b || (std::isnan(a) && std::isnan(b))) return;
    const bool are_finite = std::isfinite(a) && std::isfinite(b);
    const double error = are_finite ? std::abs(a - b) : double{INFINITY};
    largest_ = std::max(largest_, error);
    if (!are_finite || error > tolerance_.absolute + tolerance_.relative * std::abs(b))
      disagree(a, b, error, index);
  }

  void add(int64_t a, int64_t b, int64_t index) {
    if (a == b) return;
    const auto error =
        static_cast<double>(static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b)));
    largest_ = std::max(largest_, error);
    disagree(a, b, error, index);
  }

  Difference result(const Sizes& sizes) const {
    if (count_ == 0) return {largest_};
    if (sizes.empty()) return {largest_, worst_};
    Sizes position = sizes;
    int64_t rest = worst_index_;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) position[axis] = rest % sizes[axis];
    return {largest_, text("{} of {} elements differ, the worst at {}: {}", count_, element_count(sizes),
                           position, worst_)};
  }

 private:
  template <class T>
  void disagree(T a, T b, double error, int64_t index) {
    count_ += std::exchange(last_index_, index) != index;
    if (error <= worst_error_) return;
    worst_error_ = error;
    worst_index_ = index;
    if constexpr (std::is_integral_v<T>) {
      worst_ = text("{} against {}", a, b);
    } else {
      worst_ = text("{:.9g} against {:.9g}", a, b);
    }
  }

  Tolerance tolerance_;
  double largest_ = 0;
  int64_t count_ = 0;
  int64_t last_index_ = -1;
  double worst_error_ = 0;
  int64_t worst_index_ = 0;
  std::string worst_;
};

// A complex number has two parts.
template <class T>
Difference of_elements(const Tensor& a, const Tensor& b, DType wide, int64_t parts,
                       const Tolerance& tolerance) {
  const Tensor left = converted(a, wide);
  const Tensor right = converted(b, wide);
  const T* first = left.data<T>();
  const T* second = right.data<T>();
  Tally tally(tolerance);
  for (int64_t i = 0, count = parts * a.numel(); i < count; ++i) tally.add(first[i], second[i], i / parts);
  return tally.result(a.sizes());
}

Difference of_tensors(const Tensor& a, const Tensor& b, const Tolerance& tolerance) {
  if (a.sizes() != b.sizes()) return mismatch(text("the shape is {} against {}", a.sizes(), b.sizes()));
  if (a.dtype() != b.dtype()) return mismatch(text("the dtype is {} against {}", a.dtype(), b.dtype()));
  if (is_complex(a.dtype())) return of_elements<double>(a, b, DType::Complex128, 2, tolerance);
  if (is_floating(a.dtype())) return of_elements<double>(a, b, DType::Float64, 1, tolerance);
  return of_elements<int64_t>(a, b, DType::Int64, 1, tolerance);
}

// Keeps the largest error and the first reason.
void merge(Difference& all, const Difference& part, const std::string& where) {
  all.error = std::max(all.error, part.error);
  if (part.diverges() && !all.diverges()) all.reason = where + part.reason;
}

Difference of_values(const Value& a, const Value& b, const Tolerance& tolerance, int depth);

Difference of_items(const Values& a, const Values& b, const Tolerance& tolerance, int depth) {
  if (a.size() != b.size()) return mismatch(text("there are {} items against {}", a.size(), b.size()));
  Difference all;
  for (size_t i = 0; i < a.size(); ++i)
    merge(all, of_values(a[i], b[i], tolerance, depth + 1), text("in [{}], ", i));
  return all;
}

Difference of_dicts(const Dict& a, const Dict& b, const Tolerance& tolerance, int depth) {
  if (a.size() != b.size()) return mismatch(text("there are {} keys against {}", a.size(), b.size()));
  Difference all;
  for (size_t i = 0; i < a.size(); ++i) {
    const auto& [key, item] = a.entries()[i];
    const Value* other = key.is_tensor() ? &b.entries()[i].second : b.find(key);
    const std::string name = key.is_string() ? "'" + escape(key.string()) + "'"
                             : key.is_int()  ? std::to_string(key.to_int())
                                             : text("entry {}", i);
    if (!other) return mismatch(text("only the first has the key {}", name));
    merge(all, of_values(item, *other, tolerance, depth + 1), text("in [{}], ", name));
  }
  return all;
}

Difference of_values(const Value& a, const Value& b, const Tolerance& tolerance, int depth) {
  if (depth == kMaxDepth) fail("a value is nested more than {} levels deep", kMaxDepth);
  if (a.is_sequence() && b.is_sequence()) return of_items(a.items(), b.items(), tolerance, depth);
  if (a.kind() != b.kind()) return mismatch(text("the type is {} against {}", a.kind(), b.kind()));
  if (a.is_tensor()) return of_tensors(a.tensor(), b.tensor(), tolerance);
  if (a.is_dict()) return of_dicts(a.dict(), b.dict(), tolerance, depth);
  if (a.is_object()) return of_items(a.object().slots, b.object().slots, tolerance, depth);
  if (a.kind() == Value::Kind::Capsule || identical(a, b)) return {};
  if (!a.is_number()) return mismatch(text("the {}s differ", a.kind()));
  Tally tally(tolerance);
  if (a.is_int() || a.is_bool()) {
    tally.add(a.to_int(), b.to_int(), 0);
  } else {
    tally.add(a.to_complex().real, b.to_complex().real, 0);
    tally.add(a.to_complex().imag, b.to_complex().imag, 0);
  }
  return tally.result({});
}

Values tensors_in(const Value& value) {
  Values tensors;
  ops::snapshot(value, [&](const Value& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

}  // namespace

Difference difference(const Value& a, const Value& b, const Tolerance& tolerance) {
  return of_values(a, b, tolerance, 0);
}

Difference difference_in_any_order(const Value& a, const Value& b, const Tolerance& tolerance) {
  const Values left = tensors_in(a);
  const Values right = tensors_in(b);
  const bool left_leads = left.size() <= right.size();
  const auto rank = [](const Difference& each) { return std::pair(each.diverges(), each.error); };
  Difference all;
  for (const Value& tensor : left_leads ? left : right) {
    std::optional<Difference> best;
    for (const Value& other : left_leads ? right : left) {
      const Difference found =
          difference(left_leads ? tensor : other, left_leads ? other : tensor, tolerance);
      if (!best || rank(found) < rank(*best)) best = found;
    }
    merge(all, best.value_or(Difference()), "");
  }
  return all;
}

}  // namespace rl::inspect
