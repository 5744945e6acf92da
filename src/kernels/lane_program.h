#pragma once

#include <span>
#include <vector>

#include "kernels/lane_op.h"
#include "kernels/tile_loop.h"

namespace rl::kernels {

// Operands number the program's inputs first, then the results of its instructions.
struct LaneInstruction {
  LaneOp op;
  uint8_t operands[3] = {};
};

// Float32 instructions that run in one pass over memory: all of them on one tile, which stays in the L1
// cache, then all on the next. The last one's result is the output.
class LaneProgram {
 public:
  static constexpr size_t kMaxInputs = StridedLoop::kMaxOperands - 1;
  static constexpr size_t kMaxInstructions = 16;

  // `loop` is over the output and then the inputs. Along its innermost axis, the output's stride must be
  // one, and each input's one or zero.
  LaneProgram(const StridedLoop& loop, size_t inputs, std::span<const LaneInstruction> instructions);

  void run(const float* const* inputs, float* output) const;

 private:
  struct Bound : LaneInstruction {
    LaneFunction function;
    size_t buffer;  // where its result goes, unless it is the last
  };

  void run_tile(const float* const* inputs, float* output, const TileLoop::Tile& tile) const;

  size_t inputs_;
  SmallVector<Bound, 2> instructions_;
  TileLoop tiles_;
};

}  // namespace rl::kernels
