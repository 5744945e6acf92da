#include "kernels/strided_copy.h"

#include <cstring>

#include "base/convert.h"
#include "kernels/transpose.h"

namespace rl::kernels {
namespace {

constexpr size_t kTo = 0;
constexpr size_t kFrom = 1;
constexpr int64_t kGrain = 1 << 15;

// The axis along which the source's elements are adjacent, if the target's are so along another; or zero.
size_t crossing_axis(const StridedLoop& loop) {
  if (loop.stride(kFrom) <= 1) return 0;
  for (size_t axis = 1; axis < loop.rank(); ++axis) {
    if (loop.stride(kFrom, axis) == 1) return axis;
  }
  return 0;
}

TileLoop plan_tiles(const StridedLoop& loop) {
  // Square tiles use whole cache lines on both sides of a transposition.
  if (const size_t axis = crossing_axis(loop)) return {loop, 2, {4096, 64, kGrain}, axis};
  return {loop, 2, {16384, 16384, kGrain}};
}

// Repeats the element at the start of `bytes` by doubling what is there.
void repeat_first(std::byte* bytes, int64_t element, int64_t total) {
  for (int64_t done = element; done < total; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  }
}

}  // namespace

StridedCopy::StridedCopy(const Tensor& from, const Tensor& to)
    : StridedCopy(StridedLoop({to, from}), from.dtype(), to.dtype()) {}

StridedCopy::StridedCopy(const StridedLoop& loop, DType from, DType to)
    : from_dtype_(from),
      to_dtype_(to),
      from_size_(element_size(from)),
      to_size_(element_size(to)),
      method_(choose_method(loop, from, to)),
      tiles_(plan_tiles(loop)) {}

StridedCopy::Method StridedCopy::choose_method(const StridedLoop& loop, DType from, DType to) {
  if (loop.stride(kTo) != 1) return Method::Convert;
  if (from == to && element_size(to) == sizeof(float)) {
    if (loop.stride(kFrom) <= 1) return Method::Lanes;
    if (crossing_axis(loop)) return Method::Transpose;
  }
  constexpr int64_t kShortestFill = 32;
  return loop.stride(kFrom) == 0 && loop.size(0) >= kShortestFill ? Method::Fill : Method::Convert;
}

void StridedCopy::run(const std::byte* from, std::byte* to) const {
  tiles_.run([&](const TileLoop::Tile& tile) {
    copy_tile(from + tile.offsets[kFrom] * from_size_, to + tile.offsets[kTo] * to_size_, tile.rows,
              tile.length);
  });
}

void StridedCopy::copy_tile(const std::byte* from, std::byte* to, int64_t rows, int64_t length) const {
  const auto* from_floats = reinterpret_cast<const float*>(from);
  auto* to_floats = reinterpret_cast<float*>(to);
  if (method_ == Method::Lanes) {
    const LaneInput input{from_floats, tiles_.row_stride(kFrom), tiles_.stride(kFrom) == 0};
    identity_({}, &input, to_floats, rows, length, tiles_.row_stride(kTo));
    return;
  }
  if (method_ == Method::Transpose) {
    transpose(from_floats, tiles_.stride(kFrom), to_floats, tiles_.row_stride(kTo), length, rows);
    return;
  }
  const bool moves_bytes = from_dtype_ == to_dtype_ && tiles_.stride(kFrom) == 1 && tiles_.stride(kTo) == 1;
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* target = to + row * tiles_.row_stride(kTo) * to_size_;
    if (moves_bytes) {
      std::memmove(target, from + row * tiles_.row_stride(kFrom) * from_size_, length * to_size_);
      continue;
    }
    convert(from + row * tiles_.row_stride(kFrom) * from_size_, from_dtype_, tiles_.stride(kFrom), target,
            to_dtype_, tiles_.stride(kTo), method_ == Method::Fill ? 1 : length);
    if (method_ == Method::Fill) repeat_first(target, to_size_, length * to_size_);
  }
}

}  // namespace rl::kernels
