// Sorting, searching and counting. Every sort is stable, and puts NaN above all numbers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "ops/indexed.h"
#include "ops/table.h"

namespace rl::ops {
namespace {

// The wide dtype in which values are compared.
DType key_dtype(DType dtype) {
  if (is_complex(dtype)) fail("complex numbers have no order");
  return is_floating(dtype) ? DType::Float64 : DType::Int64;
}

template <class Key>
bool precedes(Key a, Key b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

Specs ranking_rule(Args args) {
  Shape sizes = args.spec(0).sizes;
  key_dtype(args.spec(0).dtype);
  if (sizes.empty() || args.dim(1) < 0 || args.dim(1) > sizes.back()) {
    fail("cannot take {} elements from rows of {}", args.dim(1), sizes.empty() ? 0 : sizes.back());
  }
  sizes.back() = args.dim(1);
  return TensorSpec(DType::Int64, sizes);
}

// Begins `order` with the positions of the first `wanted` keys.
template <class Key>
void rank_row(const Key* keys, std::span<int64_t> order, int64_t wanted, bool descending) {
  const auto comes_first = [=](int64_t a, int64_t b) {
    if (precedes(keys[a], keys[b])) return !descending;
    return precedes(keys[b], keys[a]) ? descending : a < b;
  };
  std::iota(order.begin(), order.end(), 0);
  std::nth_element(order.begin(), order.begin() + wanted, order.end(), comes_first);
  std::sort(order.begin(), order.begin() + wanted, comes_first);
}

void ranking(Args args, Outputs outputs, Steps& steps) {
  constexpr int64_t kGrain = 2048;
  const Tensor keys = steps.contiguous(args.tensor(0), key_dtype(args.tensor(0).dtype()));
  const Tensor order = steps.temporary({DType::Int64, ir::to_shape(keys.sizes())});
  steps.add([keys, order, wanted = args.integer(1), descending = args.flag(2)] {
    const int64_t length = keys.size(-1);
    int64_t* positions = order.mutable_data<int64_t>();
    parallel_ranges(keys.numel() / length, kGrain / length + 1, [&](int64_t begin, int64_t end) {
      for (int64_t start = begin * length; start < end * length; start += length) {
        const std::span<int64_t> row(positions + start, length);
        if (keys.dtype() == DType::Int64) {
          rank_row(keys.data<int64_t>() + start, row, wanted, descending);
        } else {
          rank_row(keys.data<double>() + start, row, wanted, descending);
        }
      }
    });
  });
  steps.copy(narrowed(order, order.rank() - 1, 0, args.integer(1)), outputs[0]);
}

void declare_sorts(Table& table) {
  table.kernel("relight::ranking(Tensor rows, int k, bool descending) -> Tensor", ranking_rule, ranking);
  table.composite(
      "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)",
      R"(
    order = ops.relight.ranking(torch.atleast_1d(self).transpose(dim, -1), k, largest)
    indices = order.transpose(dim, -1).contiguous() if self.dim() > 0 else order.new_zeros([])
    return self.gather(dim, indices), indices)");
  table.composite(
      "aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
      R"(
    values, indices = torch.topk(self, torch.atleast_1d(self).size(dim), dim, descending)
    return ops.relight.laid_out_like(values, self), ops.relight.laid_out_like(indices, self))");
  table.composite(
      "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)",
      "return torch.sort(self, dim, descending)");
  const char* indices_only = "return torch.sort(self, dim, descending)[1]";
  table.composite("aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor", indices_only);
  table.composite(
      "aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor",
      indices_only);
  table.composite("aten::msort(Tensor self) -> Tensor", "return torch.sort(self, 0)[0]");
  table.composite(
      "aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
      R"(
    order = torch.topk(self, k, dim, False)[1]
    indices = order.narrow(dim, k - 1, 1).contiguous() if self.dim() > 0 else order
    values = self.gather(dim, indices)
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim)))");
}

Specs search_rule(Args args) {
  const TensorSpec sorted = args.spec(0);
  const TensorSpec wanted = args.spec(1);
  key_dtype(sorted.dtype);
  const bool is_batch = sorted.rank() > 1 && sorted.rank() == wanted.rank() &&
                        std::equal(sorted.sizes.begin(), sorted.sizes.end() - 1, wanted.sizes.begin());
  if (sorted.rank() != 1 && !is_batch)
    fail("values of shape {} do not fit sorted rows of shape {}", wanted.sizes, sorted.sizes);
  return TensorSpec(DType::Int64, wanted.sizes);
}

template <class Key>
void search_rows(const Tensor& sorted, const Tensor& wanted, bool right, int64_t* places) {
  const int64_t length = sorted.size(-1);
  const int64_t per_row = sorted.rank() == 1 ? wanted.numel() : wanted.size(-1);
  for (int64_t i = 0; i < wanted.numel(); ++i) {
    const Key* row = sorted.data<Key>() + i / per_row * length;
    const Key value = wanted.data<Key>()[i];
    places[i] = std::partition_point(row, row + length,
                                     [=](Key key) { return !(right ? key > value : key >= value); }) -
                row;
  }
}

void search(Args args, Outputs outputs, Steps& steps) {
  const DType dtype = key_dtype(args.tensor(0).dtype());
  const Tensor sorted = steps.contiguous(args.tensor(0), dtype);
  const Tensor wanted = steps.contiguous(args.tensor(1), dtype);
  steps.add([=, places = outputs[0], right = args.flag(2)] {
    (dtype == DType::Int64 ? search_rows<int64_t> : search_rows<double>)(sorted, wanted, right,
                                                                         places.mutable_data<int64_t>());
  });
}

void declare_searches(Table& table) {
  const char* options = "*, bool out_int32=False, bool right=False";
  table.kernel("relight::search(Tensor sorted, Tensor values, bool right) -> Tensor", search_rule, search);
  table.composite(
      text(
          "aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, {}, str? side=None, Tensor? sorter=None) -> Tensor",
          options),
      R"(
    edge = ("right" if right else "left") if side is None else side
    if edge != "right" and (edge != "left" or right):
        raise RuntimeError("side must be 'left' or 'right', and agree with right; found '{}'".format(edge))
    rows = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    dtype = torch.result_type(rows, self)
    return ops.relight.search(rows.to(dtype), self.to(dtype), edge == "right").to(3 if out_int32 else 4))");
  table.composite(
      text(
          "aten::searchsorted.Scalar(Tensor sorted_sequence, Scalar self, {}, str? side=None, Tensor? sorter=None) -> Tensor",
          options),
      R"(
    value = torch.scalar_tensor(self, dtype=torch.result_type(sorted_sequence, self))
    return torch.searchsorted(sorted_sequence, value, out_int32=out_int32, right=right, side=side, sorter=sorter))");
  for (const char* type : {"Tensor", "Scalar"}) {
    table.composite(text("aten::bucketize.{0}({0} self, Tensor boundaries, {1}) -> Tensor", type, options),
                    "return torch.searchsorted(boundaries, self, out_int32=out_int32, right=right)");
  }
  const char* flags = "*, bool assume_unique=False, bool invert=False";
  table.composite(
      text("aten::isin.Tensor_Tensor(Tensor elements, Tensor test_elements, {}) -> Tensor", flags), R"(
    known = torch.msort(torch.masked_select(test_elements, test_elements == test_elements))
    found = torch.searchsorted(known, elements) != torch.searchsorted(known, elements, right=True)
    return torch.logical_not(found) if invert else found)");
  table.composite(
      "aten::isin.Scalar_Tensor(Scalar element, Tensor test_elements, *, bool assume_unique=False, bool invert=False) -> Tensor",
      "return (test_elements != element).all() if invert else (test_elements == element).any()");
  table.composite(text("aten::isin.Tensor_Scalar(Tensor elements, Scalar test_element, {}) -> Tensor", flags),
                  "return elements != test_element if invert else elements == test_element");
}

// Each gives the distinct items, the place of each input among them, and their counts.
void declare_unique(Table& table) {
  table.composite("relight::runs(Tensor rows) -> (Tensor, Tensor, Tensor)", R"(
    changes = (rows[1:] != rows[:-1]).unsqueeze(-1).flatten(1).any(1)
    starts = torch.cat([changes.new_ones([min(rows.size(0), 1)]), changes])
    inverse = starts.cumsum(0) - 1
    return rows[starts], inverse, torch.bincount(inverse))");
  table.composite(
      "aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? dim=None) -> "
      "(Tensor, Tensor, Tensor)",
      R"(
    if dim is not None and self.dim() > 1:
        values, inverse, counts = ops.relight.runs(self.transpose(0, dim))
        return values.transpose(0, dim), inverse, counts
    values, inverse, counts = ops.relight.runs(self.flatten())
    return values, inverse.view_as(self) if return_inverse else inverse[:0], counts if return_counts else counts[:0])");
  table.composite(
      "aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False) -> "
      "(Tensor, Tensor, Tensor)",
      R"(
    ascending, order = torch.sort(self.flatten())
    values, places, counts = ops.relight.runs(ascending)
    inverse = places.scatter(0, order, places).view_as(self) if return_inverse or return_counts else places[:0]
    return values, inverse, counts if return_counts else counts[:0])");
  table.composite(
      "aten::_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)", R"(
    values, inverse, counts = torch._unique2(self, sorted, return_inverse)
    return values, inverse)");
  table.composite(
      "aten::unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool return_counts=False) -> "
      "(Tensor, Tensor, Tensor)",
      R"(
    rows = self.movedim(dim, 0)
    keys = rows.unsqueeze(-1).flatten(1)
    order = torch.arange(keys.size(0))
    for column in range(keys.size(1) - 1, -1, -1):
        order = order[keys.select(1, column)[order].argsort()]
    values, places, counts = ops.relight.runs(rows[order])
    return values.movedim(0, dim), places.scatter(0, order, places), counts)");
}

}  // namespace

void declare_sorting(Table& table) {
  declare_sorts(table);
  declare_searches(table);
  declare_unique(table);
  table.composite("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor", R"(
    if self.dim() != 1 or self.is_floating_point() or minlength < 0:
        raise RuntimeError("expected a vector of integers and a minlength that is not negative")
    if self.numel() == 0:
        return torch.zeros([minlength], dtype=4)
    amounts = torch.ones_like(self, dtype=4) if weights is None else weights.to(6 if weights.dtype == 6 else 7)
    return amounts.new_zeros([max(int(self.max()) + 1, minlength)]).index_add(0, self.to(4), amounts))");
}

}  // namespace rl::ops
