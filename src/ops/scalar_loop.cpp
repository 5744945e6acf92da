#include "ops/scalar_loop.h"

#include <vector>

#include "base/convert.h"
#include "base/parallel.h"
#include "base/strided_loop.h"

namespace rl::ops {
namespace {

constexpr int64_t kBlock = 256;
constexpr int64_t kGrain = 8192;

struct alignas(64) Block {
  std::byte bytes[kBlock * sizeof(Complex128)];
};

class LoopStep {
 public:
  LoopStep(const ScalarLoop& loop, std::span<const Value> operands, DType common, const Tensor& output)
      : loop_(loop), common_(common), tensors_(gather(operands, output)), walk_(tensors_) {}

  void operator()() const {
    std::byte* output = tensors_[0].mutable_data();
    parallel_ranges(walk_.count(), kGrain, [&](int64_t begin, int64_t end) {
      walk_.for_each_run(begin, end, [&](const int64_t* offsets, int64_t length) {
        for (int64_t done = 0; done < length; done += kBlock) {
          run_block(output, offsets, done, std::min(kBlock, length - done));
        }
      });
    });
  }

 private:
  // A number is repeated over a whole block once, and then read as it lies.
  std::vector<Tensor> gather(std::span<const Value> operands, const Tensor& output) {
    std::vector<Tensor> tensors = {output};
    for (size_t i = 0; i < loop_.arity; ++i) {
      is_number_[i + 1] = !operands[i].is_tensor();
      if (operands[i].is_tensor()) {
        tensors.push_back(operands[i].tensor());
        continue;
      }
      const Tensor block = Tensor::empty(loop_.operand, {std::min(kBlock, output.numel())});
      convert(number_as_tensor(operands[i], common_).data(), common_, 0, block.mutable_data(), loop_.operand,
              1, block.numel());
      tensors.push_back(block.view({}, {}, 0));
    }
    return tensors;
  }

  int64_t byte_offset(size_t index, const int64_t* offsets, int64_t done) const {
    return (offsets[index] + done * walk_.stride(index)) * element_size(tensors_[index].dtype());
  }

  const void* read(size_t index, const std::byte* first, int64_t count, Block& block) const {
    if (is_number_[index]) return tensors_[index].data();
    DType dtype = tensors_[index].dtype();
    int64_t stride = walk_.stride(index);
    Block cast;
    if (dtype != common_ && common_ != loop_.operand) {
      convert(first, dtype, stride, cast.bytes, common_, 1, count);
      first = cast.bytes;
      dtype = common_;
      stride = 1;
    }
    if (dtype == loop_.operand && stride == 1) return first;
    convert(first, dtype, stride, block.bytes, loop_.operand, 1, count);
    return block.bytes;
  }

  void run_block(std::byte* output, const int64_t* offsets, int64_t done, int64_t count) const {
    Block blocks[1 + ScalarLoop::kMaxArity];
    const void* operands[ScalarLoop::kMaxArity];
    for (size_t i = 1; i <= loop_.arity; ++i) {
      operands[i - 1] = read(i, tensors_[i].data() + byte_offset(i, offsets, done), count, blocks[i]);
    }
    output += byte_offset(0, offsets, done);
    const DType dtype = tensors_[0].dtype();
    loop_.run(operands, dtype == loop_.result ? output : blocks[0].bytes, count);
    if (dtype != loop_.result) convert(blocks[0].bytes, loop_.result, 1, output, dtype, 1, count);
  }

  ScalarLoop loop_;
  DType common_;
  bool is_number_[1 + ScalarLoop::kMaxArity] = {};
  std::vector<Tensor> tensors_;  // the output, then the operands
  StridedLoop walk_;
};

}  // namespace

Tensor number_as_tensor(const Value& number, DType dtype) {
  Tensor tensor = Tensor::empty(dtype, {});
  if (number.is_int()) {
    const int64_t value = number.to_int();
    convert(&value, DType::Int64, 1, tensor.mutable_data(), dtype, 1, 1);
  } else {
    const Complex parts = number.to_complex();
    const Complex128 value(parts.real, parts.imag);
    convert(&value, DType::Complex128, 1, tensor.mutable_data(), dtype, 1, 1);
  }
  return tensor;
}

void bind_scalar_loop(const ScalarLoop& loop, std::span<const Value> operands, DType common,
                      const Tensor& output, Steps& steps) {
  steps.add(LoopStep(loop, operands, common, output));
}

}  // namespace rl::ops
