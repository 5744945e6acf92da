// Fourier transforms, all built on one along a single axis.
#include "kernels/fft.h"
#include "ops/memory_format.h"
#include "ops/rules.h"
#include "ops/scalar_loop.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

using kernels::FftData;

// The arguments of relight::dft.
enum Place : uint8_t { kSignal, kLength, kAxis, kHalved, kInverse, kScaling };

Sizes with_axis_last(int64_t axis, int64_t rank) {
  Sizes order;
  for (int64_t other = 0; other < rank; ++other) {
    if (other != axis) order.push_back(other);
  }
  order.push_back(axis);
  return order;
}

Specs dft_rule(Args args) {
  const TensorSpec input = args.spec(kSignal);
  const Dim length = args.dim(kLength);
  const std::string& halved = args.string(kHalved);
  if (input.rank() == 0) fail("expected at least one dimension, found a 0-d tensor");
  if (length < 1 || length > INT32_MAX) fail("cannot transform {} points", length);
  if (arithmetic_dtype(input.dtype) != input.dtype) fail("{} tensors are not supported", input.dtype);
  if (halved == "output" && is_complex(input.dtype)) fail("expected a real tensor, found {}", input.dtype);
  const int64_t axis = wrap_axis(args.integer(kAxis), input.rank());
  const DType dtype = promote(input.dtype, DType::Complex64);
  Shape sizes = input.sizes;
  sizes[axis] = halved == "output" ? length / 2 + 1 : length;
  return TensorSpec::in_order(halved == "input" ? real_dtype(dtype) : dtype, sizes,
                              with_axis_last(axis, input.rank()));
}

template <class T>
void add_transform(const kernels::FftShape& shape, const Tensor& input, const Tensor& output, Steps& steps) {
  steps.add(
      [fft = kernels::Fft<T>(shape), input, output] { fft.run(input.data<T>(), output.mutable_data<T>()); });
}

void bind_dft(Args args, Outputs outputs, Steps& steps) {
  const Tensor& given = args.tensor(kSignal);
  const int64_t axis = wrap_axis(args.integer(kAxis), given.rank());
  const std::string& halved = args.string(kHalved);
  kernels::FftShape shape{
      .rows = outputs[0].numel() / outputs[0].size(axis),
      .length = args.integer(kLength),
      .input_length = given.size(axis),
      .input = is_complex(given.dtype()) ? FftData::Complex : FftData::Real,
      .output = halved == "output" ? FftData::Half : FftData::Complex,
      .is_inverse = args.flag(kInverse),
      .scale = std::pow(args.real(kLength), -0.5 * args.real(kScaling)),
  };
  if (halved == "input") {
    shape.input = FftData::Half;
    shape.output = FftData::Real;
  }
  const DType part = real_dtype(outputs[0].dtype());
  const DType dtype = shape.input == FftData::Real ? part : promote(part, DType::Complex64);
  const Tensor input = steps.arranged(given, dtype, with_axis_last(axis, given.rank()));
  (part == DType::Float32 ? add_transform<float> : add_transform<double>)(shape, input, outputs[0], steps);
}

// `halved` names the side that holds half a spectrum, whose other side is real: "input", "output" or "".
// The result is divided `scaling` times by the square root of the number of points.
void declare_core_transforms(Table& table) {
  table.kernel("relight::dft(Tensor self, int n, int dim, str halved, bool inverse, int scaling) -> Tensor",
               dft_rule, bind_dft);
  table.composite("relight::dft_scaling(str? norm, bool inverse) -> int", R"(
      name = "backward" if norm is None else norm
      if name not in ["forward", "backward", "ortho"]:
          raise RuntimeError("norm must be forward, backward or ortho, found {}".format(name))
      if name == "ortho":
          return 1
      return 2 if (name == "backward") == inverse else 0)");
  table.composite("relight::dft_axes(int rank, int[]? s, int[]? dim) -> int[]", R"(
      given = list(range(0 if s is None else rank - len(s), rank)) if dim is None else dim
      axes = [ops.relight.wrap_axis(axis, rank) for axis in given]
      for axis in axes:
          if axes.count(axis) > 1:
              raise RuntimeError("dimension {} appears twice in {}".format(axis, axes))
      if s is not None:
          if len(s) != len(axes):
              raise RuntimeError("the sizes {} do not match the dimensions {}".format(s, axes))
      return axes)");
  table.composite(
      "relight::dftn(Tensor self, int[]? s, int[]? dim, str halved, bool inverse, int scaling) -> Tensor", R"(
      axes = ops.relight.dft_axes(self.dim(), s, dim)
      if len(axes) == 0:
          if halved != "":
              raise RuntimeError("expected at least one dimension to transform")
          return self.to(torch.promote_types(self.dtype, torch.complex64), False, True)
      sizes = [self.size(axis) for axis in axes]
      if halved == "input":
          sizes[-1] = 2 * (sizes[-1] - 1)
      if s is not None:
          sizes = [sizes[i] if s[i] == -1 else s[i] for i in range(len(s))]
      result = self
      if halved != "input":
          result = ops.relight.dft(result, sizes[-1], axes[-1], halved, inverse, scaling)
      for i in range(len(axes) - 1):
          result = ops.relight.dft(result, sizes[i], axes[i], "", inverse, scaling)
      if halved == "input":
          result = ops.relight.dft(result, sizes[-1], axes[-1], halved, inverse, scaling)
      return result)");
}

