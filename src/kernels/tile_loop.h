#pragma once

#include "base/strided_loop.h"

namespace rl::kernels {

// Walks a strided loop in tiles of rows, on several threads if that pays. A row runs along the loop's
// innermost axis. Tiles let a kernel stay in one call when rows are short, as they are in channels-last.
class TileLoop {
 public:
  struct Tile {
    const int64_t* offsets;  // of each operand's first element
    int64_t rows;
    int64_t length;
  };
  using Visit = FunctionRef<void(const Tile&)>;

  struct Limits {
    int64_t elements;  // in a tile
    int64_t length;    // of its rows
    int64_t grain;     // the fewest elements that are worth a thread
  };

  // Rows follow each other along `row_axis`. If the loop has no such axis, a tile is one row.
  TileLoop(const StridedLoop& loop, size_t operands, Limits limits, size_t row_axis = 1);

  int64_t stride(size_t operand) const { return strides_[operand]; }
  int64_t row_stride(size_t operand) const { return strides_[operands_ + operand]; }

  void run(Visit visit) const {
    static constexpr int64_t kOrigin[StridedLoop::kMaxOperands] = {};
    tiles_ == 1 ? visit({kOrigin, rows_, length_}) : run_many(visit);
  }

 private:
  void add_axis(const StridedLoop& loop, size_t axis, int64_t step);
  void run_many(Visit visit) const;
  void run_range(int64_t begin, int64_t end, Visit visit) const;

  size_t operands_;
  int64_t length_;
  int64_t rows_;
  int64_t tile_length_;
  int64_t tile_rows_;
  int64_t tiles_ = 1;
  int64_t grain_;
  Sizes strides_;
  // For each axis, innermost first: how many tiles lie along it, and each operand's step between them.
  Sizes counts_;
  SmallVector<int64_t, 18> steps_;
};

}  // namespace rl::kernels
