#include "ir/shape_context.h"

#include <algorithm>

#include "base/descent.h"
#include "base/error.h"
#include "ir/symbolic.h"

namespace rl::ir {
namespace {

using Atoms = Polynomial::Atoms;
using Terms = Polynomial::Terms;

// Past these a product is left unexpanded, so that repeated multiplication stays small.
constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxDegree = 8;
// These may nest, and evaluating each level takes stack.
constexpr size_t kMaxCompoundAtoms = 4096;

int64_t wrapping_sum(int64_t a, int64_t b) { return (Dim(a) + b).hint(); }
int64_t wrapping_product(int64_t a, int64_t b) { return (Dim(a) * b).hint(); }
int64_t floored_quotient(int64_t a, int64_t b) { return (Dim(a) / b).hint(); }

void add_term(Terms& terms, const Atoms& atoms, int64_t coefficient) {
  int64_t& total = terms[atoms];
  total = wrapping_sum(total, coefficient);
  if (total == 0) terms.erase(atoms);
}

size_t degree(const Terms& terms) {
  size_t highest = 0;
  for (const auto& [atoms, coefficient] : terms) highest = std::max(highest, atoms.size());
  return highest;
}

}  // namespace

size_t ShapeContext::add_slot(Value hint) {
  hints_.push_back(std::move(hint));
  return hints_.size() - 1;
}

Dim ShapeContext::symbol(size_t slot) { return atom({Atom::Kind::Slot, slot, 0, 0}, hints_[slot].to_int()); }

const Value& ShapeContext::pin(size_t slot) {
  if (judge_) return judge_->pin(hints_[slot]);
  if (std::ranges::find(pinned_, slot) == pinned_.end()) pinned_.push_back(slot);
  return hints_[slot];
}

ShapeContext::Key ShapeContext::key(int kind, Dim left, Dim right) {
  return {kind, left.hint_, left.expression_, right.hint_, right.expression_};
}

Terms ShapeContext::terms_of(Dim dim) {
  if (dim.expression_) return dim.expression_->terms;
  Terms terms;
  add_term(terms, {}, dim.hint_);
  return terms;
}

Dim ShapeContext::intern(Terms terms, int64_t hint) {
  if (degree(terms) == 0) return judge_ && !terms.empty() ? terms.begin()->second : hint;
  auto& polynomial = polynomials_[terms];
  if (!polynomial) polynomial = std::make_unique<Polynomial>(Polynomial{this, std::move(terms)});
  return {hint, polynomial.get()};
}

Dim ShapeContext::atom(const Atom& atom, int64_t hint) {
  const Dim left = atom.kind == Atom::Kind::Slot ? Dim(static_cast<int64_t>(atom.slot)) : atom.left;
  const Key name = key(static_cast<int>(atom.kind), left, atom.right);
  const auto is_compound = [](const Atom& each) { return each.kind != Atom::Kind::Slot; };
  if (atoms_.size() >= kMaxCompoundAtoms && is_compound(atom) && !atom_numbers_.contains(name) &&
      std::cmp_equal(std::ranges::count_if(atoms_, is_compound), kMaxCompoundAtoms)) {
    fail("the sizes depend on more than {} products and quotients", kMaxCompoundAtoms);
  }
  const auto [entry, is_new] = atom_numbers_.try_emplace(name, static_cast<uint32_t>(atoms_.size()));
  if (is_new) atoms_.push_back(atom);
  return intern({{{entry->second}, 1}}, hint);
}

Dim ShapeContext::sum(Dim a, Dim b) {
  if (a.same_as(0)) return b;
  if (b.same_as(0)) return a;
  Terms terms = terms_of(a);
  for (const auto& [atoms, coefficient] : terms_of(b)) add_term(terms, atoms, coefficient);
  return intern(std::move(terms), wrapping_sum(a.hint_, b.hint_));
}

Dim ShapeContext::product(Dim a, Dim b) {
  if (a.same_as(1)) return b;
  if (b.same_as(1)) return a;
  const int64_t hint = wrapping_product(a.hint_, b.hint_);
  const Terms left = terms_of(a);
  const Terms right = terms_of(b);
  if (left.size() * right.size() > kMaxTerms || degree(left) + degree(right) > kMaxDegree) {
    return atom({Atom::Kind::Product, 0, a, b}, hint);
  }
  Terms terms;
  for (const auto& [left_atoms, left_coefficient] : left) {
    for (const auto& [right_atoms, right_coefficient] : right) {
      Atoms atoms;
      std::ranges::merge(left_atoms, right_atoms, std::back_inserter(atoms));
      add_term(terms, atoms, wrapping_product(left_coefficient, right_coefficient));
    }
  }
  return intern(std::move(terms), hint);
}

// Divides exactly where the divisor is one term that goes into every term of `a`, a constant apart.
Dim ShapeContext::quotient(Dim a, Dim b) {
  if (a.same_as(b)) return 1;
  // A judge may have found the divisor to be other than its hint of 0.
  const int64_t hint = b.hint_ == 0 ? 0 : floored_quotient(a.hint_, b.hint_);
  const auto unsimplified = [&] { return atom({Atom::Kind::Quotient, 0, a, b}, hint); };
  const Terms divisor = terms_of(b);
  if (divisor.size() != 1) return unsimplified();
  const auto& [divisor_atoms, divisor_coefficient] = *divisor.begin();
  Terms terms;
  for (const auto& [atoms, coefficient] : terms_of(a)) {
    const int64_t share = floored_quotient(coefficient, divisor_coefficient);
    const bool exact = wrapping_product(share, divisor_coefficient) == coefficient;
    if (!std::ranges::includes(atoms, divisor_atoms) || !(exact || atoms.empty())) return unsimplified();
    Atoms rest;
    std::ranges::set_difference(atoms, divisor_atoms, std::back_inserter(rest));
    add_term(terms, rest, share);
  }
  return intern(std::move(terms), hint);
}

bool ShapeContext::assume(bool is_less, Dim left, Dim right) {
  if (judge_) return judge_->compare(is_less, left, right);
  const bool outcome = is_less ? left.hint_ < right.hint_ : left.hint_ == right.hint_;
  if (!left.same_as(right))
    guards_.try_emplace(key(is_less, left, right), Guard{is_less, left, right, outcome});
  return outcome;
}

std::string ShapeContext::describe(const Atom& atom) const {
  if (atom.kind == Atom::Kind::Slot) return text("s{}", atom.slot);
  const Descent descent;
  const auto operand = [](Dim dim) {
    const std::string expression = dim.expression();
    return expression.find_first_of(" *-") == std::string::npos ? expression : "(" + expression + ")";
  };
  return text("({} {} {})", operand(atom.left), atom.kind == Atom::Kind::Product ? "*" : "//",
              operand(atom.right));
}

// Sorted by text, so that the order in which atoms were made does not show.
std::string ShapeContext::describe(const Polynomial& polynomial) const {
  std::map<std::string, int64_t> terms;
  for (const auto& [atoms, coefficient] : polynomial.terms) {
    std::vector<std::string> factors;
    for (const uint32_t number : atoms) factors.push_back(describe(atoms_[number]));
    std::ranges::sort(factors);
    terms[join(factors, "*", std::identity())] = coefficient;
  }
  std::string description;
  const auto append = [&](const std::string& factors, int64_t coefficient) {
    const std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (!description.empty()) description += coefficient < 0 ? " - " : " + ";
    if (description.empty() && coefficient < 0) description += "-";
    if (magnitude != "1" || factors.empty()) description += magnitude + (factors.empty() ? "" : "*");
    description += factors;
  };
  const auto constant = terms.extract("");
  for (const auto& [factors, coefficient] : terms) append(factors, coefficient);
  if (constant) append("", constant.mapped());
  return description;
}

int64_t ShapeContext::Evaluation::operator()(Dim dim) {
  if (dim.is_constant()) return dim.hint_;
  Dim total = 0;
  for (const auto& [atoms, coefficient] : dim.expression_->terms) {
    Dim term = coefficient;
    for (const uint32_t number : atoms) term *= atom(number);
    total += term;
  }
  return total.hint_;
}

int64_t ShapeContext::Evaluation::atom(uint32_t number) {
  std::optional<int64_t>& value = atoms_[number];
  if (value) return *value;
  const Atom& atom = context_.atoms_[number];
  switch (atom.kind) {
    case Atom::Kind::Slot: return value.emplace(slots_[atom.slot].to_int());
    case Atom::Kind::Quotient:
      return value.emplace(floored_quotient((*this)(atom.left), (*this)(atom.right)));
    case Atom::Kind::Product: break;
  }
  return value.emplace(wrapping_product((*this)(atom.left), (*this)(atom.right)));
}

Value ShapeContext::Evaluation::resolve(const Value& value) {
  if (const auto* symbolic = value.capsule<SymbolicInt>()) return (*this)(symbolic->dim);
  if (const auto* slot = value.capsule<SymbolicSlot>()) return slots_[slot->slot];
  return value.is_sequence() ? map_items(value, [&](const Value& item) { return resolve(item); }) : value;
}

bool ShapeContext::Evaluation::guards_hold() {
  for (const auto& [key, guard] : context_.guards_) {
    const int64_t left = (*this)(guard.left);
    const int64_t right = (*this)(guard.right);
    if ((guard.is_less ? left < right : left == right) != guard.outcome) return false;
  }
  return std::ranges::all_of(context_.pinned_,
                             [&](size_t slot) { return identical(slots_[slot], context_.hints_[slot]); });
}

}  // namespace rl::ir
