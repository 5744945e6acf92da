#include "kernels/recurrent.h"

#include <algorithm>

#include "base/parallel.h"
#include "kernels/gemm.h"
#include "kernels/recurrent_gates.h"

namespace rl::kernels {
namespace {

// Multiply-adds in one step, and in a whole layer, that repay handing work to another thread.
constexpr int64_t kStepWorkForThreads = int64_t{1} << 17;
constexpr int64_t kLayerWorkForThreads = int64_t{1} << 18;
// With this many rows, arithmetic takes longer than reading the weights, which each slice does anew.
constexpr int64_t kRowsPerSlice = 4;
// Weights are swept in pieces that are small beside the second-level cache, yet long beside a call.
constexpr int64_t kPieceBytes = 64 * 1024;

// Takes a slice of the batch through all of its steps in one direction.
template <class T>
class Pass {
 public:
  Pass(const RecurrentShape& shape, const RecurrentData<T>& data, int64_t direction)
      : shape_(shape),
        data_(data),
        own_(data.directions[direction]),
        direction_(direction),
        from_input_(data.workspace + direction * (shape.workspace_size() / shape.directions)),
        from_hidden_(from_input_ + shape.rows * shape.gate_width()),
        unprojected_(from_hidden_ + shape.batch * shape.gate_width()) {}

  // No step depends on this product, so it is made for all of them at once.
  void multiply_input() const {
    multiply(Product<T>{.rows = shape_.rows,
                        .columns = shape_.gate_width(),
                        .depth = shape_.input_size,
                        .left = data_.input,
                        .left_stride = shape_.input_size,
                        .packed = own_.input_weights,
                        .out = from_input_,
                        .out_stride = shape_.gate_width(),
                        .epilogue = {.bias = own_.input_bias}});
  }

  // Each step's product is split among `sharers` threads.
  void run(int64_t begin, int64_t end, int sharers) const {
    copy_rows(own_.first_hidden, own_.last_hidden, begin, end, shape_.output_size);
    if (own_.last_cell) copy_rows(own_.first_cell, own_.last_cell, begin, end, shape_.hidden_size);
    const bool backwards = direction_ == 1;
    int64_t rows_done = 0;
    for (int64_t turn = 0; turn < shape_.steps; ++turn) {
      const int64_t step = backwards ? shape_.steps - 1 - turn : turn;
      const int64_t present = data_.batch_sizes ? data_.batch_sizes[step] : shape_.batch;
      const int64_t first_row = backwards ? shape_.rows - rows_done - present : rows_done;
      rows_done += present;
      if (present <= begin) continue;
      const int64_t count = std::min(end, present) - begin;
      multiply_hidden(begin, count, sharers, turn % 2 == 1);
      update_state(begin, count, first_row + begin);
      if (data_.output) store_output(begin, count, first_row + begin);
    }
  }

 private:
  static void copy_rows(const T* from, T* to, int64_t begin, int64_t end, int64_t width) {
    std::copy(from + begin * width, from + end * width, to + begin * width);
  }

  // Each thread has the same columns at every step, so its cache holds only their weights.
  void multiply_hidden(int64_t begin, int64_t count, int sharers, bool reversed) const {
    const int64_t columns = shape_.gate_width();
    if (sharers == 1) return sweep(begin, count, 0, columns, reversed);
    const int64_t panel = panel_width<T>();
    const int64_t panels = (columns + panel - 1) / panel;
    const auto start = [&](int64_t share) { return std::min(columns, panels * share / sharers * panel); };
    parallel_for(sharers,
                 [&](int64_t share, int) { sweep(begin, count, start(share), start(share + 1), reversed); });
  }

  // Weights that overflow the cache would all miss if every step read them in the same order. Going back
  // and forth, a step begins with those that the last one left there.
  void sweep(int64_t begin, int64_t count, int64_t first_column, int64_t end_column, bool reversed) const {
    const int64_t columns = end_column - first_column;
    const int64_t column_bytes = shape_.output_size * static_cast<int64_t>(sizeof(T));
    if (columns <= 0) return;
    if (shape_.steps == 1 || columns * column_bytes <= kPieceBytes) {
      return multiply_columns(begin, count, first_column, columns);
    }
    const int64_t panel = panel_width<T>();
    const int64_t piece = std::max<int64_t>(1, kPieceBytes / (panel * column_bytes)) * panel;
    const int64_t pieces = (columns + piece - 1) / piece;
    for (int64_t turn = 0; turn < pieces; ++turn) {
      const int64_t column = first_column + (reversed ? pieces - 1 - turn : turn) * piece;
      multiply_columns(begin, count, column, std::min(piece, end_column - column));
    }
  }

