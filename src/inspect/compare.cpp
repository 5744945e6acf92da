#include "inspect/compare.h"

#include <cmath>
#include <map>

#include "base/error.h"
#include "base/escape.h"
#include "inspect/data.h"
#include "inspect/paths.h"
#include "inspect/text.h"
#include "runtime/rehearsal.h"

namespace rl::inspect {
namespace {

using Outputs = std::vector<ModuleOutput>;

// Its calls are rehearsals, so all draw the same random numbers.
class Side {
 public:
  explicit Side(const Contender& contender) : contender_(contender) {}

  Value result() const {
    const BoundMethod& bound = contender_.bound;
    return runtime::Rehearsal(bound.session, bound.session.entry(bound.method, bound.path),
                              contender_.arguments)
        .run();
  }

  Value fully_tapped_result() const {
    return TappedMethod(contender_.bound).rehearse(contender_.arguments).result;
  }

  // Their paths count from the receiver, which is left out.
  Outputs outputs() const { return run(TappedMethod(contender_.bound)); }
  Outputs outputs_of(const std::string& path) const {
    return run(TappedMethod(contender_.bound, {joined_path(contender_.bound.path, path)}, {}));
  }

 private:
  Outputs run(const TappedMethod& tapped) const {
    const std::string& receiver = contender_.bound.path;
    Outputs outputs = tapped.rehearse(contender_.arguments).outputs;
    std::erase_if(outputs, [&](const ModuleOutput& output) { return output.path == receiver; });
    for (ModuleOutput& output : outputs) output.path.erase(0, receiver.empty() ? 0 : receiver.size() + 1);
    return outputs;
  }

  const Contender& contender_;
};

// Pairs the calls of each module in order, and goes on to the first pair that diverges.
Comparison compare_outputs(const Outputs& a, const Outputs& b, const Tolerance& tolerance) {
  std::map<std::string, size_t> counts;
  for (const ModuleOutput& output : a) ++counts[output.path];
  std::map<std::string, std::vector<const ModuleOutput*>> theirs;
  for (const ModuleOutput& output : b) theirs[output.path].push_back(&output);
  std::map<std::string, size_t> seen;
  Comparison comparison;
  for (const ModuleOutput& ours : a) {
    const std::vector<const ModuleOutput*>& others = theirs[ours.path];
    const size_t call = seen[ours.path]++;
    if (call >= others.size()) continue;
    const bool is_inferred = ours.is_inferred || others[call]->is_inferred;
    // Such a file may have lost a call, so there is no telling which belong together.
    if (is_inferred && others.size() != counts[ours.path]) continue;
    ++comparison.compared;
    const Difference found =
        (is_inferred ? difference_in_any_order : difference)(ours.value, others[call]->value, tolerance);
    if (!found.diverges()) continue;
    comparison.first = {ours.path, call, found};
    break;
  }
  return comparison;
}

// One tap at a time leaves alone every fusion but one that spans it.
std::optional<Divergence> find_in_fused_plans(const Side& a, const Side& b, const Outputs& ours,
                                              const Outputs& theirs, const Tolerance& tolerance) {
  std::map<std::string, bool> is_due;
  for (const ModuleOutput& output : theirs) is_due[output.path] = true;
  for (const ModuleOutput& output : ours) {
    if (!std::exchange(is_due[output.path], false)) continue;
    std::optional<Divergence> found =
        compare_outputs(a.outputs_of(output.path), b.outputs_of(output.path), tolerance).first;
    if (!found) continue;
    found->needs_fusion = true;
    return found;
  }
  return std::nullopt;
}

// JSON has no infinity.
Value error_data(const Difference& found) {
  return std::isfinite(found.error) ? Value(found.error) : Value();
}

}  // namespace

Comparison compare(const Contender& a, const Contender& b, const Tolerance& tolerance) {
  if (!(tolerance.relative >= 0 && tolerance.absolute >= 0))
    fail("tolerances must be zero or more, got rtol {} and atol {}", tolerance.relative, tolerance.absolute);
  const Side first(a);
  const Side second(b);
  const Difference results = difference(first.result(), second.result(), tolerance);
  const Outputs ours = first.outputs();
  const Outputs theirs = second.outputs();
  Comparison comparison = compare_outputs(ours, theirs, tolerance);
  comparison.results = results;
  if (comparison.first || !results.diverges()) return comparison;
  if (!difference(first.fully_tapped_result(), second.fully_tapped_result(), tolerance).diverges())
    comparison.first = find_in_fused_plans(first, second, ours, theirs, tolerance);
  if (!comparison.first) comparison.first = {"", 0, results};
  return comparison;
}

std::string comparison_text(const Comparison& comparison) {
  const std::string results =
      text("the results {}, with a largest error of {:.3g}\n",
           comparison.results.diverges() ? "diverge" : "agree", comparison.results.error);
  if (!comparison.first)
    return text("no divergence in {}\n  {}", counted(comparison.compared, "module output"), results);
  const Divergence& first = *comparison.first;
  return text("first divergence: {}{}, with an error of {:.3g}\n  {}\n{}  {}", escape(shown_path(first.path)),
              first.call ? text(" in its call {}", first.call + 1) : "", first.difference.error,
              first.difference.reason,
              first.needs_fusion ? "  it shows only where steps are fused across modules\n" : "", results);
}

std::string comparison_json(const Comparison& comparison) {
  const std::optional<Divergence>& first = comparison.first;
  const Value divergence = !first ? Value()
                                  : record({{"path", first->path},
                                            {"call", first->call},
                                            {"error", error_data(first->difference)},
                                            {"reason", first->difference.reason},
                                            {"only_when_fused", first->needs_fusion}});
  return to_json(record({{"version", kFormatVersion},
                         {"divergence", divergence},
                         {"results_agree", !comparison.results.diverges()},
                         {"results_error", error_data(comparison.results)},
                         {"outputs_compared", comparison.compared}}));
}

}  // namespace rl::inspect
