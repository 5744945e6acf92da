// Intervals, and facts about polynomials.
#include "export/build/prover.h"

#include <cmath>
#include <numeric>

namespace rl::layers {
namespace {

using Atom = ir::ShapeContext::Atom;

constexpr double kInfinity = HUGE_VAL;
// Nothing is concluded about larger numbers, so no arithmetic here rounds or overflows.
constexpr double kLargest = 0x1p50;

double product(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

template <class Range>
Range loosened(double low, double high) {
  return {low < -kLargest ? -kInfinity : std::min(low, kLargest),
          high > kLargest ? kInfinity : std::max(high, -kLargest)};
}

template <class Range>
Range product(Range a, Range b) {
  const auto [low, high] = std::minmax(
      {product(a.low, b.low), product(a.low, b.high), product(a.high, b.low), product(a.high, b.high)});
  return loosened<Range>(low, high);
}

template <class Range>
Range quotient(Range a, Range b) {
  if (b.low < 1) return {-kInfinity, kInfinity};
  return {std::floor(a.low / (a.low < 0 ? b.low : b.high)), a.high < 0 ? -1 : std::floor(a.high / b.low)};
}

template <class Range>
Range both(Range a, Range b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high)};
}

}  // namespace

Dim Prover::new_symbol(std::optional<int64_t> least, bool from_data) {
  // The hint only chooses the first path to explore, so it is a size with nothing special about it.
  const size_t symbol = context_.add_slot(257 + 2 * (symbol_count() % 128));
  if (least) least_[symbol] = *least;
  if (from_data) from_data_.insert(symbol);
  return context_.symbol(symbol);
}

void Prover::for_each_symbol(Dim dim, FunctionRef<void(size_t)> visit) const {
  if (dim.is_constant()) return;
  std::set<uint32_t> seen;
  for (std::vector<Dim> pending = {dim}; !pending.empty();) {
    const Terms terms = ir::ShapeContext::terms_of(pending.back());
    pending.pop_back();
    for (const auto& [atoms, coefficient] : terms) {
      for (const uint32_t number : atoms) {
        if (!seen.insert(number).second) continue;
        const Atom& atom = context_.atoms()[number];
        if (atom.kind == Atom::Kind::Slot) {
          visit(atom.slot);
        } else {
          pending.insert(pending.end(), {atom.left, atom.right});
        }
      }
    }
  }
}

bool Prover::is_from_data(Dim dim) const {
  bool found = false;
  for_each_symbol(dim, [&](size_t symbol) { found |= from_data_.contains(symbol); });
  return found;
}

bool Prover::is_older_than(Dim dim, size_t symbol) const {
  bool is_older = true;
  for_each_symbol(dim, [&](size_t used) { is_older &= used < symbol; });
  return is_older;
}

Prover::Range Prover::range_of_atom(uint32_t number) const {
  const Atom& atom = context_.atoms()[number];
  Range range{-kInfinity, kInfinity};
  if (atom.kind == Atom::Kind::Quotient) {
    range = quotient(range_of(atom.left), range_of(atom.right));
  } else if (const auto least = least_.find(atom.slot);
             atom.kind == Atom::Kind::Slot && least != least_.end()) {
    range.low = static_cast<double>(least->second);
  }
  const auto fact = facts_.find({{{number}, 1}});
  return fact == facts_.end() ? range : both(range, fact->second.range);
}

Prover::Range Prover::range_of(const Terms& terms) const {
  Range total{0, 0};
  for (const auto& [atoms, coefficient] : terms) {
    Range term{static_cast<double>(coefficient), static_cast<double>(coefficient)};
    for (const uint32_t number : atoms) term = product(term, range_of_atom(number));
    total = loosened<Range>(total.low + term.low, total.high + term.high);
  }
  const auto fact = facts_.find(terms);
  return fact == facts_.end() ? total : both(total, fact->second.range);
}

Prover::Range Prover::range_of(const Normal& normal) const {
  const Range scaled = product(range_of(normal.terms), Range{normal.scale, normal.scale});
  return {scaled.low + normal.offset, scaled.high + normal.offset};
}