void declare_transform(Table& table, const char* name, const char* halved, bool is_inverse) {
  const std::string options =
      text(R"("{0}", {1}, ops.relight.dft_scaling(norm, {1}))", halved, is_inverse ? "True" : "False");
  const char* usual = std::string_view(halved) == "input" ? "2 * (self.size(dim) - 1)" : "self.size(dim)";
  table.composite(
      text("aten::fft_{}(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor", name),
      text("return ops.relight.dft(self, {} if n is None else n, dim, {})", usual, options));
  for (const auto& [suffix, dim] : {std::pair{"2", "int[1] dim=[-2, -1]"}, {"n", "int[1]? dim=None"}}) {
    table.composite(text("aten::fft_{}{}(Tensor self, SymInt[1]? s=None, {}, str? norm=None) -> Tensor", name,
                         suffix, dim),
                    text("return ops.relight.dftn(self, s, dim, {})", options));
  }
}

void declare_internal_names(Table& table) {
  table.composite("aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
                  R"(return ops.relight.dftn(self, None, dim, "", not forward, normalization))");
  table.composite(
      "aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
      R"(return ops.relight.dftn(self, None, dim, "output" if onesided else "", False, normalization))");
  table.composite("aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
                  R"(
      sizes = [-1] * (len(dim) - 1) + [last_dim_size]
      return ops.relight.dftn(self, sizes, dim, "input", True, normalization))");
}

// Before PyTorch 1.8, a complex number was a last axis of size two.
void declare_old_names(Table& table) {
  table.composite("aten::fft(Tensor self, int signal_ndim, bool normalized=False) -> Tensor", R"(
      signal = ops.relight.from_pairs(self)
      return ops.relight.to_pairs(torch._fft_c2c(signal, list(range(-signal_ndim, 0)), int(normalized), True)))");
  table.composite("aten::ifft(Tensor self, int signal_ndim, bool normalized=False) -> Tensor", R"(
      spectrum = ops.relight.from_pairs(self)
      signal = torch._fft_c2c(spectrum, list(range(-signal_ndim, 0)), 2 - int(normalized), False)
      return ops.relight.to_pairs(signal))");
  table.composite(
      "aten::rfft(Tensor self, int signal_ndim, bool normalized=False, bool onesided=True) -> Tensor",
      "return ops.relight.to_pairs(torch._fft_r2c(self, list(range(-signal_ndim, 0)), int(normalized), onesided))");
  table.composite(
      "aten::irfft(Tensor self, int signal_ndim, bool normalized=False, bool onesided=True, int[] signal_sizes=[]) -> Tensor",
      R"(
      spectrum = ops.relight.from_pairs(self)
      length = spectrum.size(-1)
      if onesided:
          length = signal_sizes[-1] if len(signal_sizes) > 0 else 2 * (length - 1)
      return torch._fft_c2r(spectrum, list(range(-signal_ndim, 0)), 2 - int(normalized), length))");
}

