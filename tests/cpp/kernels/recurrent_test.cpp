#include "kernels/recurrent.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "kernels/gemm.h"
#include "targets.h"

namespace rl::kernels {
namespace {

using Row = std::vector<double>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// As PyTorch stores a linear layer: a row of weights for each output.
template <class T>
struct Linear {
  Linear(int64_t inputs, int64_t outputs, unsigned seed)
      : inputs(inputs),
        weights(random_values<T>(inputs * outputs, seed)),
        bias(random_values<T>(outputs, ~seed / 2)) {
    for (T& weight : weights) weight /= std::sqrt(static_cast<T>(inputs));
  }

  Row operator()(const Row& input, bool with_bias = true) const {
    Row output;
    for (size_t i = 0; i < bias.size(); ++i) {
      const double start = with_bias ? bias[i] : 0;
      output.push_back(std::inner_product(input.begin(), input.end(), &weights[i * inputs], start));
    }
    return output;
  }

  const T* pack_for_target() {
    packed = Memory(packed_size<T>(inputs, std::ssize(bias)) * sizeof(T));
    pack<T>({inputs, std::ssize(bias), 1, inputs}, weights.data(), packed.data<T>());
    return packed.data<T>();
  }

  int64_t inputs;
  std::vector<T> weights;
  std::vector<T> bias;
  Memory packed;
};

template <class T>
struct Results {
  explicit Results(const RecurrentShape& shape)
      : output(shape.rows * shape.directions * shape.output_size),
        hidden(shape.directions * shape.batch * shape.output_size),
        cell(shape.directions * shape.batch * shape.hidden_size) {}

  std::vector<T> output;
  std::vector<T> hidden;
  std::vector<T> cell;
};

// Both directions have the same weights, and their own first states.
template <class T>
class Layer {
 public:
  Layer(const RecurrentShape& shape, const std::vector<int64_t>& batch_sizes)
      : shape_(shape),
        batch_sizes_(batch_sizes),
        input_(random_values<T>(shape.rows * shape.input_size, 1)),
        hidden_(random_values<T>(shape.directions * shape.batch * shape.output_size, 2)),
        cell_(random_values<T>(shape.directions * shape.batch * shape.hidden_size, 3)),
        from_input_(shape.input_size, shape.gate_width(), 4),
        from_hidden_(shape.output_size, shape.gate_width(), 5),
        projection_(shape.hidden_size, shape.output_size, 6) {}

  void check(double tolerance) {
    Results<double> expected(shape_);
    for (int64_t state = 0; state < shape_.directions * shape_.batch; ++state) run_plainly(state, expected);
    for_each_target([&] {
      const Results<T> actual = run_kernel();
      const auto near = testing::DoubleNear(tolerance);
      EXPECT_THAT(actual.output, testing::Pointwise(near, expected.output));
      EXPECT_THAT(actual.hidden, testing::Pointwise(near, expected.hidden));
      EXPECT_THAT(actual.cell, testing::Pointwise(near, expected.cell));
    });
  }

 private:
  static Row row_of(const std::vector<T>& matrix, int64_t row, int64_t width) {
    return {matrix.begin() + row * width, matrix.begin() + (row + 1) * width};
  }
  bool is_lstm() const { return shape_.cell == Cell::Lstm; }
  bool projects() const { return shape_.output_size != shape_.hidden_size; }

  Row next_hidden(const Row& input, const Row& hidden, Row& cell) const {
    const Row x = from_input_(input);
    const Row h = from_hidden_(hidden);
    const int64_t size = shape_.hidden_size;
    Row next(size);
    for (int64_t i = 0; i < size; ++i) {
      const auto gate = [&](int64_t number) { return x[number * size + i] + h[number * size + i]; };
      if (is_lstm()) {
        cell[i] = sigmoid(gate(1)) * cell[i] + sigmoid(gate(0)) * std::tanh(gate(2));
        next[i] = sigmoid(gate(3)) * std::tanh(cell[i]);
      } else if (shape_.cell == Cell::Gru) {
        const double fresh = std::tanh(x[2 * size + i] + sigmoid(gate(0)) * h[2 * size + i]);
        next[i] = (1 - sigmoid(gate(1))) * fresh + sigmoid(gate(1)) * hidden[i];
      } else {
        next[i] = shape_.cell == Cell::Tanh ? std::tanh(gate(0)) : std::max(gate(0), 0.0);
      }
    }
    return projects() ? projection_(next, false) : next;
  }

