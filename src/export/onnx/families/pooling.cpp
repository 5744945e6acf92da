// Pooling: ONNX's operators where they mean the same, and otherwise windows gathered along one axis after
// another.
#include <algorithm>

#include "export/onnx/families/families.h"

namespace rl::onnx {
namespace {

// The windows along one axis. All but `most` have a row for each window.
struct Windows {
  Term starts;
  Term counts;
  Term divisors;
  Term most;  // no count is higher
  int64_t step = 1;

  // A short window repeats its last element.
  Term places() const { return starts + minimum(iota(most), counts - 1) * step; }
};

class Pool {
 public:
  explicit Pool(const Call& call) : call_(call), x_(call.operand(0)) {
    const std::string& name = call.op->name;
    rank_ = name[name.find_first_of("123")] - '0';
    first_ = x_.rank() - rank_;
    is_adaptive_ = call.has(call.find("output_size"));
    if (is_adaptive_) return;
    kernel_ = call.integers(1, rank_);
    stride_ = call.integers(2).empty() ? kernel_ : call.integers(2, rank_);
    padding_ = call.integers(3, rank_);
    dilation_ = call.has(call.find("dilation")) ? call.integers(4, rank_) : Sizes(rank_, 1);
    rounds_up_ = call.flag(call.find("ceil_mode"));
  }

  Results maxima() const {
    if (call_.op->results.size() == 1 && is_floating(x_.dtype()) && slides_as_in_onnx())
      return slide("MaxPool", {"dilations", dilation_});
    const Terms plane = sizes(x_, first_, x_.rank());
    Terms both = {x_, expand(reshape(iota(product(plane)), plane), sizes(x_))};
    // From the last axis, so that the first of equal elements wins.
    for (int64_t axis = x_.rank() - 1; axis >= first_; --axis) {
      const Term places = windows(axis).places();
      const Term best = place_of_extreme(gather(both[0], axis, places), axis + 1, true);
      for (Term& part : both)
        part = squeeze(gather_elements(gather(part, axis, places), axis + 1, best), {axis + 1});
    }
    both.resize(call_.op->results.size());
    return both;
  }

  Term averages() const {
    const size_t divisor = call_.find("divisor_override");
    if (x_.dtype() == DType::Float32 && !call_.has(divisor)) {
      if (const Term native = native_averages()) return native;
    }
    Term x = x_;
    for (int64_t axis = first_; axis < x_.rank(); ++axis) {
      const Windows along = windows(axis);
      const auto spread = [&](const Term& rows) { return with_trailing_axes(rows, x_.rank() - 1 - axis); };
      const Term taps = where(spread(iota(along.most) < along.counts), gather(x, axis, along.places()), 0);
      x = sum(taps, {axis + 1}, true);
      x = squeeze(call_.has(divisor) ? x : x / spread(cast(along.divisors, x.dtype())), {axis + 1});
    }
    return call_.has(divisor) ? x / call_.operand(divisor) : x;
  }

 private:
  int64_t reach(int64_t i) const { return dilation_[i] * (kernel_[i] - 1) + 1; }

  // Before opset 22, ONNX keeps a last window that starts in the padding.
  bool slides_as_in_onnx() const {
    for (int64_t i = 0; i < rank_ && rounds_up_ && call_.opset < 22; ++i) {
      if (padding_[i] + stride_[i] > reach(i)) return false;
    }
    return true;
  }

  Term on_batch(const char* type, const std::vector<Attribute>& attributes) const {
    const Sizes added = axes_between(0, 2 - first_);
    const TermType result{x_.dtype(), unknown_sizes(rank_ + 2)};
    return squeeze(results_of({type, {unsqueeze(x_, added)}, attributes}, {result})[0], added);
  }

  Term slide(const char* type, const Attribute& own) const {
    Sizes pads = padding_;
    pads.append(padding_.begin(), padding_.end());
    return on_batch(type, {{"kernel_shape", kernel_},
                           {"strides", stride_},
                           {"pads", pads},
                           {"ceil_mode", int64_t{rounds_up_}},
                           own});
  }

  Term native_averages() const {
    if (!is_adaptive_) {
      // Runtimes disagree on whether what hangs over the padding counts.
      if (!slides_as_in_onnx() || (rounds_up_ && call_.flag(5))) return {};
      return slide("AveragePool", {"count_include_pad", call_.integer(5)});
    }
    const Sizes wanted(call_.result.sizes.begin() + first_, call_.result.sizes.end());
    if (wanted == Sizes(rank_, 1)) return on_batch("GlobalAveragePool", {});
    Sizes kernel;
    for (int64_t i = 0; i < rank_; ++i) {
      const int64_t length = x_.sizes()[first_ + i];
      if (length <= 0 || wanted[i] <= 0 || length % wanted[i] != 0) return {};
      kernel.push_back(length / wanted[i]);
    }
    return on_batch("AveragePool", {{"kernel_shape", kernel}, {"strides", kernel}});
  }

  Windows windows(int64_t axis) const {
    const int64_t i = axis - first_;
    const Term length = size(x_, axis);
    if (!is_adaptive_) return sliding_windows(i, length);
    const Term count = call_.terms(1)[i];
    const Term starts = iota(count, 1) * length / count;
    const Term counts = ((iota(count, 1) + 1) * length + count - 1) / count - starts;
    return {starts, counts, counts, minimum((length + count - 1) / count + 1, length)};
  }

  Windows sliding_windows(int64_t i, const Term& length) const {
    const Term room = length + (2 * padding_[i] - reach(i));
    Term count = floor_divide(rounds_up_ ? room + (stride_[i] - 1) : room, stride_[i]) + 1;
    if (rounds_up_) count = count - cast((count - 1) * stride_[i] >= length + padding_[i], DType::Int64);
    const Term firsts = iota(count, 1) * stride_[i] - padding_[i];
    const int64_t step = dilation_[i];
    const Term skipped = maximum((step - 1 - firsts) / step, 0);
    const Term counts = minimum((length - firsts + (step - 1)) / step, kernel_[i]) - skipped;
    const size_t includes_padding = call_.find("count_include_pad");
    const bool is_padded = call_.has(includes_padding) && call_.flag(includes_padding);
    const Term divisors = is_padded ? minimum(length + padding_[i] - firsts, kernel_[i]) : counts;
    return {firsts + skipped * step, counts, divisors, kernel_[i], step};
  }

  const Call& call_;
  Term x_;
  int64_t rank_;
  int64_t first_;  // of the pooled axes
  bool is_adaptive_;
  bool rounds_up_ = false;
  Sizes kernel_;
  Sizes stride_;
  Sizes padding_;
  Sizes dilation_;
};

}  // namespace

void add_pooling(Lowerings& table) {
  table.add(
      "max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
      "max_pool3d_with_indices adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
      [](const Call& c) { return Pool(c).maxima(); });
  table.add(
      "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
      "_adaptive_avg_pool1d _adaptive_avg_pool2d _adaptive_avg_pool3d",
      [](const Call& c) -> Results { return Pool(c).averages(); });
}

}  // namespace rl::onnx