void declare_frequencies(Table& table) {
  for (const auto& [name, extra] : {std::pair{"fftshift", 0}, {"ifftshift", 1}}) {
    table.composite(text("aten::fft_{}(Tensor self, int[1]? dim=None) -> Tensor", name), text(R"(
      axes = list(range(self.dim())) if dim is None else dim
      return torch.roll(self, [(self.size(axis) + {}) // 2 for axis in axes], axes))",
                                                                                              extra));
  }
  for (const auto& [name, steps] : {std::pair{"fftfreq", "torch.fft_ifftshift(torch.arange(n) - n // 2)"},
                                    {"rfftfreq", "torch.arange(n // 2 + 1)"}}) {
    table.composite(text("aten::fft_{}(int n, float d=1., *, {}) -> Tensor", name, kTensorOptions),
                    text(R"(
      frequencies = {}.to(torch.float64) / (n * d)
      return frequencies.to(torch.float32 if dtype is None else dtype))",
                         steps));
  }
}

void declare_stft(Table& table) {
  table.composite("relight::frame_window(Tensor? window, int n_fft, int? win_length, int dtype) -> Tensor",
                  R"(
      length = n_fft if win_length is None else win_length
      if length < 1 or length > n_fft:
          raise RuntimeError("win_length must be from 1 to n_fft, which is {}, found {}".format(n_fft, length))
      weights = torch.ones([length], dtype=dtype) if window is None else window
      if weights.size() != [length]:
          raise RuntimeError("expected a window of shape [{}], found {}".format(length, weights.size()))
      before = (n_fft - length) // 2
      return weights if length == n_fft else torch.constant_pad_nd(weights, [before, n_fft - length - before]))");
  table.composite(
      "aten::stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor",
      R"(
      if self.dim() not in [1, 2] or not (self.is_floating_point() or self.is_complex()):
          raise RuntimeError("expected a float or complex signal of 1 or 2 dimensions, found {} of shape {}".format(
              ops.relight.dtype_name(self.dtype), self.size()))
      weights = ops.relight.frame_window(window, n_fft, win_length, self.dtype)
      signal = self
      if align_to_window is not None and win_length is not None:
          if align_to_window:
              signal = torch.constant_pad_nd(self, [(n_fft - win_length) // 2] * 2)
      frames = signal.unfold(-1, n_fft, n_fft // 4 if hop_length is None else hop_length) * weights
      is_halved = not frames.is_complex() if onesided is None else onesided
      spectra = ops.relight.dft(frames, n_fft, -1, "output" if is_halved else "", False, int(normalized))
      if frames.is_complex() if return_complex is None else return_complex:
          return spectra.transpose(-2, -1)
      return ops.relight.to_pairs(spectra).transpose(-3, -2))");
  table.composite(
      R"(aten::stft.center(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, str pad_mode="reflect", bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor)",
      R"(
      if center and align_to_window is not None:
          raise RuntimeError("align_to_window needs center=False")
      signal = torch.pad(self.unsqueeze(0), [n_fft // 2] * 2, pad_mode).squeeze(0) if center else self
      return torch.stft(signal, n_fft, hop_length, win_length, window, normalized, onesided, return_complex,
                        align_to_window))");
}

void declare_istft(Table& table) {
  table.composite("relight::overlap_add(Tensor frames, int hop) -> Tensor", R"(
      count, size = frames.size(-2), frames.size(-1)
      parts = (size + hop - 1) // hop
      total = frames.new_zeros(frames.size()[:-2] + [count + parts - 1, hop])
      for part in range(parts):
          piece = frames[..., part * hop:(part + 1) * hop]
          total = total + torch.constant_pad_nd(piece, [0, hop - piece.size(-1), part, parts - 1 - part])
      return total.flatten(-2).narrow(-1, 0, size + hop * (count - 1)))");
  table.composite(
      "aten::istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, bool normalized=False, bool? onesided=None, int? length=None, bool return_complex=False) -> Tensor",
      R"(
      spectra = self if self.is_complex() else ops.relight.from_pairs(self)
      if spectra.dim() not in [2, 3] or spectra.numel() == 0:
          raise RuntimeError("expected [batch,] frequencies and frames, found shape {}".format(spectra.size()))
      is_halved = spectra.size(-2) != n_fft if onesided is None else onesided
      if spectra.size(-2) != (n_fft // 2 + 1 if is_halved else n_fft):
          raise RuntimeError("{} frequencies do not fit an n_fft of {}".format(spectra.size(-2), n_fft))
      hop = n_fft // 4 if hop_length is None else hop_length
      if hop < 1 or hop > (n_fft if win_length is None else win_length):
          raise RuntimeError("hop_length must be from 1 to win_length, found {}".format(hop))
      halved = "" if return_complex else "input"
      frames = ops.relight.dft(spectra.transpose(-2, -1), n_fft, -1, halved, True, 2 - int(normalized))
      weights = ops.relight.frame_window(window, n_fft, win_length, frames.dtype)
      if (is_halved if return_complex else weights.is_complex()):
          raise RuntimeError("a one-sided input gives a real signal, and a complex window a complex one")
      start = n_fft // 2 if center else 0
      signal = ops.relight.overlap_add(frames * weights, hop)
      envelope = ops.relight.overlap_add((weights * weights).expand([frames.size(-2), n_fft]), hop)
      end = signal.size(-1) - start if length is None else start + length
      faults = envelope[start:end].abs() < 1e-11
      envelope = ops.relight.checked(envelope[start:end], faults, "the overlapping windows add up to zero")
      result = signal[..., start:end] / envelope
      return result if end <= signal.size(-1) else torch.constant_pad_nd(result, [0, end - signal.size(-1)]))");
}

}  // namespace

void declare_fourier(Table& table) {
  declare_core_transforms(table);
  declare_transform(table, "fft", "", false);
  declare_transform(table, "ifft", "", true);
  declare_transform(table, "rfft", "output", false);
  declare_transform(table, "irfft", "input", true);
  declare_transform(table, "hfft", "input", false);
  declare_transform(table, "ihfft", "output", true);
  declare_internal_names(table);
  declare_old_names(table);
  declare_frequencies(table);
  declare_stft(table);
  declare_istft(table);
}

}  // namespace rl::ops
