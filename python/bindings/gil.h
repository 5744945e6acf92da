// Takes and drops the GIL in a way that a daemon thread survives at exit.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

#include "relight/detail/interrupt.h"

namespace relight::python {

// Once it is exiting, Python ends any other thread that wants the GIL by unwinding its stack, which C++
// frames do not survive. Such a thread waits here for the process to end. `step` calls only Python's C API.
template <class Step>
auto parking_at_exit(Step step) noexcept {
  try {
    return step();
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class GilHeld {
 public:
  GilHeld() : state_(parking_at_exit([] { return PyGILState_Ensure(); })) {}
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Runs Python's signal handlers, so that Ctrl-C stops a model. Null except on the main thread.
using SignalPoll = void (*)();
SignalPoll signal_poll();

class GilReleased {
 public:
  GilReleased() : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    parking_at_exit([this] { PyEval_RestoreThread(state_); });
  }

 private:
  detail::InterruptScope signals_{signal_poll()};
  PyThreadState* state_;
};

using WithoutGil = nanobind::call_guard<GilReleased>;

template <class Body>
auto without_gil(Body body) {
  const GilReleased released;
  return body();
}

}  // namespace relight::python
