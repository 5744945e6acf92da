// A packed batch holds step 0 of every sequence, then step 1 of those that have one, and so on. The
// sequences are sorted longest first, and batch_sizes counts those present at each step.
#include <numeric>

#include "base/convert.h"
#include "ops/packed_batch.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// For counts in decreasing order: how many exceed 0, how many exceed 1, and so on. This turns lengths
// into batch sizes, and back.
Tensor conjugate(std::span<const int64_t> counts) {
  Tensor result = Tensor::empty(DType::Int64, {counts.front()});
  int64_t* items = result.mutable_data<int64_t>();
  size_t exceeding = counts.size();
  for (int64_t level = 0; level < counts.front(); ++level) {
    while (counts[exceeding - 1] <= level) --exceeding;
    items[level] = static_cast<int64_t>(exceeding);
  }
  return result;
}

Tensor swap_leading_axes(const Tensor& tensor) {
  Sizes sizes = tensor.sizes();
  Sizes strides = tensor.strides();
  std::swap(sizes[0], sizes[1]);
  std::swap(strides[0], strides[1]);
  return tensor.view(sizes, strides, tensor.offset());
}

// Calls visit(packed rows, padded rows) for each step. `padded` is [steps, batch, ...].
void for_each_step(const Tensor& packed, const Tensor& padded, std::span<const int64_t> batch_sizes,
                   FunctionRef<void(const Tensor&, const Tensor&)> visit) {
  if (packed.numel() == 0) return;
  const Sizes padded_strides(padded.strides().begin() + 1, padded.strides().end());
  Sizes sizes = packed.sizes();
  int64_t row = 0;
  for (int64_t step = 0; step < std::ssize(batch_sizes); ++step) {
    sizes[0] = batch_sizes[step];
    visit(packed.view(sizes, packed.strides(), packed.offset() + row * packed.stride(0)),
          padded.view(sizes, padded_strides, padded.offset() + step * padded.stride(0)));
    row += batch_sizes[step];
  }
}

Value pack(Args args) {
  const Tensor& input = args.tensor(0);
  if (input.rank() < 2 || input.numel() == 0) {
    fail("input must have steps and a batch, and not be empty, but is {}", input.sizes());
  }
  const Tensor padded = args.flag(2) ? swap_leading_axes(input) : input;
  check_counts_spec("lengths", args.spec(1));
  const Tensor lengths = converted(args.tensor(1), DType::Int64);
  if (lengths.numel() != padded.size(1)) {
    fail("there are {} lengths for a batch of {}", lengths.numel(), padded.size(1));
  }
  const std::span<const int64_t> counts = decreasing_counts("lengths", lengths);
  if (counts.front() > padded.size(0)) {
    fail("a length of {} exceeds the input's {} steps", counts.front(), padded.size(0));
  }
  const Tensor batch_sizes = conjugate(counts);
  Sizes sizes(padded.sizes().begin() + 1, padded.sizes().end());
  sizes[0] = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  const Tensor packed = Tensor::empty(input.dtype(), sizes);
  for_each_step(packed, padded, decreasing_counts("batch_sizes", batch_sizes),
                [](const Tensor& to, const Tensor& from) { copy_elements(from, to); });
  return Value::tuple({packed, batch_sizes});
}

void fill_with(const Tensor& tensor, const Value& number) {
  const Tensor scalar = Tensor::empty(number.is_int() ? DType::Int64 : DType::Complex128, {});
  if (number.is_int()) {
    *scalar.mutable_data<int64_t>() = number.to_int();
  } else {
    *scalar.mutable_data<Complex>() = number.to_complex();
  }
  copy_elements(scalar, tensor);
}

Value pad_packed(Args args) {
  const Tensor& packed = args.tensor(0);
  if (packed.rank() == 0) fail("data must have at least one dimension");
  check_counts_spec("batch_sizes", args.spec(1));
  const Tensor batch_sizes = converted(args.tensor(1), DType::Int64);
  const std::span<const int64_t> counts = checked_batch_sizes(batch_sizes, packed.size(0));
  const int64_t steps = args.integer(4) > 0 ? args.integer(4) : std::ssize(counts);
  if (steps < std::ssize(counts)) {
    fail("total_length {} is less than the longest sequence's {}", steps, counts.size());
  }
  Sizes sizes = packed.sizes();
  sizes[0] = counts.front();
  sizes.insert_at(0, steps);
  const Tensor padded = Tensor::empty(packed.dtype(), sizes);
  fill_with(padded, args[3]);
  for_each_step(packed, padded, counts,
                [](const Tensor& from, const Tensor& to) { copy_elements(from, to); });
  return Value::tuple({args.flag(2) ? swap_leading_axes(padded) : padded, conjugate(counts)});
}

}  // namespace

void declare_packed_sequences(Table& table) {
  table.function(
      "aten::_pack_padded_sequence(Tensor input, Tensor lengths, bool batch_first) -> (Tensor, Tensor)",
      pack);
  table.function(
      "aten::_pad_packed_sequence(Tensor data, Tensor batch_sizes, bool batch_first, Scalar padding_value, int total_length) -> (Tensor, Tensor)",
      pad_packed);
  table.composite(
      "aten::pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0., "
      "str padding_side=\"right\") -> Tensor",
      R"(
    if len(sequences) == 0:
        raise RuntimeError("expected at least one sequence")
    if padding_side != "left" and padding_side != "right":
        raise RuntimeError("padding_side must be 'left' or 'right', found '{}'".format(padding_side))
    first = sequences[0]
    longest = max([sequence.size(0) for sequence in sequences])
    rows: List[Tensor] = []
    for sequence in sequences:
        gap = first.new_full([longest - sequence.size(0)] + first.size()[1:], padding_value)
        row = sequence.to(first.dtype).expand([sequence.size(0)] + first.size()[1:])
        rows.append(torch.cat([gap, row] if padding_side == "left" else [row, gap]))
    return torch.stack(rows, 0 if batch_first else 1))");
}

}  // namespace rl::ops