Prover::Range Prover::range_of(Dim dim) const {
  const std::optional<Normal> form = normal(dim, 0);
  return form ? range_of(*form) : Range{-kInfinity, kInfinity};
}

// Of left - right, with the atoms whose values are known multiplied out.
std::optional<Prover::Normal> Prover::normal(Dim left, Dim right) const {
  Terms terms;
  for (const auto& [dim, sign] : {std::pair(left, 1.0), std::pair(right, -1.0)}) {
    for (const auto& [atoms, coefficient] : ir::ShapeContext::terms_of(dim)) {
      double factor = sign * static_cast<double>(coefficient);
      ir::Polynomial::Atoms unknown;
      for (const uint32_t number : atoms) {
        const auto fact = facts_.find({{{number}, 1}});
        if (fact != facts_.end() && fact->second.range.low == fact->second.range.high) {
          factor *= fact->second.range.low;
        } else {
          unknown.push_back(number);
        }
      }
      if (!(std::abs(factor) < kLargest)) return std::nullopt;
      terms[unknown] += static_cast<int64_t>(factor);
    }
  }
  Normal form{.offset = static_cast<double>(terms[{}])};
  std::erase_if(terms, [](const auto& term) { return term.first.empty() || term.second == 0; });
  int64_t scale = 0;
  for (const auto& [atoms, coefficient] : terms) scale = std::gcd(scale, coefficient);
  if (!terms.empty() && terms.begin()->second < 0) scale = -scale;
  for (const auto& [atoms, coefficient] : terms) form.terms[atoms] = coefficient / scale;
  if (scale != 0) form.scale = static_cast<double>(scale);
  return form;
}

std::optional<bool> Prover::decide(const Comparison& test) const {
  if (test.left.same_as(test.right)) return !test.is_less;
  if (test.left.is_constant() && test.right.is_constant())
    return test.is_less && test.left.hint() < test.right.hint();
  const std::optional<Normal> form = normal(test.left, test.right);
  if (!form) return std::nullopt;
  const Range range = range_of(*form);
  if (test.is_less) return range.high < 0 || range.low >= 0 ? std::optional(range.high < 0) : std::nullopt;
  if (range.low == 0 && range.high == 0) return true;
  if (range.low > 0 || range.high < 0 || std::fmod(form->offset, form->scale) != 0) return false;
  const auto fact = facts_.find(form->terms);
  if (fact != facts_.end() && fact->second.excluded.contains(-form->offset / form->scale)) return false;
  return std::nullopt;
}

Dim Prover::simplified(Dim dim) const {
  if (dim.is_constant()) return dim;
  const Range range = range_of(dim);
  return range.low == range.high ? Dim(static_cast<int64_t>(range.low)) : dim;
}

void Prover::assume(const Decision& decision) {
  const std::optional<Normal> form = normal(decision.test.left, decision.test.right);
  if (!form || form->terms.empty()) return;
  const auto found = facts_.find(form->terms);
  undo_.emplace_back(form->terms, found == facts_.end() ? std::nullopt : std::optional(found->second));
  const Range known = range_of(form->terms);
  Fact& fact = facts_[form->terms];
  fact.range = known;
  const double root = -form->offset / form->scale;
  if (decision.test.is_less) {
    // Over the ints, d < 0 is d + 1 <= 0.
    const double edge = decision.outcome ? -(form->offset + 1) / form->scale : root;
    const bool is_upper = decision.outcome == (form->scale > 0);
    fact.range =
        both(known, is_upper ? Range{-kInfinity, std::floor(edge)} : Range{std::ceil(edge), kInfinity});
  } else if (decision.outcome) {
    fact.range = {root, root};
  } else {
    fact.excluded.insert(root);
  }
  while (fact.excluded.contains(fact.range.low)) ++fact.range.low;
  while (fact.excluded.contains(fact.range.high)) --fact.range.high;
}

void Prover::forget_since(size_t count) {
  for (; undo_.size() > count; undo_.pop_back()) {
    const auto& [terms, before] = undo_.back();
    if (before) {
      facts_[terms] = *before;
    } else {
      facts_.erase(terms);
    }
  }
}

}  // namespace rl::layers
