#include "inspect/profile.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "inspect/paths.h"
#include "ir/author.h"

namespace rl::inspect {
namespace {

using runtime::Event;

const char* overhead_name(Event::Kind kind) {
  switch (kind) {
    case Event::Kind::Guards: return "guards";
    case Event::Kind::Results: return "results";
    case Event::Kind::Step: return "copies";
    default: return "call";
  }
}

using OriginKey = std::tuple<const void*, const void*, uint32_t, uint32_t>;

OriginKey key_of(const ir::Origin& origin) {
  return {origin.frame.get(), origin.range.source.get(), origin.range.begin, origin.range.end};
}

// A plan holds the kernels that an operator expands to. Its origin leads back to what the author wrote.
class WrittenOperators {
 public:
  explicit WrittenOperators(const ir::Graph& graph) {
    ir::for_each_node(graph.body(), [&](const ir::Node& node) {
      if (!node.origin.range.source || node.kind.str().starts_with("prim::")) return;
      std::string_view& name = names_.try_emplace(key_of(node.origin), node.kind.str()).first->second;
      if (name != node.kind.str()) name = {};
    });
  }

  std::string name_of(const runtime::Part& part) const {
    const auto found = names_.find(key_of(part.origin));
    return std::string(found == names_.end() || found->second.empty() ? part.kind.str() : found->second);
  }

 private:
  std::map<OriginKey, std::string_view> names_;  // empty where one place has several operators
};

struct Line {
  std::string name = "(no source)";
  std::string text;
};

class Rows {
 public:
  void add(const std::string& name, const std::string& text, const Cost& cost) {
    NamedCost& row = rows_.try_emplace(name, NamedCost{name, text}).first->second;
    ++row.count;
    row.cost += cost;
  }

  std::vector<NamedCost> slowest_first() const {
    std::vector<NamedCost> rows;
    for (const auto& [name, row] : rows_) rows.push_back(row);
    std::ranges::stable_sort(rows, std::greater(), [](const NamedCost& row) { return row.cost.seconds; });
    return rows;
  }

 private:
  std::map<std::string, NamedCost> rows_;
};

class ModuleRows {
 public:
  explicit ModuleRows(const std::string& root) : root_(root) { rows_[root].cost.path = root; }

  void name(const ir::Frame& frame) { row(frame.path).cost.class_name = frame.class_name; }
  void add(const std::string& path, const Cost& cost) { row(path).cost.own += cost; }

  // Appends a subtree in preorder, and returns its total.
  Cost list(const std::string& path, size_t depth, std::vector<ModuleCost>& modules) const {
    const size_t index = modules.size();
    Cost total = modules.emplace_back(rows_.at(path).cost).own;
    for (const std::string& child : rows_.at(path).children) total += list(child, depth + 1, modules);
    modules[index].depth = depth;
    return modules[index].total = total;
  }

 private:
  struct Row {
    ModuleCost cost;
    std::vector<std::string> children;
  };

  Row& row(const std::string& path) {
    if (const auto found = rows_.find(path); found != rows_.end()) return found->second;
    const std::string parent = parent_path(path);
    row(parent.empty() ? root_ : parent).children.push_back(path);
    return rows_[path] = {{path}};
  }

  std::string root_;
  std::map<std::string, Row> rows_;
};

class Profiler {
 public:
  Profiler(const ir::Graph& inlined, const std::string& path)
      : written_(inlined), path_(path), modules_(path) {
    profile_.timeline.push_back({Span::Kind::Module, path});
  }

