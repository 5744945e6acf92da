#include "kernels/attention.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/parallel.h"
#include "kernels/attention_block.h"
#include "kernels/transpose.h"

namespace rl::kernels {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();
// Multiply-adds that take about as long as handing a task to another thread.
constexpr int64_t kWorkForThreads = 100'000;

// A table, since a branch on a mask is hard to predict.
float bias_of(uint8_t seen) {
  static constexpr float kBiases[] = {kHidden, 0};
  return kBiases[seen != 0];
}

float bias_of(float bias) { return bias; }

int64_t offset_of(const MatrixBatch& matrices, const Sizes& index) {
  if (index.empty()) return 0;
  int64_t offset = index.back() / matrices.group * matrices.strides.back();
  for (size_t axis = 0; axis + 1 < index.size(); ++axis) offset += index[axis] * matrices.strides[axis];
  return offset;
}

// The rows of a mask that belong to one block of queries.
template <class T>
struct MaskRows {
  const T* first;
  int64_t count;
  int64_t stride;
  int64_t keys;

  // Padding masks are like this even when they were expanded in memory.
  bool are_alike() const {
    for (int64_t row = 1; row < count && stride != 0; ++row) {
      if (std::memcmp(first, first + row * stride, keys * sizeof(T)) != 0) return false;
    }
    return true;
  }

  int64_t keys_in_use(int64_t rows) const {
    int64_t used = 0;
    for (int64_t row = rows - 1; row >= 0; --row) {
      int64_t end = keys;
      while (end > used && bias_of(first[row * stride + end - 1]) == kHidden) --end;
      used = end;
    }
    return used;
  }

  ScoreBias bias_per_key(float* values) const {
    const int64_t used = keys_in_use(1);
    if (std::all_of(first, first + used, [](T item) { return bias_of(item) == 0; })) return {.keys = used};
    std::transform(first, first + used, values, [](T item) { return bias_of(item); });
    return {.keys = used, .values = values};
  }

  ScoreBias bias_per_query(float* values, int64_t key_stride) const {
    const int64_t used = keys_in_use(count);
    if (count < key_stride) std::fill_n(values, used * key_stride, 0);
    if constexpr (std::is_same_v<T, float>) {
      transpose(first, stride, values, key_stride, count, used);
    } else {
      for (int64_t key = 0; key < used; ++key) {
        for (int64_t row = 0; row < count; ++row)
          values[key * key_stride + row] = bias_of(first[row * stride + key]);
      }
    }
    return {.keys = used, .values = values, .key_stride = key_stride, .per_query = true};
  }
};

// A thread's memory. The floats follow it.
struct alignas(system::kAlignment) Workspace {
  // Heads mostly share a mask, so the last bias is kept.
  int64_t mask_offset = -1;
  int64_t queries = 0;
  ScoreBias bias;

  float* floats() { return reinterpret_cast<float*>(this + 1); }
};

class Schedule {
 public:
  Schedule(const Attention& attention, const AttentionData& data)
      : attention_(attention),
        data_(data),
        kernel_(attention_kernel()),
        vectors_((attention.queries + kernel_.lanes - 1) / kernel_.lanes),
        blocks_((attention.queries + kernel_.max_queries - 1) / kernel_.max_queries),
        heads_together_(has_mask() && !attention.batch.empty() ? attention.batch.back() : 1) {}

  int64_t tasks() const { return element_count(attention_.batch) * blocks_; }

  size_t workspace_bytes() const {
    const int64_t bias_size = has_mask() ? attention_.keys * kernel_.max_queries : 0;
    return sizeof(Workspace) + aligned_size((kernel_.workspace_size(attention_) + bias_size) * sizeof(float));
  }

