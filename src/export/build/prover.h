// Reasons about sizes and ints for all values of their symbols.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/function_ref.h"
#include "ir/shape_context.h"

namespace rl::layers {

using ir::Dim;

struct Comparison {
  bool is_less;  // otherwise an equality
  Dim left;
  Dim right;
};

struct Decision {
  Comparison test;
  bool outcome;

  Decision negated() const { return {test, !outcome}; }
};

// One way through a function that compares sizes.
struct Path {
  std::vector<Decision> decisions;
  Value result;
};

struct Exploration {
  // Those that did not throw. There is at least one.
  std::vector<Path> paths;
  // Whether the function asked for the value of a symbol, and was given samples.
  bool was_sampled = false;
};

// In the place of an int on which paths disagree.
struct Unsettled : Capsule {
  std::string describe() const override { return "unsettled"; }
};

class Prover : ir::ShapeContext::Judge {
 public:
  Prover() { context_.set_judge(this); }

  ir::ShapeContext& context() { return context_; }
  // `from_data` says that a tensor's elements decide it.
  Dim new_symbol(std::optional<int64_t> least, bool from_data);
  // Symbols are numbered in the order of their making.
  size_t symbol_count() const { return context_.hints().size(); }
  void for_each_symbol(Dim dim, FunctionRef<void(size_t)> visit) const;
  bool is_from_data(Dim dim) const;
  bool is_older_than(Dim dim, size_t symbol) const;

  // Nothing if it can go either way, for all that is known.
  std::optional<bool> decide(const Comparison& test) const;
  bool proves_equal(Dim a, Dim b) const { return decide({false, a, b}) == true; }
  // The constant, if only one value is possible.
  Dim simplified(Dim dim) const;

  void assume(const Decision& decision);
  size_t fact_count() const { return undo_.size(); }
  void forget_since(size_t count);

  // Runs `function` for each outcome of the comparisons that it makes. What all paths that succeed have
  // in common becomes known. Throws the function's Error if none succeeds.
  Exploration explore(FunctionRef<Value()> function, bool may_sample);
  // The result that is right for every path, with Unsettled for ints that differ. Nothing if the results
  // differ in any other way.
  std::optional<Value> common_result(const std::vector<Path>& paths);

 private:
  using Terms = ir::Polynomial::Terms;

  // Doubles have infinities, and are exact for all the magnitudes that are reasoned about.
  struct Range {
    double low;
    double high;
  };
  struct Fact {
    Range range;
    std::set<double> excluded;
  };
  // scale * terms + offset, where the terms have no constant, no common factor and a positive lead.
  struct Normal {
    Terms terms;
    double scale = 1;
    double offset = 0;

    auto operator<=>(const Normal&) const = default;
  };
  using Key = std::pair<bool, Normal>;
  struct Walk;

  bool compare(bool is_less, Dim left, Dim right) override;
  int64_t pin(Dim dim) override;
  const Value& pin(const Value& hint) override;

  std::optional<Normal> normal(Dim left, Dim right) const;
  Key key_of(const Comparison& test) const;
  Range range_of(Dim dim) const;
  Range range_of(const Normal& normal) const;
  Range range_of(const Terms& terms) const;
  Range range_of_atom(uint32_t number) const;
  void walk_all(FunctionRef<Value()> function, Walk& walk, std::vector<Path>& paths);
  void learn_from(const std::vector<Path>& paths);
  std::optional<Value> common(const std::vector<Path>& paths, const Values& results);
  Value common_int(const std::vector<Path>& paths, const Values& results);

  ir::ShapeContext context_;
  std::map<size_t, int64_t> least_;  // by symbol
  std::set<size_t> from_data_;
  std::map<Terms, Fact> facts_;
  std::vector<std::pair<Terms, std::optional<Fact>>> undo_;
  Walk* walk_ = nullptr;
};

}  // namespace rl::layers
