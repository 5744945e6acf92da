#include "inspect/patterns.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/escape.h"
#include "inspect/paths.h"

namespace rl::inspect {
namespace {

constexpr size_t npos = std::string_view::npos;

void collect(const Value& module, const std::string& path, int depth, ModuleClasses& modules) {
  constexpr int kMaxDepth = 200;
  constexpr size_t kMaxModules = size_t{1} << 18;
  if (depth > kMaxDepth || modules.size() == kMaxModules) fail("the model has too many submodules");
  const ir::ClassType& type = ir::class_of(module.object());
  modules[path] = &type;
  const Values& slots = module.object().slots;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (is_module(slots[slot]))
      collect(slots[slot], joined_path(path, type.fields().at(slot).name), depth + 1, modules);
  }
}

bool is_in_set(std::string_view set, char character) {
  const bool is_negated = set.starts_with('!');
  bool found = false;
  for (size_t i = is_negated ? 1 : 0; i < set.size(); ++i) {
    const char first = set[i];
    if (i + 2 < set.size() && set[i + 1] == '-') i += 2;
    found |= first <= character && character <= set[i];
  }
  return found != is_negated;
}

// Takes one element, which is no star, from the pattern and what it matches from the path.
bool take_one(std::string_view& pattern, std::string_view& path) {
  if (pattern.empty()) return false;
  size_t character = 1;
  while (character < path.size() && (path[character] & 0xc0) == 0x80) ++character;
  const size_t set_end = pattern[0] == '[' ? pattern.find(']', 2) : npos;
  const bool is_literal = set_end == npos && pattern[0] != '?';
  if (is_literal && pattern[0] != path[0]) return false;
  if (set_end != npos && !is_in_set(pattern.substr(1, set_end - 1), path[0])) return false;
  pattern.remove_prefix(set_end == npos ? 1 : set_end + 1);
  path.remove_prefix(is_literal ? 1 : character);
  return true;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (character == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string nearest_paths(std::string_view pattern, const ModuleClasses& modules) {
  constexpr size_t kShown = 5;
  constexpr size_t kCompared = 200;
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const auto& [path, type] : modules) {
    if (!path.empty())
      ranked.emplace_back(edit_distance(pattern.substr(0, kCompared), path.substr(0, kCompared)), path);
  }
  if (ranked.empty()) return "the model has no submodules, as after freezing";
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kShown));
  return "the nearest are " + join(ranked, ", ", [](const auto& each) { return escape(each.second); });
}

}  // namespace

ModuleClasses module_classes(const Value& module, const std::string& path) {
  ModuleClasses modules;
  collect(module, path, 0, modules);
  return modules;
}

bool matches_glob(std::string_view pattern, std::string_view path) {
  std::optional<std::pair<std::string_view, std::string_view>> after_star;
  while (!path.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      after_star.emplace(pattern, path);
    } else if (!take_one(pattern, path)) {
      if (!after_star) return false;
      after_star->second.remove_prefix(1);
      std::tie(pattern, path) = *after_star;
    }
  }
  return pattern.find_first_not_of('*') == npos;
}

std::set<std::string> select_modules(const std::string& pattern, const ModuleClasses& modules) {
  if (modules.contains(pattern)) return {pattern};
  std::set<std::string> selected;
  for (const auto& [path, type] : modules) {
    if (!path.empty() && matches_glob(pattern, path)) selected.insert(path);
  }
  if (selected.empty()) fail("no module matches '{}'; {}", escape(pattern), nearest_paths(pattern, modules));
  return selected;
}

}  // namespace rl::inspect
