// A stretch of a call that runs with no interpreter: guards, at most one graph, and then the steps that
// replay its side effects and rebuild the frames as they stand at its end.
#pragma once

#include "graph.h"
#include "tracer.h"

namespace relight::python::capture {

// Why a segment ends before the call does.
struct Stop {
  Break cause;
  detail::capture::SourceLine line;
};

struct Segment {
  struct EndFrame {
    Code* code;
    size_t pc;
    Register globals;
    Register builtins;
    std::vector<std::optional<Register>> values;
  };

  // Whether the guards hold for these frames. It leaves what they read in `registers`.
  bool accepts(const Frames& frames, Pys& registers) const;
  // Moves the machine to the segment's end. Returns false, having changed nothing, if the graph fails.
  bool run(Pys registers, Machine& machine);

  Program program;
  size_t guard_count = 0;  // the steps before the graph
  std::shared_ptr<Graph> graph;
  std::vector<Register> outputs;
  std::vector<EndFrame> frames;  // none if the call returns
  Register result = 0;
  size_t side_effects = 0;
  // With one, Python executes the next instruction. Without, the next segment starts at once.
  std::optional<Stop> stop;
  std::string failure;  // why the graph last failed, if it has
};

// Thrown for a value that must exist after a segment, and that only Python can make.
struct CannotLeave {
  size_t step;  // where the segment must end instead
  std::string what;
  bool needs_python = true;
};

// Fills in all but `stop`, for a tracer that has reached the segment's end. Its guards must be the segment's.
void finish_segment(Segment& segment, Tracer& tracer, WeightCopies& copies);

// With `is_whole`, a break is an error.
std::shared_ptr<Segment> capture_segment(TraceContext& context, const Frames& start, WeightCopies& copies,
                                         bool is_whole);

// The whole call as a model of its own, whose arguments are the tensors among `arguments`.
Module capture_model(TraceContext& context, const Frames& start, const Py& arguments);

}  // namespace relight::python::capture
