// The time, memory and steps that a thread's work may take. Without a budget, each check is one test of a
// pointer.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/error.h"

namespace rl {

// It is no Error, so that code which tries something else after an Error, or remembers one, lets it pass.
struct Stopped : std::exception {
  enum class Reason : uint8_t { Timeout, Memory, Cancelled, Steps };

  Stopped(Reason reason, std::string cause) : reason(reason), error(std::move(cause)) {}
  const char* what() const noexcept override { return error.what(); }

  Reason reason;
  Error error;
};

// Holds on the calling thread for as long as it lives, along with those that were there before it.
class Budget {
 public:
  using Clock = std::chrono::steady_clock;
  using Poll = void (*)();

  struct Terms {
    std::optional<double> seconds;
    std::optional<size_t> bytes;
    const std::atomic<bool>* cancel = nullptr;
    // An instruction is a step, and so is each kBytesPerStep that is allocated.
    std::optional<uint64_t> steps;
  };
  static constexpr size_t kBytesPerStep = 256;

  explicit Budget(const Terms& terms);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static Budget* current() { return thread_.innermost; }

  // Throws Stopped if time is up or the work is cancelled.
  static void check() {
    if (current()) current()->check_time();
  }
  // The same for a step of a program. It may call the poll, so only where a plugin could run as well.
  static void step() {
    if (thread_.innermost || thread_.poll) take_step();
  }
  static bool is_watched() { return thread_.innermost || thread_.poll; }
  // Returns the poll that the thread had.
  static Poll set_poll(Poll poll);

  // Throws Stopped, and counts nothing, unless so many more bytes fit.
  static void charge(size_t bytes) {
    if (current()) current()->add(bytes);
  }
  static void refund(size_t bytes) noexcept {
    if (current()) current()->subtract(bytes);
  }
  // For memory that is about to be taken, and is counted later or is soon given back.
  static void require_room(size_t bytes) {
    if (current()) current()->check_room(bytes);
  }

  // Puts a helper thread under the budget of the thread that it works for.
  class Shared {
   public:
    explicit Shared(Budget* budget) : own_(std::exchange(thread_.innermost, budget)) {}
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;
    ~Shared() { thread_.innermost = own_; }

   private:
    Budget* own_;
  };

  // Lets work that cannot be left half done overrun every budget, by a second and a few megabytes.
  class Respite {
   public:
    Respite();
    Respite(const Respite&) = delete;
    Respite& operator=(const Respite&) = delete;
    ~Respite();

   private:
    bool is_outermost_;
  };

 private:
  struct Thread {
    Budget* innermost;
    Poll poll;
    std::chrono::nanoseconds next_poll;  // zero until the first step
    Clock::time_point respite_end;       // zero without one
  };

  static void take_step();
  void check_time() const;
  void check_room(size_t bytes) const;
  void spend(uint64_t steps);
  void add(size_t bytes);
  void subtract(size_t bytes) noexcept;

  static inline thread_local constinit Thread thread_{};

  Terms terms_;
  Clock::time_point start_;
  Budget* outer_;
  std::atomic<int64_t> held_ = 0;
  std::atomic<uint64_t> spent_ = 0;
};

// Bytes that count against the budget for as long as this lives.
class Charge {
 public:
  explicit Charge(size_t bytes = 0) { raise_to(bytes); }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() {
    if (bytes_) Budget::refund(bytes_);
  }

  void raise_to(size_t bytes) {
    if (bytes <= bytes_ || !Budget::current()) return;
    Budget::charge(bytes - bytes_);
    bytes_ = bytes;
  }

 private:
  size_t bytes_ = 0;
};

}  // namespace rl
