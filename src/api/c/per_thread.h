#pragma once

#include <memory>
#include <utility>

namespace rl::api::c {

// At most one T for each thread. Unlike a plain thread_local, reading it never allocates, and it may be used
// after the thread's destructors have run, as a C program's atexit handler would.
template <class T>
class PerThread {
 public:
  static T* get() { return current_; }
  static void set(std::unique_ptr<T> next) {
    thread_local const Sweeper sweeper;
    delete std::exchange(current_, next.release());
  }

 private:
  struct Sweeper {
    ~Sweeper() { delete std::exchange(current_, nullptr); }
  };

  static inline thread_local T* current_ = nullptr;
};

}  // namespace rl::api::c
