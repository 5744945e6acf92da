#include "ops/products.h"

#include <mutex>

#include "base/convert.h"
#include "base/parallel.h"
#include "ops/rules.h"

namespace rl::ops {
namespace {

enum FusedArgument : uint8_t { kScale = 2, kBias, kResidual, kActivation, kA, kB };

constexpr int64_t kElementsForTask = 16 << 10;

// Some matrices of one layout, before and after packing.
template <class T>
struct MatrixStack {
  MatrixStack(const Tensor& matrices, int64_t taps)
      : layout{matrices.size(1), matrices.size(2), matrices.stride(1), matrices.stride(2), taps},
        count(matrices.stride(0) == 0 ? 1 : matrices.size(0)),
        stride(matrices.stride(0)),
        packed_stride(kernels::packed_size<T>(layout.depth, layout.columns)) {}

  int64_t packed_size() const { return element_count({count, packed_stride}); }

  void pack(const T* matrices, T* packed) const {
    const int64_t width = kernels::panel_width<T>();
    const int64_t panels = kernels::divide_up(layout.columns, width);
    parallel_ranges(count * panels, kElementsForTask / (layout.depth * width + 1) + 1,
                    [&](int64_t begin, int64_t end) {
                      kernels::RightLayout panel = layout;
                      for (int64_t i = begin; i < end; ++i) {
                        const int64_t column = i % panels * width;
                        panel.columns = std::min(width, layout.columns - column);
                        kernels::pack(panel, matrices + i / panels * stride + column * layout.column_stride,
                                      packed + i / panels * packed_stride + column * layout.depth);
                      }
                    });
  }

  kernels::RightLayout layout;
  int64_t count;
  int64_t stride;
  int64_t packed_stride;
};

template <class T>
class PackedWeights final : public Packing {
 public:
  PackedWeights(const MatrixStack<T>& stack, const T* matrices, bool is_lossless)
      : stack_(stack), memory_(element_count({stack.packed_size(), sizeof(T)})), is_lossless_(is_lossless) {
    stack.pack(matrices, memory_.data<T>());
  }

  const std::byte* data() const { return memory_.data(); }
  bool is_lossless() const override { return is_lossless_; }
  void restore(std::byte* original) const override {
    for (int64_t i = 0; i < stack_.count; ++i) {
      kernels::unpack(stack_.layout, memory_.data<T>() + i * stack_.packed_stride,
                      reinterpret_cast<T*>(original) + i * stack_.stride);
    }
  }

  const kernels::Pairing* pairing_for(int64_t rows) const {
    const kernels::RightLayout& layout = stack_.layout;
    if (stack_.count != 1 || !kernels::pairing_pays(rows, layout.columns, layout.depth)) return nullptr;
    std::call_once(paired_, [&] {
      pairing_ = kernels::paired_kernel()->pair(memory_.data<float>(), layout.depth, layout.columns);
    });
    return pairing_ ? &*pairing_ : nullptr;
  }

