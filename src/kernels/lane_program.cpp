#include "kernels/lane_program.h"

#include <bit>

#include "base/error.h"

namespace rl::kernels {
namespace {

// A few buffers of this size and the tile's inputs fit in 32 KB together.
constexpr int64_t kBufferFloats = 1024;

TileLoop::Limits tile_limits(std::span<const LaneInstruction> instructions) {
  // A thread is worth waking for some microseconds of work.
  constexpr int64_t kAdditionsPerThread = 1 << 15;
  int64_t cost = 0;
  for (const LaneInstruction& instruction : instructions)
    cost += is_transcendental(instruction.op.code) ? 4 : 1;
  const int64_t elements = instructions.size() == 1 ? 8 * kBufferFloats : kBufferFloats;
  return {elements, elements, kAdditionsPerThread / cost};
}

}  // namespace

LaneProgram::LaneProgram(const StridedLoop& loop, size_t inputs,
                         std::span<const LaneInstruction> instructions)
    : inputs_(inputs), tiles_(loop, inputs + 1, tile_limits(instructions)) {
  RL_ASSERT(inputs <= kMaxInputs && instructions.size() <= kMaxInstructions && loop.stride(0) == 1);
  size_t last_reader[kMaxInputs + kMaxInstructions] = {};
  for (size_t i = 0; i < instructions.size(); ++i) {
    for (int k = 0; k < arity(instructions[i].op.code); ++k) last_reader[instructions[i].operands[k]] = i;
  }
  for (size_t i = 0; i < instructions.size(); ++i) {
    uint32_t busy = 0;
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (last_reader[inputs + earlier] > i) busy |= 1U << instructions_[earlier].buffer;
    }
    const auto buffer = static_cast<size_t>(std::countr_one(busy));
    instructions_.push_back({instructions[i], lane_function(instructions[i].op.code), buffer});
  }
}

void LaneProgram::run(const float* const* inputs, float* output) const {
  tiles_.run([&](const TileLoop::Tile& tile) { run_tile(inputs, output, tile); });
}

void LaneProgram::run_tile(const float* const* inputs, float* output, const TileLoop::Tile& tile) const {
  alignas(64) float buffers[kMaxInstructions - 1][kBufferFloats];
  LaneInput values[kMaxInputs + kMaxInstructions];
  LaneInput* next = values;
  for (size_t i = 1; i <= inputs_; ++i) {
    *next++ = {inputs[i - 1] + tile.offsets[i], tiles_.row_stride(i), tiles_.stride(i) == 0};
  }
  for (const Bound& instruction : instructions_) {
    const bool is_last = &instruction == &instructions_.back();
    float* result = is_last ? output + tile.offsets[0] : buffers[instruction.buffer];
    const int64_t row_stride = is_last ? tiles_.row_stride(0) : tile.length;
    LaneInput operands[3];
    bool has_no_gaps = row_stride == tile.length;
    for (int k = 0; k < arity(instruction.op.code); ++k) {
      // Field by field: a wider load of what was just stored in parts would stall.
      const LaneInput& value = values[instruction.operands[k]];
      operands[k].data = value.data;
      operands[k].row_stride = value.row_stride;
      operands[k].repeats = value.repeats;
      has_no_gaps &= value.row_stride == (value.repeats ? 0 : tile.length);
    }
    const int64_t rows = has_no_gaps ? 1 : tile.rows;
    const int64_t length = has_no_gaps ? tile.rows * tile.length : tile.length;
    instruction.function(instruction.op, operands, result, rows, length, row_stride);
    *next++ = {result, row_stride, false};
  }
}

}  // namespace rl::kernels
