// Splits a product into tasks for threads and blocks for caches.
#include "kernels/gemm.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "kernels/gemm_panel.h"
#include "kernels/paired_gemm.h"

namespace rl::kernels {
namespace {

// Vector multiply-adds, some 30 us of them. With fewer, waking a thread costs more than it saves.
constexpr int64_t kWorkForThreads = 100'000;
// The part of a panel that one block of rows passes over, beside which the next part is being fetched.
constexpr int64_t kBlockDepth = 768;
// Each pass over the rows of the left operand serves at least this many columns.
constexpr int64_t kTaskColumns = 64;
// Weights up to this size stay in the second-level cache, so few rows are needed to pay for a pass over them.
constexpr int64_t kCachedBytes = 256 << 10;
constexpr int64_t kRowsForCached = 96;
constexpr int64_t kRowsForStreamed = 216;

// With fewer rows than this for each worker, paired products share out columns instead.
constexpr int64_t kRowsForOwnShare = 24;

// Cuts the depth into blocks of about equal size: some whole runs each, or a piece of one run.
class DepthBlocks {
 public:
  DepthBlocks(int64_t depth, std::span<const int64_t> runs)
      : depth_(depth), runs_(runs), run_length_(runs.empty() ? depth : depth / std::ssize(runs)) {
    if (run_length_ > kBlockDepth) {
      step_ = round_up(divide_up(run_length_, divide_up(run_length_, kBlockDepth)), kPairingPeriod);
    } else if (depth > kBlockDepth) {
      step_ = divide_up(std::ssize(runs), divide_up(depth, kBlockDepth)) * run_length_;
    } else {
      step_ = depth;
    }
  }

  int64_t size_at(int64_t k) const {
    return std::min(step_, step_ < run_length_ ? run_length_ - k % run_length_ : depth_ - k);
  }

  // Narrows the left operand to the block that starts at `k`.
  template <class T>
  void select(int64_t k, const T* left, Product<T>& block) const {
    block.depth = size_at(k);
    if (runs_.empty()) {
      block.left = left + k;
    } else {
      block.left = left + k % run_length_;
      block.run_offsets = runs_.subspan(k / run_length_, divide_up(block.depth, run_length_));
    }
  }