 private:
  MatrixStack<T> stack_;
  Memory memory_;
  bool is_lossless_;
  mutable std::once_flag paired_;
  mutable std::optional<kernels::Pairing> pairing_;
};

template <class T>
std::shared_ptr<const Packing> packed_weights(const Tensor& matrices, int64_t taps) {
  const DType dtype = matrices.dtype();
  const std::string key = text("panels of {}: {} {} {} at {}, {} taps", kernels::panel_width<T>(), dtype,
                               matrices.sizes(), matrices.strides(), matrices.offset(), taps);
  return matrices.storage().buffer()->packed(key, [&](const std::byte* original) {
    const MatrixStack<T> stack(matrices, taps);
    const std::byte* first = original + matrices.offset() * element_size(dtype);
    const size_t bytes = span_in_bytes(dtype, matrices.sizes(), matrices.strides());
    if (dtype == product_dtype(dtype)) {
      const bool is_whole = bytes == matrices.storage().size() && TensorSpec(matrices).is_dense();
      return std::make_shared<const PackedWeights<T>>(stack, reinterpret_cast<const T*>(first), is_whole);
    }
    const int64_t count = static_cast<int64_t>(bytes) / element_size(dtype);
    const Memory widened(count * sizeof(T));
    convert(first, dtype, 1, widened.data(), product_dtype(dtype), 1, count);
    return std::make_shared<const PackedWeights<T>>(stack, widened.data<T>(), false);
  });
}

void check_operand(Args args, size_t index, const char* name, const Shape& sizes) {
  if (!args.has(index)) return;
  const TensorSpec operand = args.spec(index);
  check_same_dtype(name, operand.dtype, "the input", DType::Float32);
  if (operand.sizes != sizes) fail("{} is {}, expected {}", name, operand.sizes, sizes);
}

}  // namespace

PackedMatrices::PackedMatrices(const Tensor& matrices, Steps& steps, int64_t taps) {
  const DType dtype = product_dtype(matrices.dtype());
  with_product_type(dtype, [&]<class T>(T) {
    const bool is_weight = matrices.storage().is_weight();
    const Tensor source =
        is_weight || matrices.dtype() == dtype ? matrices : steps.contiguous(matrices, dtype);
    const MatrixStack<T> stack(source, taps);
    stride_ = stack.count == 1 ? 0 : stack.packed_stride;
    if (is_weight) {
      packing_ = packed_weights<T>(source, taps);
      weights_ = static_cast<const PackedWeights<T>&>(*packing_).data();
      return;
    }
    temporary_ = steps.temporary(TensorSpec(dtype, {stack.packed_size()}));
    steps.add(
        [stack, source, packed = temporary_] { stack.pack(source.data<T>(), packed.mutable_data<T>()); });
  });
}

const kernels::Pairing* PackedMatrices::pairing_for(int64_t rows) const {
  const auto* weights = dynamic_cast<const PackedWeights<float>*>(packing_.get());
  return weights ? weights->pairing_for(rows) : nullptr;
}

Tensor as_rows(const Tensor& tensor, DType dtype, Steps& steps) {
  const int64_t columns = tensor.size(-1);
  const int64_t rows = element_count(Sizes(tensor.sizes().begin(), tensor.sizes().end() - 1));
  if (tensor.dtype() == dtype && (columns == 1 || tensor.stride(-1) == 1)) {
    if (const auto strides = view_strides(TensorSpec(tensor), {rows, columns})) {
      return tensor.view({rows, columns}, ir::hints(*strides), tensor.offset());
    }
  }
  const Tensor copy = steps.contiguous(tensor, dtype);
  return copy.view({rows, columns}, {columns, 1}, copy.offset());
}

EpilogueTensors EpilogueTensors::of_fused(Args args) {
  const auto optional = [&](size_t index) { return args.has(index) ? args.tensor(index) : Tensor(); };
  return {optional(kScale),
          optional(kBias),
          optional(kResidual),
          {static_cast<kernels::LaneCode>(args.integer(kActivation)), static_cast<float>(args.real(kA)),
           static_cast<float>(args.real(kB))}};
}

void EpilogueTensors::make_vectors_contiguous(DType dtype, Steps& steps) {
  if (scale) scale = steps.contiguous(scale, dtype);
  if (bias) bias = steps.contiguous(bias, dtype);
}

void check_fused_epilogue(Args args, const TensorSpec& result, Dim channels) {
  if (result.dtype != DType::Float32) fail("the input is {}, expected float32", result.dtype);
  check_operand(args, kScale, "scale", {channels});
  check_operand(args, kBias, "bias", {channels});
  check_operand(args, kResidual, "residual", result.sizes);
  const int64_t code = args.integer(kActivation);
  if (code < 0 || code >= static_cast<int64_t>(kernels::LaneCode::Add))
    fail("there is no activation {}", code);
}

void check_same_dtype(const char* name, DType dtype, const char* other_name, DType other) {
  if (dtype != other) fail("{} is {} but {} is {}: the dtypes must match", name, dtype, other_name, other);
}

}  // namespace rl::ops
