#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "base/value.h"
#include "ir/dim.h"

namespace rl::ir {

// A sum of terms, each a coefficient times a product of atoms. Interned: equal ones share an address.
struct Polynomial {
  using Atoms = std::vector<uint32_t>;  // sorted
  using Terms = std::map<Atoms, int64_t>;

  ShapeContext* context;
  Terms terms;
};

// The symbols of one specialisation, and what has been assumed of them. A symbol is a numbered slot
// whose value is known when a plan is bound: a size, a stride, or a scalar computed from those.
class ShapeContext {
 public:
  // What a polynomial is made of.
  struct Atom {
    enum class Kind : uint8_t { Slot, Quotient, Product } kind;
    size_t slot = 0;
    Dim left;
    Dim right;
  };

  // Answers in place of the hints, for a caller that reasons about all values of the symbols.
  class Judge {
   public:
    virtual ~Judge() = default;
    // Whether left < right, or else whether left == right.
    virtual bool compare(bool is_less, Dim left, Dim right) = 0;
    virtual int64_t pin(Dim dim) = 0;
    virtual const Value& pin(const Value& hint) = 0;
  };

  ShapeContext() = default;
  ShapeContext(const ShapeContext&) = delete;
  ShapeContext& operator=(const ShapeContext&) = delete;

  size_t add_slot(Value hint);
  // The dimension that an int slot stands for. Slot 3 prints as s3.
  Dim symbol(size_t slot);
  const Values& hints() const { return hints_; }
  // The slot's hint, guarded to stay so.
  const Value& pin(size_t slot);

  static Polynomial::Terms terms_of(Dim dim);
  // By the numbers that terms use.
  const std::vector<Atom>& atoms() const { return atoms_; }
  // With a judge, no guards are recorded.
  void set_judge(Judge* judge) { judge_ = judge; }

  // Gives dimensions their values for other contents of the slots, which it borrows.
  class Evaluation {
   public:
    Evaluation(const ShapeContext& context, const Values& slots)
        : context_(context), slots_(slots), atoms_(context.atoms_.size()) {}

    // These throw on a division by zero.
    int64_t operator()(Dim dim);
    bool guards_hold();
    // The value with the stand-ins for ints and slots replaced, in lists and tuples too.
    Value resolve(const Value& value);

   private:
    int64_t atom(uint32_t number);

    const ShapeContext& context_;
    const Values& slots_;
    std::vector<std::optional<int64_t>> atoms_;  // remembered, which keeps nested quotients linear
  };

 private:
  friend class Dim;
  friend Dim operator/(Dim a, Dim b);

  struct Guard {
    bool is_less;  // otherwise an equality
    Dim left;
    Dim right;
    bool outcome;
  };
  using Key = std::tuple<int, int64_t, const Polynomial*, int64_t, const Polynomial*>;

  static Key key(int kind, Dim left, Dim right);
  Dim intern(Polynomial::Terms terms, int64_t hint);
  Dim atom(const Atom& atom, int64_t hint);
  Dim sum(Dim a, Dim b);
  Dim product(Dim a, Dim b);
  Dim quotient(Dim a, Dim b);
  bool assume(bool is_less, Dim left, Dim right);
  std::string describe(const Polynomial& polynomial) const;
  std::string describe(const Atom& atom) const;

  Values hints_;
  std::vector<Atom> atoms_;
  std::map<Key, uint32_t> atom_numbers_;
  std::map<Polynomial::Terms, std::unique_ptr<Polynomial>> polynomials_;
  std::map<Key, Guard> guards_;
  std::vector<size_t> pinned_;
  Judge* judge_ = nullptr;
};

}  // namespace rl::ir
