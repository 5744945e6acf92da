// torchvision's operators on boxes, each of which is (x1, y1, x2, y2).
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "base/parallel.h"
#include "ops/along_axes.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

template <class T>
T overlap_ratio(const T* a, const T* b) {
  const auto area = [](const T* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const T width = std::max<T>(0, std::min(a[2], b[2]) - std::max(a[0], b[0]));
  const T height = std::max<T>(0, std::min(a[3], b[3]) - std::max(a[1], b[1]));
  return width * height / (area(a) + area(b) - width * height);
}

template <class T>
Tensor survivors(const Tensor& boxes, double threshold) {
  const T* corners = boxes.data<T>();
  std::vector<int64_t> kept;
  for (int64_t box = 0; box < boxes.size(0); ++box) {
    const auto covers = [&](int64_t better) {
      return overlap_ratio(corners + 4 * better, corners + 4 * box) > threshold;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(box);
  }
  Tensor places = Tensor::empty(DType::Int64, {std::ssize(kept)});
  std::ranges::copy(kept, places.mutable_data<int64_t>());
  return places;
}

// The boxes come best first.
Value suppress(Args args) {
  const Tensor& boxes = args.tensor(0);
  if (boxes.rank() != 2 || boxes.size(1) != 4 || !is_floating(boxes.dtype()))
    fail("the boxes must be floats of shape [N, 4], not {} of shape {}", boxes.dtype(), boxes.sizes());
  return boxes.dtype() == DType::Float64 ? survivors<double>(converted(boxes, DType::Float64), args.real(1))
                                         : survivors<float>(converted(boxes, DType::Float32), args.real(1));
}

// The arguments begin with input, rois, spatial_scale, pooled_height and pooled_width.
TensorSpec pooled_spec(Args args) {
  const TensorSpec input = args.spec(0);
  const TensorSpec regions = args.spec(1);
  if (input.rank() != 4 || input.size(2) == 0 || input.size(3) == 0)
    fail("the input must be a batch of images, but has shape {}", input.sizes);
  if (regions.rank() != 2 || regions.size(1) != 5) fail("rois must have shape [K, 5], not {}", regions.sizes);
  if (!is_floating(input.dtype) || regions.dtype != input.dtype)
    fail("the input and rois need one floating dtype, not {} and {}", input.dtype, regions.dtype);
  if (args.dim(3) < 1 || args.dim(4) < 1) fail("cannot pool to {} by {}", args.dim(3), args.dim(4));
  return {input.dtype, {regions.size(0), input.size(1), args.dim(3), args.dim(4)}};
}

// A region is the number of an image, then a box.
template <class T>
const T* image_of(const Tensor& input, const T* region) {
  if (!(region[0] >= 0 && region[0] < static_cast<T>(input.size(0))))
    fail("a region is in image {}, but there are {} images", region[0], input.size(0));
  return input.data<T>() + static_cast<int64_t>(region[0]) * input.stride(0);
}

// A region's extent along one axis of the image, cut into bins that each average evenly spaced samples.
template <class T>
class SampledBins {
 public:
  SampledBins(T start, T end, int64_t bins, int64_t samples, bool is_aligned, int64_t size)
      : start_(start),
        width_((is_aligned ? end - start : std::max<T>(end - start, 1)) / static_cast<T>(bins)),
        size_(size) {
    constexpr T kMostSamples = 1 << 14;
    const T wanted = samples > 0 ? static_cast<T>(samples) : std::ceil(width_);
    if (!(wanted <= kMostSamples)) fail("a bin would take {} samples; the limit is {}", wanted, kMostSamples);
    samples_ = static_cast<int64_t>(std::max<T>(wanted, 0));
  }

  // Calls visit(index, weight) for the two neighbours of each sample that is near enough to the image.
  template <class Visit>
  void for_each_tap(int64_t bin, Visit visit) const {
    const auto samples = static_cast<T>(samples_);
    for (int64_t i = 0; i < samples_; ++i) {
      const T place = start_ + static_cast<T>(bin) * width_ + (static_cast<T>(i) + T(0.5)) * width_ / samples;
      if (!(place >= -1 && place <= static_cast<T>(size_))) continue;
      const T inside = std::clamp<T>(place, 0, static_cast<T>(size_ - 1));
      const int64_t below = std::min(static_cast<int64_t>(inside), size_ - 1);
      const T share = inside - static_cast<T>(below);
      visit(below, (1 - share) / samples);
      visit(std::min(below + 1, size_ - 1), share / samples);
    }
  }

 private:
  T start_;
  T width_;
  int64_t size_;
  int64_t samples_ = 0;
};

// The input and the output are channels-last, so that the innermost loop is over adjacent channels.
struct Alignment {
  Tensor input;
  Tensor regions;
  Tensor output;
  double scale;
  int64_t samples;
  bool is_aligned;

  template <class T>
  void pool_region(const T* region, T* bin) const {
    const T* image = image_of(input, region);
    const int64_t channels = input.size(1);
    const auto edge = [&](int i) { return region[i] * static_cast<T>(scale) - (is_aligned ? T(0.5) : 0); };
    const SampledBins<T> rows(edge(2), edge(4), output.size(2), samples, is_aligned, input.size(2));
    const SampledBins<T> columns(edge(1), edge(3), output.size(3), samples, is_aligned, input.size(3));
    for (int64_t i = 0; i < output.size(2) * output.size(3); ++i, bin += channels) {
      std::fill_n(bin, channels, T(0));
      rows.for_each_tap(i / output.size(3), [&](int64_t y, T row_weight) {
        columns.for_each_tap(i % output.size(3), [&](int64_t x, T column_weight) {
          const T* pixel = image + (y * input.size(3) + x) * channels;
          const T weight = row_weight * column_weight;
          for (int64_t channel = 0; channel < channels; ++channel) bin[channel] += weight * pixel[channel];
        });
      });
    }
  }

  template <class T>
  void run() const {
    const T* boxes = regions.data<T>();
    T* results = output.mutable_data<T>();
    parallel_for(regions.size(0), [&](int64_t region, int) {
      pool_region(boxes + 5 * region, results + region * output.stride(0));
    });
  }
};

void bind_alignment(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = arithmetic_dtype(outputs[0].dtype());
  const Alignment job{steps.arranged(args.tensor(0), dtype, ir::channels_last_order(4)),
                      steps.contiguous(args.tensor(1), dtype),
                      steps.temporary(TensorSpec::channels_last(dtype, ir::to_shape(outputs[0].sizes()))),
                      args.real(2),
                      args.integer(5),
                      args.flag(6)};
  steps.add([job, dtype] { dtype == DType::Float64 ? job.run<double>() : job.run<float>(); });
  steps.copy(job.output, outputs[0]);
}

// All of its tensors are contiguous.
struct MaxPooling {
  Tensor input;
  Tensor regions;
  Tensor maxima;
  Tensor places;
  double scale;

  // The pixels that a bin covers along axis 2 or 3.
  template <class T>
  std::pair<int64_t, int64_t> covered(const T* region, int axis, int64_t bin) const {
    const T start = std::round(region[4 - axis] * static_cast<T>(scale));
    const T end = std::round(region[6 - axis] * static_cast<T>(scale));
    const T width = std::max<T>(end - start + 1, 1) / static_cast<T>(maxima.size(axis));
    const auto inside = [&](T place) {
      return place > 0 ? static_cast<int64_t>(std::min<double>(place, static_cast<double>(input.size(axis))))
                       : 0;
    };
    return {inside(start + std::floor(static_cast<T>(bin) * width)),
            inside(start + std::ceil(static_cast<T>(bin + 1) * width))};
  }

  template <class T>
  void run() const {
    const int64_t bins = maxima.size(2) * maxima.size(3);
    T* values = maxima.mutable_data<T>();
    auto* indices = places.mutable_data<int32_t>();
    for (int64_t i = 0; i < maxima.numel(); ++i) {
      const T* region = regions.data<T>() + i / bins / input.size(1) * 5;
      const T* plane = image_of(input, region) + i / bins % input.size(1) * input.stride(1);
      const auto [top, bottom] = covered(region, 2, i % bins / maxima.size(3));
      const auto [left, right] = covered(region, 3, i % maxima.size(3));
      values[i] = top < bottom && left < right ? std::numeric_limits<float>::lowest() : 0;
      indices[i] = -1;
      for (int64_t y = top; y < bottom; ++y) {
        for (int64_t place = y * input.size(3) + left; place < y * input.size(3) + right; ++place) {
          if (!(plane[place] > values[i])) continue;
          values[i] = plane[place];
          indices[i] = static_cast<int32_t>(place);
        }
      }
    }
  }
};

void bind_max_pooling(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = arithmetic_dtype(outputs[0].dtype());
  compute_in(dtype, outputs[0], steps, [&](const Tensor& maxima) {
    const MaxPooling job{steps.contiguous(args.tensor(0), dtype), steps.contiguous(args.tensor(1), dtype),
                         maxima, outputs[1], args.real(2)};
    steps.add([job, dtype] { dtype == DType::Float64 ? job.run<double>() : job.run<float>(); });
  });
}

Specs max_pooling_rule(Args args) {
  const TensorSpec maxima = pooled_spec(args);
  return {maxima, TensorSpec(DType::Int32, maxima.sizes)};
}

// Samples each tap of each window as a channel of its own, which leaves a convolution of size one.
void declare_deformable_convolution(Table& table) {
  table.composite(
      "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
      R"(
    batch, channels, height, width = input.size()
    tall, wide = weight.size(2), weight.size(3)
    rows = (height + 2 * pad_h - dilation_h * (tall - 1) - 1) // stride_h + 1
    columns = (width + 2 * pad_w - dilation_w * (wide - 1) - 1) // stride_w + 1
    wanted = [batch, 2 * offset_groups * tall * wide, rows, columns]
    if offset.size() != wanted:
        raise RuntimeError("expected offsets of shape {}, found {}".format(wanted, offset.size()))
    images = batch * offset_groups
    dtype = torch.promote_types(input.dtype, torch.float32)
    shifts = offset.to(dtype).reshape([images, tall, wide, 2, rows, columns])
    y = (torch.arange(tall) * dilation_h).view([tall, 1, 1, 1]) + (torch.arange(rows) * stride_h - pad_h).view([rows, 1])
    x = (torch.arange(wide) * dilation_w).view([wide, 1, 1]) + (torch.arange(columns) * stride_w - pad_w)
    grid = torch.stack([(shifts.select(3, 1) + x + 0.5) * 2 / width - 1,
                        (shifts.select(3, 0) + y + 0.5) * 2 / height - 1], -1)
    planes = input.to(dtype).reshape([images, channels // offset_groups, height, width])
    taps = torch.grid_sampler(planes, grid.reshape([images, tall * wide * rows, columns, 2]), 0, 0, False)
    if use_mask:
        taps = taps * mask.reshape([images, 1, tall * wide * rows, columns])
    taps = taps.reshape([batch, channels * tall * wide, rows, columns]).type_as(input)
    return torch.conv2d(taps, weight.flatten(1)[:, :, None, None], bias, [1, 1], [0, 0], [1, 1], groups))");
}

}  // namespace

void declare_detection(Table& table) {
  declare_deformable_convolution(table);
  table.function("relight::suppress(Tensor boxes, float iou_threshold) -> Tensor", suppress);
  table.composite("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor", R"(
    if scores.size() != dets.size()[:1]:
        raise RuntimeError("scores of shape {} do not fit boxes of shape {}".format(scores.size(), dets.size()))
    order = scores.argsort(0, True)
    return order.index_select(0, ops.relight.suppress(dets.index_select(0, order), iou_threshold)))");
  const char* regions =
      "Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width";
  table.kernel(text("torchvision::roi_align({}, int sampling_ratio, bool aligned) -> Tensor", regions),
               pooled_spec, bind_alignment);
  table.kernel(text("torchvision::roi_pool({}) -> (Tensor, Tensor)", regions), max_pooling_rule,
               bind_max_pooling);
}

}  // namespace rl::ops