  // Neighbouring tasks share their rows of the mask if there is one, and otherwise their keys and values.
  void run(int64_t task, Workspace& workspace) const {
    const int64_t number = task / heads_together_ % blocks_;
    const Sizes index =
        batch_index(task / heads_together_ / blocks_ * heads_together_ + task % heads_together_);
    const int64_t first = first_query(number);
    AttentionBlock block{
        .first_query = first,
        .queries = first_query(number + 1) - first,
        .query = data_.query + offset_of(attention_.query, index) + first * attention_.query.row_stride,
        .key = attention_.keys ? data_.key + offset_of(attention_.key, index) : nullptr,
        .value = attention_.keys ? data_.value + offset_of(attention_.value, index) : nullptr,
        .output = data_.output + offset_of(attention_.output, index) + first * attention_.output.row_stride,
        .workspace = workspace.floats()};
    block.bias = bias_for(block, index, workspace);
    kernel_.run(attention_, block);
  }

 private:
  bool has_mask() const { return attention_.mask_kind >= MaskKind::Boolean; }

  // Blocks differ by one vector at most, since a narrow one would use the registers poorly.
  int64_t first_query(int64_t block) const {
    return std::min(attention_.queries, vectors_ * block / blocks_ * kernel_.lanes);
  }

  Sizes batch_index(int64_t matrix) const {
    Sizes index(attention_.batch.size());
    for (size_t axis = index.size(); axis-- > 0;) {
      index[axis] = matrix % attention_.batch[axis];
      matrix /= attention_.batch[axis];
    }
    return index;
  }

  ScoreBias bias_for(const AttentionBlock& block, const Sizes& index, Workspace& workspace) const {
    if (attention_.mask_kind == MaskKind::None) return {.keys = attention_.keys};
    if (attention_.mask_kind == MaskKind::Causal) {
      return {.keys = std::min(attention_.keys, block.first_query + block.queries)};
    }
    const int64_t offset = offset_of(attention_.mask, index) + block.first_query * attention_.mask.row_stride;
    if (workspace.mask_offset != offset || workspace.queries != block.queries) {
      float* values = workspace.floats() + kernel_.workspace_size(attention_);
      workspace.mask_offset = offset;
      workspace.queries = block.queries;
      workspace.bias = attention_.mask_kind == MaskKind::Boolean
                           ? read_mask<uint8_t>(offset, block.queries, values)
                           : read_mask<float>(offset, block.queries, values);
    }
    return workspace.bias;
  }

  template <class T>
  ScoreBias read_mask(int64_t offset, int64_t queries, float* values) const {
    const MaskRows<T> rows{static_cast<const T*>(data_.mask) + offset, queries, attention_.mask.row_stride,
                           attention_.keys};
    if (rows.are_alike()) return rows.bias_per_key(values);
    return rows.bias_per_query(values, (queries + kernel_.lanes - 1) / kernel_.lanes * kernel_.lanes);
  }

  const Attention& attention_;
  const AttentionData& data_;
  AttentionKernel kernel_;
  int64_t vectors_;
  int64_t blocks_;
  int64_t heads_together_;
};

bool is_worth_threads(const Attention& attention) {
  // Fewer queries than this cost as much, since reading the keys and values takes the time.
  constexpr int64_t kFreeQueries = 8;
  const double scores = static_cast<double>(element_count(attention.batch)) *
                        static_cast<double>(std::max(attention.queries, kFreeQueries)) *
                        static_cast<double>(attention.keys);
  return scores * static_cast<double>(attention.width + attention.value_width) >= kWorkForThreads;
}

}  // namespace

void attend(const Attention& attention, const AttentionData& data) {
  const Schedule schedule(attention, data);
  const int workers = is_worth_threads(attention) ? worker_count() : 1;
  const size_t bytes = schedule.workspace_bytes();
  std::byte* memory = scratch(workers * bytes);
  for (int worker = 0; worker < workers; ++worker) new (memory + worker * bytes) Workspace;
  const auto run = [&](int64_t task, int worker) {
    schedule.run(task, *std::launder(reinterpret_cast<Workspace*>(memory + worker * bytes)));
  };
  const int64_t tasks = schedule.tasks();
  if (workers > 1) {
    parallel_for(tasks, run);
  } else {
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
  }
}

}  // namespace rl::kernels
