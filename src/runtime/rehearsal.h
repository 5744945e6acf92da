#pragma once

#include "runtime/session.h"
#include "runtime/state_copier.h"

namespace rl::runtime {

// A call that can be made again and again, on copies: the state and the arguments stay as they are.
class Rehearsal {
 public:
  // It borrows all three.
  Rehearsal(Session& session, Entry& entry, std::span<const Value> arguments)
      : session_(session), entry_(entry), arguments_(arguments) {}

  Value run(Recorder* recorder = nullptr);
  // Of the last run, without the copying.
  double seconds() const { return seconds_; }

 private:
  Session& session_;
  Entry& entry_;
  std::span<const Value> arguments_;
  StateCopier last_copies_;
  double seconds_ = 0;
};

}  // namespace rl::runtime
