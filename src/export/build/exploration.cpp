// Runs a shape rule, or a function of sizes, along each of its paths.
#include <exception>

#include "export/build/prover.h"
#include "export/build/refusal.h"
#include "ir/symbolic.h"

namespace rl::layers {
namespace {

constexpr size_t kMaxPaths = 4096;
constexpr size_t kMaxDecisions = 256;
// For a rule that needs a symbol's value.
constexpr int64_t kSamples[] = {257, 2, 1, 0};

bool is_same(const Decision& a, const Decision& b) {
  return a.outcome == b.outcome && a.test.is_less == b.test.is_less && a.test.left.same_as(b.test.left) &&
         a.test.right.same_as(b.test.right);
}

}  // namespace

struct Prover::Walk {
  std::optional<int64_t> sample;
  bool was_sampled = false;
  Value sampled_number;
  std::exception_ptr first_error;

  std::vector<bool> forced;  // the outcomes with which the present path starts
  std::vector<Decision> decisions;
};

bool Prover::compare(bool is_less, Dim left, Dim right) {
  const Comparison test{is_less, left, right};
  if (const std::optional<bool> known = decide(test)) return *known;
  if (!walk_ || walk_->decisions.size() == kMaxDecisions)
    cannot_export("what it does depends on a size or a number that varies");
  const size_t index = walk_->decisions.size();
  const bool by_hints = is_less ? left.hint() < right.hint() : left.hint() == right.hint();
  const Decision decision{test, index < walk_->forced.size() ? walk_->forced[index] : by_hints};
  assume(decision);
  walk_->decisions.push_back(decision);
  return decision.outcome;
}

int64_t Prover::pin(Dim dim) {
  if (const Dim known = simplified(dim); known.is_constant()) return known.hint();
  return pin(Value(0)).to_int();
}

const Value& Prover::pin(const Value& hint) {
  if (!walk_ || !walk_->sample || hint.is_bool())
    cannot_export("it needs a fixed {}, but this one varies", hint.kind());
  walk_->was_sampled = true;
  const int64_t sample = *walk_->sample;
  return walk_->sampled_number = hint.is_float() ? Value(static_cast<double>(sample)) : Value(sample);
}

Prover::Key Prover::key_of(const Comparison& test) const {
  return {test.is_less, normal(test.left, test.right).value_or(Normal{.scale = 0, .offset = 1})};
}

// Most comparisons are about strides and change nothing, so after a success each is turned round only
// once. After a failure all are, since a check may hide the comparisons that follow it.
void Prover::walk_all(FunctionRef<Value()> function, Walk& walk, std::vector<Path>& paths) {
  std::set<Key> turned;
  std::vector<std::vector<bool>> pending = {{}};
  for (size_t index = 0; index < pending.size(); ++index) {
    if (index == kMaxPaths) cannot_export("its result depends on sizes in too many ways");
    walk.forced = pending[index];
    walk.decisions.clear();
    const size_t known = fact_count();
    bool succeeded = false;
    try {
      Value result = function();
      paths.push_back({walk.decisions, std::move(result)});
      succeeded = true;
    } catch (const Error&) {
      if (!walk.first_error) walk.first_error = std::current_exception();
    }
    forget_since(known);
    std::vector<bool> start = walk.forced;
    for (size_t i = start.size(); i < walk.decisions.size(); ++i) {
      const auto& [test, outcome] = walk.decisions[i];
      const Key key = key_of(test);
      if (!succeeded || key.second.scale == 0 || turned.insert(key).second)
        pending.emplace_back(start).push_back(!outcome);
      start.push_back(outcome);
    }
  }
}

Exploration Prover::explore(FunctionRef<Value()> function, bool may_sample) {
  Exploration exploration;
  Walk walk;
  const size_t known = fact_count();
  walk_ = &walk;
  try {
    for (const int64_t sample : kSamples) {
      if (may_sample) walk.sample = sample;
      walk_all(function, walk, exploration.paths);
      if (!walk.was_sampled) break;
    }
  } catch (...) {
    walk_ = nullptr;
    forget_since(known);
    throw;
  }
  walk_ = nullptr;
  if (exploration.paths.empty()) std::rethrow_exception(walk.first_error);
  exploration.was_sampled = walk.was_sampled;
  if (!walk.was_sampled) learn_from(exploration.paths);
  return exploration;
}

void Prover::learn_from(const std::vector<Path>& paths) {
  for (const Decision& decision : paths[0].decisions) {
    const auto has_it = [&](const Path& path) {
      return std::ranges::any_of(path.decisions, [&](const Decision& own) { return is_same(own, decision); });
    };
    if (std::ranges::all_of(paths, has_it)) assume(decision);
  }
}

std::optional<Value> Prover::common_result(const std::vector<Path>& paths) {
  Values results;
  for (const Path& path : paths) results.push_back(path.result);
  return common(paths, results);
}

std::optional<Value> Prover::common(const std::vector<Path>& paths, const Values& results) {
  const Value& first = results[0];
  if (std::ranges::all_of(results, [&](const Value& result) { return identical(result, first); }))
    return first;
  if (std::ranges::all_of(results, ir::is_int)) return common_int(paths, results);
  const auto is_alike = [&](const Value& result) {
    return result.kind() == first.kind() && result.items().size() == first.items().size();
  };
  if (!first.is_sequence() || !std::ranges::all_of(results, is_alike)) return std::nullopt;
  Values items;
  for (size_t index = 0; index < first.items().size(); ++index) {
    Values column;
    for (const Value& result : results) column.push_back(result.items()[index]);
    const std::optional<Value> item = common(paths, column);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return first.is_list() ? Value::list(std::move(items)) : Value::tuple(std::move(items));
}

// A path on which a size is 1 may say 1 where the others name the size.
Value Prover::common_int(const std::vector<Path>& paths, const Values& results) {
  std::vector<Dim> candidates;
  for (const Value& result : results) {
    const Dim dim = ir::dim_of(result);
    if (std::ranges::none_of(candidates, [&](Dim other) { return other.same_as(dim); }))
      candidates.push_back(dim);
  }
  const size_t known = fact_count();
  const bool differ = candidates.size() > 1;
  for (size_t index = 0; differ && index < paths.size() && !candidates.empty(); ++index) {
    for (const Decision& decision : paths[index].decisions) assume(decision);
    std::erase_if(candidates, [&](Dim dim) { return !proves_equal(dim, ir::dim_of(results[index])); });
    forget_since(known);
  }
  if (candidates.empty()) return Value(Ref<Capsule>(make_ref<Unsettled>()));
  const auto constant = std::ranges::find_if(candidates, &Dim::is_constant);
  return ir::to_value(constant == candidates.end() ? candidates[0] : *constant);
}

}  // namespace rl::layers