 private:
  int64_t depth_;
  std::span<const int64_t> runs_;
  int64_t run_length_;
  int64_t step_;
};

// The packed elements that the block of one panel at (`k`, `column`) reads.
template <class T>
std::span<const T> panel_block(const PanelKernel<T>& kernel, const Product<T>& product, int64_t k,
                               int64_t depth, int64_t column) {
  const int64_t columns = product.columns - column;
  const int64_t width = columns >= kernel.width ? kernel.width : round_up(columns, kernel.lanes);
  return {product.packed + column * product.depth + k * width, static_cast<size_t>(depth * width)};
}

// What to fetch during a pass over one block of one panel.
struct Lookahead {
  // The weights of the next pass, and `after` during the last.
  bool follows_weights = false;
  // Otherwise this is spread over all the passes.
  Upcoming after;
};

template <class T>
void multiply_blocks(const PanelKernel<T>& kernel, const Product<T>& product, const Lookahead& lookahead) {
  const DepthBlocks blocks(product.depth, product.run_offsets);
  Product<T> block = product;
  int64_t k = 0;
  do {
    blocks.select(k, product.left, block);
    const int64_t next_k = k + block.depth;
    const bool is_last = next_k == product.depth;
    block.accumulate = product.accumulate || k > 0;
    for (int64_t column = 0; column < product.columns; column += kernel.width) {
      block.columns = std::min(kernel.width, product.columns - column);
      block.packed = panel_block(kernel, product, k, block.depth, column).data();
      block.out = product.out + column;
      block.epilogue = is_last ? product.epilogue.at(0, column) : Epilogue<T>();
      block.column_terms = is_last && product.column_terms ? product.column_terms + column : nullptr;
      Upcoming upcoming = lookahead.after;
      if (!lookahead.follows_weights) {
        if (upcoming.bytes > 0)
          upcoming =
              upcoming.part(column / kernel.width, upcoming.bytes / divide_up(product.columns, kernel.width));
      } else if (column + kernel.width < product.columns) {
        upcoming = Upcoming::halves_of(panel_block(kernel, product, k, block.depth, column + kernel.width));
      } else if (!is_last) {
        upcoming = Upcoming::halves_of(panel_block(kernel, product, next_k, blocks.size_at(next_k), 0));
      }
      kernel.multiply(block, upcoming);
    }
    k = next_k;
  } while (k < product.depth);
}

// Tasks are numbered by product, then rows, then columns. A worker's contiguous share is thus some rows of
// the output, which the next layer finds in that core's cache, or some columns if the rows are one block.
struct Tasks {
  int64_t columns;  // of each task
  int64_t row_blocks;
  int64_t column_blocks;
  bool has_cached_weights;
};

template <class T>
Tasks plan_tasks(const PanelKernel<T>& kernel, const Product<T>& product, int64_t products, int64_t workers) {
  const bool is_cached = product.depth * product.columns * int64_t{sizeof(T)} <= kCachedBytes;
  const int64_t tiles = divide_up(product.rows, kernel.tile_rows);
  int64_t row_blocks = divide_up(product.rows, is_cached ? kRowsForCached : kRowsForStreamed);
  const bool whole_rows = is_cached && (workers == 1 || products * tiles >= 4 * workers);
  const int64_t columns = whole_rows ? product.columns : round_up(kTaskColumns, kernel.width);
  const int64_t column_blocks = divide_up(product.columns, columns);
  // Splitting the rows makes each worker read all the weights, and splitting the columns all the rows.
  const int64_t tasks = products * row_blocks * column_blocks;
  const bool is_uneven =
      round_up(tasks, workers) * columns * 16 > products * row_blocks * product.columns * 17;
  if (products < workers && (is_uneven || product.rows >= product.columns)) {
    row_blocks = std::min(tiles, round_up(row_blocks, divide_up(workers, products)));
  }
  return {columns, row_blocks, column_blocks, whole_rows};
}

template <class T>
Product<T> part_of(const Product<T>& product, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  Product<T> part = product;
  part.rows = rows;
  part.columns = columns;
  if (product.row_offsets) {
    part.row_offsets += row;
  } else {
    part.left += row * product.left_stride;
  }
  part.packed += column * product.depth;
  part.out += row * product.out_stride + column;
  part.epilogue = product.epilogue.at(row, column);
  return part;
}

// Of the rows that the next task reads and writes, the larger kind.
template <class T>
Upcoming rows_after(const Product<T>& part) {
  const auto following = [&](const T* first, int64_t stride) {
    return Upcoming::halves_of(std::span(first + part.rows * stride, part.rows * stride));
  };
  const Epilogue<T>& epilogue = part.epilogue;
  if (part.depth > part.columns && part.left_stride == part.depth) return following(part.left, part.depth);
  if (part.out_stride != part.columns) return {};
  const Upcoming out = following(part.out, part.columns);
  if (!epilogue.residual || epilogue.residual_stride != part.columns) return out;
  return {out.first, following(epilogue.residual, part.columns).first, 2 * out.bytes};
}

template <class T>
struct Task {
  Task(const PanelKernel<T>& kernel, const Product<T>& product, const Tasks& tasks, int64_t index)
      : row_block(index / tasks.column_blocks), column(index % tasks.column_blocks * tasks.columns) {
    const int64_t row = product.rows * row_block / tasks.row_blocks;
    const int64_t end = product.rows * (row_block + 1) / tasks.row_blocks;
    part = part_of(product, row, end - row, column, std::min(tasks.columns, product.columns - column));
    if (tasks.has_cached_weights && row_block > 0) {
      if (end < product.rows) lookahead.after = rows_after(part);
    } else if (part.rows > kernel.tile_rows) {  // the processor follows a single pass well by itself
      const int64_t next = column + part.columns < product.columns ? column + part.columns : 0;
      lookahead = {true, Upcoming::halves_of(
                             panel_block(kernel, product, 0, std::min(product.depth, kBlockDepth), next))};
    }
  }

