// A captured function: its segments, by where they start, and the loop that runs them.
#pragma once

#include "real_machine.h"
#include "segment.h"

namespace relight::python::capture {

class Captured {
 public:
  Captured(Py function, bool is_whole, bool freezes)
      : function_(std::move(function)), is_whole_(is_whole), freezes_(freezes) {}

  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;

  Py call(const Py& positional, const Py& keywords);
  Module model(const Py& positional, const Py& keywords, const Py& tensors);
  // The segments, the breaks, and where it has settled into plain Python, as tuples for explain().
  Py description() const;
  int traverse(visitproc visit, void* arg) const;
  void clear();

 private:
  // A capture costs about as much as this many calls save.
  static constexpr int kCaptureCost = 32;
  static constexpr size_t kMaxSegments = 64;

  struct Site {
    std::vector<std::shared_ptr<Segment>> segments;  // the last one used comes first
    detail::capture::SourceLine line;
    int credit = kCaptureCost * kMaxSegments;
    size_t captures = 0;
    size_t plain_runs = 0;
  };

  Frames entry_frames(const Py& positional, const Py& keywords);
  Site& site_of(const Frames& frames);
  // Null if the site has had its share of captures.
  std::shared_ptr<Segment> select(const Frames& frames, bool is_whole, Pys& registers);
  void advance(RealMachine& machine, bool& is_whole);
  void note_break(const Stop& stop);

  Py function_;
  bool is_whole_;
  bool freezes_;
  Codes codes_;
  WeightCopies copies_;
  std::map<std::vector<size_t>, Site> sites_;
  std::vector<const Site*> site_order_;
  std::vector<Stop> breaks_;
  bool has_warned_ = false;
};

}  // namespace relight::python::capture
