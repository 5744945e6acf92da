#include "captured.h"

#include "relight/limits.h"
#include "stopping.h"

namespace relight::python::capture {
namespace {

constexpr size_t kMaxSites = 4096;
constexpr size_t kCapturesUntilNumbersVary = 2;

// Until the frame returns, or reaches a place from which another segment may run.
void run_as_python(RealMachine& machine) {
  const size_t depth = machine.frames.size();
  do {
    machine.step();
  } while (machine.frames.size() == depth &&
           !machine.frames.back().code->starts_segment[machine.frames.back().pc]);
}

// The program's own handlers must see the limit or the Ctrl-C that is being caught.
void unwind_for_stop(RealMachine& machine) {
  raise_stop(std::current_exception());
  machine.unwind(Raised::fetch());
}

Py line_tuple(const detail::capture::SourceLine& line) {
  return tuple_of({string(line.file), integer(line.number), string(line.text)});
}

}  // namespace

Frames Captured::entry_frames(const Py& positional, const Py& keywords) {
  GLUE("learn_libraries")();
  const Py entry = GLUE("enter");
  Code& code = codes_.of(PyFunction_GET_CODE(entry.get()));
  code.is_atomic = false;
  return {Frame{
      &code, 0, PyFunction_GET_GLOBALS(entry.get()), GLUE("BUILTINS"), {function_, positional, keywords}}};
}

Captured::Site& Captured::site_of(const Frames& frames) {
  std::vector<size_t> key;
  for (const Frame& frame : frames) {
    key.insert(key.end(), {reinterpret_cast<size_t>(frame.code), frame.pc, frame.values.size()});
    for (size_t i = 0; i < frame.values.size(); ++i) {
      if (!frame.values[i]) key.push_back(i);
    }
  }
  // Recursion can lead to ever new stacks, which then share one site that captures nothing.
  const bool is_full = sites_.size() >= kMaxSites && !sites_.contains(key);
  const auto [entry, is_new] = sites_.try_emplace(is_full ? std::vector<size_t>() : std::move(key));
  Site& site = entry->second;
  if (is_full) site.credit = -1;
  if (!is_new) return site;
  site_order_.push_back(&site);
  frames.back().code->starts_segment[frames.back().pc] = true;
  if (frames.size() > 1) site.line = frames.back().code->line_at(frames.back().pc);
  return site;
}

// Guards and traces call Python, so another thread may change the site at any point here.
std::shared_ptr<Segment> Captured::select(const Frames& frames, bool is_whole, Pys& registers) {
  Site& site = site_of(frames);
  for (size_t i = 0; i < site.segments.size(); ++i) {
    std::shared_ptr<Segment> segment = site.segments[i];
    if (!segment->accepts(frames, registers)) continue;
    if (i > 0 && i < site.segments.size()) std::swap(site.segments[i], site.segments[i / 2]);
    site.credit = std::min<int>(site.credit + 1, kCaptureCost * kMaxSegments);
    return segment;
  }
  if (site.credit < kCaptureCost && !is_whole) return ++site.plain_runs, nullptr;
  TraceContext context{codes_, GLUE("Tree")(function_), freezes_, site.captures >= kCapturesUntilNumbersVary};
  std::shared_ptr<Segment> segment = capture_segment(context, frames, copies_, is_whole);
  site.credit = std::max(site.credit - kCaptureCost, 0);
  ++site.captures;
  const std::shared_ptr<Segment> dropped =
      site.segments.size() == kMaxSegments ? site.segments.back() : nullptr;
  if (dropped) site.segments.pop_back();
  site.segments.insert(site.segments.begin(), segment);
  if (segment->stop) note_break(*segment->stop);
  return segment->accepts(frames, registers) ? segment : nullptr;
}

void Captured::note_break(const Stop& stop) {
  const auto is_same = [&](const Stop& known) {
    return known.cause.reason == stop.cause.reason && known.line.number == stop.line.number &&
           known.line.file == stop.line.file;
  };
  const Break::Sort sort = stop.cause.sort;
  const bool is_aftermath =
      (sort == Break::Sort::Routine || sort == Break::Sort::Exception) && !breaks_.empty();
  if (is_aftermath || breaks_.size() >= kMaxSites || std::ranges::any_of(breaks_, is_same)) return;
  breaks_.push_back(stop);
  if (sort == Break::Sort::NoGradient && !std::exchange(has_warned_, true)) {
    GLUE("warn_at")(string(stop.cause.reason + ", so PyTorch runs it"), line_tuple(stop.line));
  }
}

void Captured::advance(RealMachine& machine, bool& is_whole) {
  std::shared_ptr<Segment> segment;
  Pys registers;
  try {
    checked(PyErr_CheckSignals());
    segment = select(machine.frames, std::exchange(is_whole, false), registers);
    if (segment && !segment->run(std::move(registers), machine)) segment.reset();
  } catch (const Raised& raised) {
    return machine.unwind(raised);
  } catch (const Interrupted& interrupted) {
    return machine.unwind(interrupted.raised);
  } catch (const Stopped&) {
    return unwind_for_stop(machine);
  } catch (const SignalRaised&) {
    return unwind_for_stop(machine);
  }
  registers.clear();
  if (!segment) return run_as_python(machine);
  if (segment->stop) machine.step();
}

Py Captured::call(const Py& positional, const Py& keywords) {
  RealMachine machine;
  machine.frames = entry_frames(positional, keywords);
  for (bool is_whole = is_whole_; !machine.is_finished();) advance(machine, is_whole);
  return machine.result;
}

Module Captured::model(const Py& positional, const Py& keywords, const Py& tensors) {
  const Frames start = entry_frames(positional, keywords);
  TraceContext context{codes_, GLUE("Tree")(function_)};
  try {
    return capture_model(context, start, tensors);
  } catch (const Interrupted& interrupted) {
    throw interrupted.raised;
  }
}

Py Captured::description() const {
  Pys segments;
  Pys settled;
  for (const Site* site : std::vector(site_order_)) {
    if (site->plain_runs > 0) settled.push_back(line_tuple(site->line));
    for (const std::shared_ptr<Segment>& segment :
         std::vector(site->segments.rbegin(), site->segments.rend())) {
      Pys guards;
      for (const std::string& guard : segment->program.describe_checks(segment->guard_count))
        guards.push_back(string(guard));
      segments.push_back(
          tuple_of({line_tuple(site->line), segment->graph ? segment->graph->description() : Py(Py_None),
                    tuple_of(guards), integer(static_cast<int64_t>(segment->side_effects)),
                    string(segment->failure)}));
    }
  }
  Pys breaks;
  for (const Stop& stop : breaks_)
    breaks.push_back(tuple_of({line_tuple(stop.line), string(stop.cause.reason)}));
  return tuple_of({tuple_of(segments), tuple_of(breaks), tuple_of(settled)});
}

int Captured::traverse(visitproc visit, void* arg) const {
  Py_VISIT(function_.get());
  for (const auto& [key, site] : sites_) {
    for (const std::shared_ptr<Segment>& segment : site.segments) {
      if (const int status = segment->program.traverse(visit, arg)) return status;
    }
  }
  return 0;
}

void Captured::clear() {
  site_order_.clear();
  const auto dropped = std::exchange(sites_, {});
  function_ = Py_None;
}

}  // namespace relight::python::capture
