#include "runtime/rehearsal.h"

#include <chrono>

#include "runtime/recorder.h"

namespace rl::runtime {

Value Rehearsal::run(Recorder* recorder) {
  using Clock = std::chrono::steady_clock;
  StateCopier copier;
  const Values copies = copier.copy(arguments_);
  // An ordinary call does not pay for copying the state that it writes.
  copier.unshare_as(last_copies_);
  last_copies_ = std::move(copier);
  Value result;
  session_.try_out(recorder, [&] {
    const Clock::time_point start = Clock::now();
    if (recorder) recorder->begin_call();
    result = session_.call(entry_, copies);
    if (recorder) recorder->end_call();
    seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
  });
  return result;
}

}  // namespace rl::runtime