  int64_t row_block;
  int64_t column;
  Product<T> part;
  Lookahead lookahead;
};

// Loading a vector of weights takes as long as several multiply-adds, however few rows use it.
template <class T>
int workers_for(const PanelKernel<T>& kernel, const Product<T>& product, int64_t count) {
  const int64_t work = count * (product.rows + 3) * product.depth * divide_up(product.columns, kernel.lanes);
  return work < kWorkForThreads ? 1 : worker_count();
}

void run_tasks(int64_t count, int workers, FunctionRef<void(int64_t, int)> run) {
  if (workers > 1) return parallel_for(count, run);
  for (int64_t task = 0; task < count; ++task) run(task, 0);
}

int64_t paired_memory_for_worker(int64_t rows, int64_t depth) {
  return std::min(rows, kRowsForStreamed) * balanced_stride(depth);
}

}  // namespace

template <class T>
void multiply_on_this_thread(const Product<T>& product, std::span<const T> upcoming) {
  if (product.rows <= 0) return;
  const PanelKernel<T>& kernel = panel_kernel<T>();
  multiply_blocks(kernel, product, {product.rows > kernel.tile_rows, Upcoming::halves_of(upcoming)});
}

template <class T>
void multiply(const Product<T>& product, const Batch& batch) {
  if (product.rows <= 0 || product.columns <= 0 || batch.count <= 0) return;
  const PanelKernel<T>& kernel = panel_kernel<T>();
  const int workers = workers_for(kernel, product, batch.count);
  if (workers == 1 && product.rows <= kRowsForCached) {
    for (int64_t i = 0; i < batch.count; ++i) multiply_on_this_thread(batch.member(product, i));
    return;
  }
  const Tasks tasks = plan_tasks(kernel, product, batch.count, workers);
  const int64_t each = tasks.row_blocks * tasks.column_blocks;
  run_tasks(batch.count * each, workers, [&](int64_t index, int) {
    const Task<T> task(kernel, batch.member(product, index / each), tasks, index % each);
    multiply_blocks(kernel, task.part, task.lookahead);
  });
}

size_t paired_bytes(int64_t rows, int64_t depth) {
  return worker_count() * paired_memory_for_worker(rows, depth) * sizeof(float);
}

void multiply_paired(const Product<float>& product, const Pairing& pairing, std::byte* memory) {
  const PairedKernel& kernel = *paired_kernel();
  const int workers = workers_for(kernel.panel, product, 1);
  Tasks tasks = plan_tasks(kernel.panel, product, 1, workers);
  // Each worker balances the rows that it uses, so rows are the better thing to share out.
  if (product.rows >= kRowsForOwnShare * workers) tasks.row_blocks = round_up(tasks.row_blocks, workers);
  // A worker's next task is usually on the rows that it has balanced already.
  std::array<int64_t, Workers::kMaxThreads> balanced;
  std::fill_n(balanced.begin(), workers, -1);
  run_tasks(tasks.row_blocks * tasks.column_blocks, workers, [&](int64_t index, int worker) {
    auto [row_block, column, part, lookahead] = Task<float>(kernel.panel, product, tasks, index);
    float* const rows =
        reinterpret_cast<float*>(memory) + worker * paired_memory_for_worker(product.rows, product.depth);
    if (balanced[worker] != row_block)
      balanced[worker] = kernel.balance(part, pairing, rows) ? row_block : -1;
    if (balanced[worker] != row_block) return multiply_blocks(panel_kernel<float>(), part, lookahead);
    part.left = rows;
    part.left_stride = balanced_stride(product.depth);
    part.row_offsets = nullptr;
    part.run_offsets = {};
    part.column_terms = pairing.column_terms.data() + column;
    multiply_blocks(kernel.panel, part, lookahead);
  });
}

template void multiply(const Product<float>&, const Batch&);
template void multiply(const Product<double>&, const Batch&);
template void multiply_on_this_thread(const Product<float>&, std::span<const float>);
template void multiply_on_this_thread(const Product<double>&, std::span<const double>);

}  // namespace rl::kernels