  void multiply_columns(int64_t begin, int64_t count, int64_t column, int64_t columns) const {
    multiply_on_this_thread(Product<T>{.rows = count,
                                       .columns = columns,
                                       .depth = shape_.output_size,
                                       .left = own_.last_hidden + begin * shape_.output_size,
                                       .left_stride = shape_.output_size,
                                       .packed = own_.hidden_weights + column * shape_.output_size,
                                       .out = from_hidden_ + begin * shape_.gate_width() + column,
                                       .out_stride = shape_.gate_width(),
                                       .epilogue = Epilogue<T>{.bias = own_.hidden_bias}.at(0, column)});
  }

  void update_state(int64_t begin, int64_t count, int64_t row) const {
    T* hidden = own_.last_hidden + begin * shape_.output_size;
    T* unprojected = own_.projection ? unprojected_ + begin * shape_.hidden_size : hidden;
    apply_gates(
        GateStep<T>{.cell = shape_.cell,
                    .rows = count,
                    .hidden_size = shape_.hidden_size,
                    .from_input = from_input_ + row * shape_.gate_width(),
                    .from_hidden = from_hidden_ + begin * shape_.gate_width(),
                    .hidden = unprojected,
                    .cell_state = own_.last_cell ? own_.last_cell + begin * shape_.hidden_size : nullptr});
    if (!own_.projection) return;
    multiply_on_this_thread(Product<T>{.rows = count,
                                       .columns = shape_.output_size,
                                       .depth = shape_.hidden_size,
                                       .left = unprojected,
                                       .left_stride = shape_.hidden_size,
                                       .packed = own_.projection,
                                       .out = hidden,
                                       .out_stride = shape_.output_size});
  }

  void store_output(int64_t begin, int64_t count, int64_t row) const {
    const int64_t width = shape_.output_size;
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(own_.last_hidden + (begin + i) * width, width,
                  data_.output + ((row + i) * shape_.directions + direction_) * width);
    }
  }

  const RecurrentShape& shape_;
  const RecurrentData<T>& data_;
  const RecurrentDirection<T>& own_;
  int64_t direction_;
  T* from_input_;
  T* from_hidden_;
  T* unprojected_;
};

// Directions and slices of the batch are independent, which is better than meeting at every step.
struct Sharing {
  int64_t slices = 1;
  bool passes_at_once = false;
  int sharers = 1;
};

Sharing choose_sharing(const RecurrentShape& shape) {
  const int workers = worker_count();
  const int64_t weights = shape.gate_width() * shape.output_size;
  if (workers == 1 || shape.rows * weights < kLayerWorkForThreads) return {};
  const int64_t wanted = (workers + shape.directions - 1) / shape.directions;
  const int64_t slices = std::clamp<int64_t>(shape.batch / kRowsPerSlice, 1, wanted);
  const int64_t sharers = std::min<int64_t>(workers, 2 * shape.batch * weights / kStepWorkForThreads);
  if (sharers >= 2 * slices * shape.directions) return {.sharers = static_cast<int>(sharers)};
  return {.slices = slices, .passes_at_once = true};
}

}  // namespace

template <class T>
void run_recurrent_layer(const RecurrentShape& shape, const RecurrentData<T>& data) {
  const Sharing sharing = choose_sharing(shape);
  for (int64_t direction = 0; direction < shape.directions; ++direction) {
    const Pass<T> pass(shape, data, direction);
    pass.multiply_input();
    if (!sharing.passes_at_once) pass.run(0, shape.batch, sharing.sharers);
  }
  if (!sharing.passes_at_once) return;
  parallel_for(shape.directions * sharing.slices, [&](int64_t task, int) {
    const int64_t slice = task % sharing.slices;
    Pass<T>(shape, data, task / sharing.slices)
        .run(shape.batch * slice / sharing.slices, shape.batch * (slice + 1) / sharing.slices, 1);
  });
}

template void run_recurrent_layer(const RecurrentShape&, const RecurrentData<float>&);
template void run_recurrent_layer(const RecurrentShape&, const RecurrentData<double>&);

}  // namespace rl::kernels