  // One sequence in one direction.
  void run_plainly(int64_t state, Results<double>& results) const {
    const int64_t direction = state / shape_.batch;
    const int64_t sequence = state % shape_.batch;
    std::vector<int64_t> rows;
    int64_t first_row = 0;
    for (const int64_t present : batch_sizes_) {
      if (sequence < present) rows.insert(direction == 0 ? rows.end() : rows.begin(), first_row + sequence);
      first_row += present;
    }
    Row hidden = row_of(hidden_, state, shape_.output_size);
    Row cell = row_of(cell_, state, shape_.hidden_size);
    for (const int64_t row : rows) {
      hidden = next_hidden(row_of(input_, row, shape_.input_size), hidden, cell);
      std::ranges::copy(hidden, &results.output[(row * shape_.directions + direction) * shape_.output_size]);
    }
    std::ranges::copy(hidden, &results.hidden[state * shape_.output_size]);
    if (is_lstm()) std::ranges::copy(cell, &results.cell[state * shape_.hidden_size]);
  }

  Results<T> run_kernel() {
    Results<T> results(shape_);
    const Memory workspace(shape_.workspace_size() * sizeof(T));
    const bool ragged = shape_.rows != shape_.steps * shape_.batch;
    RecurrentData<T> data{input_.data(), ragged ? batch_sizes_.data() : nullptr, results.output.data(),
                          workspace.data<T>()};
    const RecurrentDirection<T> weights{from_input_.pack_for_target(), from_hidden_.pack_for_target(),
                                        projects() ? projection_.pack_for_target() : nullptr,
                                        from_input_.bias.data(), from_hidden_.bias.data()};
    for (int64_t direction = 0; direction < shape_.directions; ++direction) {
      RecurrentDirection<T>& own = data.directions[direction] = weights;
      own.first_hidden = &hidden_[direction * shape_.batch * shape_.output_size];
      own.last_hidden = &results.hidden[direction * shape_.batch * shape_.output_size];
      if (!is_lstm()) continue;
      own.first_cell = &cell_[direction * shape_.batch * shape_.hidden_size];
      own.last_cell = &results.cell[direction * shape_.batch * shape_.hidden_size];
    }
    run_recurrent_layer(shape_, data);
    return results;
  }

  RecurrentShape shape_;
  std::vector<int64_t> batch_sizes_;
  std::vector<T> input_;
  std::vector<T> hidden_;
  std::vector<T> cell_;
  Linear<T> from_input_;
  Linear<T> from_hidden_;
  Linear<T> projection_;
};

template <class T = float>
void check(Cell cell, int64_t directions, const std::vector<int64_t>& batch_sizes, int64_t hidden_size,
           int64_t projected_size = 0) {
  SCOPED_TRACE(testing::Message() << "cell " << static_cast<int>(cell) << " of size " << hidden_size);
  const RecurrentShape shape{.cell = cell,
                             .directions = directions,
                             .steps = std::ssize(batch_sizes),
                             .batch = batch_sizes.front(),
                             .rows = std::reduce(batch_sizes.begin(), batch_sizes.end()),
                             .input_size = 7,
                             .hidden_size = hidden_size,
                             .output_size = projected_size ? projected_size : hidden_size};
  Layer<T>(shape, batch_sizes).check(std::is_same_v<T, float> ? 5e-6 : 1e-13);
}

TEST(Recurrent, EachCellMatchesAPlainLoop) {
  for (const Cell cell : {Cell::Lstm, Cell::Gru, Cell::Tanh, Cell::Relu}) {
    check(cell, 1, {1}, 1);
    check(cell, 1, {3, 3, 3}, 16);
    check(cell, 2, {7, 5, 5, 1}, 37);
    check<double>(cell, 2, {3, 2, 2}, 9);
  }
}

TEST(Recurrent, AnLstmProjectsItsState) { check(Cell::Lstm, 2, {3, 3, 1}, 21, 5); }

TEST(Recurrent, LargeWeightsAreSweptInPieces) { check(Cell::Lstm, 1, {1, 1, 1}, 101); }

TEST(Recurrent, ThreadsShareStepsDirectionsOrSequences) {
  Workers workers(3);
  const Workers::Scope scope(workers);
  check(Cell::Lstm, 1, {1, 1, 1}, 190);
  check(Cell::Gru, 2, {2, 2, 2, 1}, 120);
  check(Cell::Lstm, 2, {9, 9, 6, 3, 1}, 50);
}

}  // namespace
}  // namespace rl::kernels