  Profile run(const runtime::Trace& trace) && {
    for (const Event& event : trace.events) {
      const runtime::Step* step = trace.step_of(event);
      if (step && step->node) {
        add_step(*step, event);
      } else {
        const Cost cost{event.seconds, 0, step ? static_cast<double>(step->bytes_written) : 0};
        overhead_.add(overhead_name(event.kind), "", cost);
        add_leaf({.kind = Span::Kind::Overhead, .name = overhead_name(event.kind), .cost = cost});
      }
    }
    modules_.list(path_, 0, profile_.modules);
    profile_.timeline[0].detail = profile_.modules[0].class_name;
    profile_.operators = operators_.slowest_first();
    profile_.lines = lines_.slowest_first();
    profile_.overhead = overhead_.slowest_first();
    profile_.total = profile_.timeline[0].cost;
    profile_.unprofiled_seconds = trace.unrecorded_seconds;
    profile_.timed_calls = trace.timed_calls;
    for (const auto& plan : trace.plans)
      profile_.arena_bytes = std::max(profile_.arena_bytes, plan.arena_bytes);
    return std::move(profile_);
  }

 private:
  void add_step(const runtime::Step& step, const Event& event) {
    for (const runtime::Part& part : step.parts) {
      const double share =
          step.flops > 0 ? part.flops / step.flops : 1 / static_cast<double>(step.parts.size());
      const Cost cost{share * event.seconds, part.flops, share * static_cast<double>(step.bytes_written)};
      const std::string name =
          event.kind == Event::Kind::Step ? written_.name_of(part) : std::string(part.kind.str());
      const Line& line = line_of(part.origin);
      enter(part.origin.frame.get());
      modules_.add(part.origin.frame ? part.origin.frame->path : path_, cost);
      operators_.add(name, "", cost);
      lines_.add(line.name, line.text, cost);
      add_leaf({.kind = Span::Kind::Operator,
                .name = name,
                .detail = line.name,
                .cost = cost,
                .fused_in = std::string(step.parts.size() > 1 ? step.node->kind.str() : "")});
    }
  }

  const Line& line_of(const ir::Origin& origin) {
    const auto [found, is_new] = known_lines_.try_emplace(key_of(origin));
    if (is_new && origin.range.source) {
      const ir::SourceRange range = authors_range(origin);
      found->second = {text("{}:{}", range.source->name, range.line_number()), range.line_text()};
    }
    return found->second;
  }

  // Leaves open the spans of just the module calls that lead to this frame.
  void enter(const ir::Frame* innermost) {
    std::vector<const ir::Frame*> calls;
    for (const ir::Frame* frame = innermost; frame; frame = frame->caller.get()) {
      if (frame->caller && frame->caller->path == frame->path) continue;
      if (frame->path != path_) calls.insert(calls.begin(), frame);
      if (!frame->caller && frame->path == path_) modules_.name(*frame);
    }
    const auto shared = std::ranges::mismatch(calls, open_, {}, {}, &Open::frame);
    open_.erase(shared.in2, open_.end());
    for (const ir::Frame* frame : std::span(shared.in1, calls.end())) {
      modules_.name(*frame);
      open_.push_back({frame, profile_.timeline.size()});
      profile_.timeline.push_back({Span::Kind::Module, frame->path, frame->class_name, open_.size(), now()});
    }
  }

  void add_leaf(Span span) {
    span.depth = open_.size() + 1;
    span.start = now();
    profile_.timeline[0].cost += span.cost;
    for (const Open& open : open_) profile_.timeline[open.span].cost += span.cost;
    profile_.timeline.push_back(std::move(span));
  }

  double now() const { return profile_.timeline[0].cost.seconds; }

  struct Open {
    const ir::Frame* frame;
    size_t span;
  };

  WrittenOperators written_;
  std::string path_;
  ModuleRows modules_;
  Rows operators_;
  Rows lines_;
  Rows overhead_;
  std::map<OriginKey, Line> known_lines_;
  std::vector<Open> open_;
  Profile profile_;
};

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  seconds += other.seconds;
  flops += other.flops;
  bytes += other.bytes;
  return *this;
}

Profile make_profile(const runtime::Trace& trace, const ir::Graph& inlined, const std::string& path) {
  return Profiler(inlined, path).run(trace);
}

}  // namespace rl::inspect
