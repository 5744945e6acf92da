#include "kernels/recurrent_gates.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent_gates.cpp"
#include <hwy/foreach_target.h>
// Everything below is compiled once for each target.
#include <hwy/highway.h>

#include "kernels/partial_vector-inl.h"
#include "kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rl::kernels::HWY_NAMESPACE {
namespace {

// The cells are written once, over a run of units that is either of these.
struct FloatUnits {
  using Tag = hn::ScalableTag<float>;
  using Vector = hn::Vec<Tag>;
  static constexpr int64_t kMost = hn::MaxLanes(Tag());

  HWY_INLINE Vector load(const float* from) const {
    return count == kMost ? hn::LoadU(Tag(), from) : load_first(Tag(), from, count);
  }
  HWY_INLINE void store(Vector x, float* to) const {
    count == kMost ? hn::StoreU(x, Tag(), to) : store_first(x, Tag(), to, count);
  }
  static HWY_INLINE Vector sigmoid(Vector x) { return math::sigmoid(x); }
  static HWY_INLINE Vector tanh(Vector x) { return math::tanh(x); }
  static HWY_INLINE Vector relu(Vector x) { return math::at_least(x, hn::Zero(Tag())); }

  int64_t count;
};

struct DoubleUnit {
  static constexpr int64_t kMost = 1;

  static double load(const double* from) { return *from; }
  static void store(double x, double* to) { *to = x; }
  static double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
  static double tanh(double x) { return std::tanh(x); }
  static double relu(double x) { return x < 0 ? 0 : x; }

  int64_t count;
};

// `gate` and `state` are where the units start, in the first gate and in a state.
template <Cell kCell, class Units, class T>
HWY_INLINE void update(Units units, const GateStep<T>& step, int64_t gate, int64_t state) {
  const T* from_input = step.from_input + gate;
  const T* from_hidden = step.from_hidden + gate;
  const int64_t size = step.hidden_size;
  T* hidden = step.hidden + state;
  const auto first = units.load(from_input) + units.load(from_hidden);
  if constexpr (kCell == Cell::Lstm) {
    const auto forget = Units::sigmoid(units.load(from_input + size) + units.load(from_hidden + size));
    const auto fresh = Units::tanh(units.load(from_input + 2 * size) + units.load(from_hidden + 2 * size));
    const auto cell = forget * units.load(step.cell_state + state) + Units::sigmoid(first) * fresh;
    const auto output =
        Units::sigmoid(units.load(from_input + 3 * size) + units.load(from_hidden + 3 * size));
    units.store(cell, step.cell_state + state);
    units.store(output * Units::tanh(cell), hidden);
  } else if constexpr (kCell == Cell::Gru) {
    const auto keep = Units::sigmoid(units.load(from_input + size) + units.load(from_hidden + size));
    const auto recalled = Units::sigmoid(first) * units.load(from_hidden + 2 * size);
    const auto fresh = Units::tanh(units.load(from_input + 2 * size) + recalled);
    units.store((units.load(hidden) - fresh) * keep + fresh, hidden);
  } else {
    units.store(kCell == Cell::Tanh ? Units::tanh(first) : Units::relu(first), hidden);
  }
}

template <Cell kCell, class Units, class T>
void update_rows(const GateStep<T> step) {
  const int64_t size = step.hidden_size;
  for (int64_t row = 0; row < step.rows; ++row) {
    for (int64_t unit = 0; unit < size; unit += Units::kMost) {
      const Units units{HWY_MIN(Units::kMost, size - unit)};
      update<kCell>(units, step, row * gate_count(kCell) * size + unit, row * size + unit);
    }
  }
}

template <class Units, class T>
void update_cells(const GateStep<T>& step) {
  switch (step.cell) {
    case Cell::Lstm: return update_rows<Cell::Lstm, Units>(step);
    case Cell::Gru: return update_rows<Cell::Gru, Units>(step);
    case Cell::Tanh: return update_rows<Cell::Tanh, Units>(step);
    case Cell::Relu: return update_rows<Cell::Relu, Units>(step);
  }
}

}  // namespace

void apply_float_gates(const GateStep<float>& step) { update_cells<FloatUnits>(step); }

}  // namespace rl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rl::kernels {

HWY_EXPORT(apply_float_gates);

void apply_gates(const GateStep<float>& step) { HWY_DYNAMIC_DISPATCH(apply_float_gates)(step); }

void apply_gates(const GateStep<double>& step) {
  HWY_STATIC_DISPATCH(update_cells)<HWY_STATIC_DISPATCH(DoubleUnit)>(step);
}

}  // namespace rl::kernels
#endif
