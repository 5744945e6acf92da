#pragma once

#include "kernels/lane_op.h"
#include "kernels/tile_loop.h"

namespace rl::kernels {

// Broadcasts and converts one tensor into another that it does not overlap. Only their geometry is kept.
class StridedCopy {
 public:
  StridedCopy(const Tensor& from, const Tensor& to);

  void run(const std::byte* from, std::byte* to) const;

 private:
  enum class Method : uint8_t {
    Lanes,      // four-byte elements, in runs or repeated
    Transpose,  // four-byte elements, adjacent along different axes in the two tensors
    Fill,       // one element for each run
    Convert,
  };

  StridedCopy(const StridedLoop& loop, DType from, DType to);
  static Method choose_method(const StridedLoop& loop, DType from, DType to);
  void copy_tile(const std::byte* from, std::byte* to, int64_t rows, int64_t length) const;

  DType from_dtype_;
  DType to_dtype_;
  int64_t from_size_;
  int64_t to_size_;
  Method method_;
  LaneFunction identity_ = lane_function(LaneCode::Identity);
  TileLoop tiles_;
};

}  // namespace rl::kernels
