#include "stopping.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <list>

#include "relight/limits.h"
#include "values.h"

namespace relight::python {
namespace {

using namespace nb::literals;

PyObject* stopped_class = nullptr;  // the module owns it
unsigned long main_thread = 0;

void run_signal_handlers() {
  const GilHeld gil;
  if (PyErr_CheckSignals() != 0) throw SignalRaised{std::make_shared<nb::python_error>()};
}

// Any number of threads may be inside `with` blocks of one of these.
class BlockLimits {
 public:
  BlockLimits(std::optional<double> timeout, std::optional<double> memory) {
    constexpr double kMostBytes = 0x1p62;
    if (memory && !(*memory >= 0))
      throw Error("memory must be zero or more, got " + printed(nb::float_(*memory)));
    if (timeout) limits_.timeout = std::chrono::duration<double>(*timeout);
    if (memory) limits_.memory = static_cast<size_t>(std::min(*memory, kMostBytes));
    limits_.cancel = cancelled_.get();
    const LimitScope checked(limits_);
  }

  void cancel() const { *cancelled_ = true; }
  void enter() const { open_blocks().emplace_front(cancelled_, limits_); }
  void exit() const {
    const auto block = std::ranges::find(open_blocks(), cancelled_, &OpenBlock::cancelled);
    if (block == open_blocks().end()) throw Error("a block of limits must end on the thread where it began");
    open_blocks().erase(block);
  }

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;

  struct OpenBlock {
    OpenBlock(Flag cancelled, const Limits& limits) : cancelled(std::move(cancelled)), scope(limits) {}
    Flag cancelled;
    LimitScope scope;
  };

  static std::list<OpenBlock>& open_blocks() {
    thread_local std::list<OpenBlock> blocks;
    return blocks;
  }

  Flag cancelled_ = std::make_shared<std::atomic<bool>>(false);
  Limits limits_;
};

void find_main_thread() {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  const nb::module_ os = nb::module_::import_("os");
  if (!nb::hasattr(os, "register_at_fork")) return;
  os.attr("register_at_fork")("after_in_child"_a =
                                  nb::cpp_function([] { main_thread = PyThread_get_thread_ident(); }));
}

}  // namespace

void raise_stop(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const SignalRaised& raised) {
    raised.error->restore();
  } catch (const Stopped& stopped) {
    constexpr const char* kReasons[] = {"timeout", "memory", "cancelled"};
    const nb::object error = nb::handle(stopped_class)(decoded(stopped.what()));
    error.attr("reason") = kReasons[static_cast<size_t>(stopped.reason())];
    PyErr_SetObject(stopped_class, error.ptr());
  }
}

SignalPoll signal_poll() {
  return PyThread_get_thread_ident() == main_thread ? run_signal_handlers : nullptr;
}

void bind_limits(nb::module_& module) {
  find_main_thread();
  stopped_class = PyErr_NewExceptionWithDoc(
      "relight.Stopped", "A limit ended the work. `reason` is 'timeout', 'memory' or 'cancelled'.",
      module.attr("Error").ptr(), nullptr);
  if (!stopped_class) throw nb::python_error();
  module.attr("Stopped") = nb::steal(stopped_class);
  nb::register_exception_translator(
      [](const std::exception_ptr& exception, void*) { raise_stop(exception); });

  nb::class_<BlockLimits>(module, "Limits",
                          "Bounds what this thread asks of Relight inside a `with` block: `timeout` in "
                          "seconds from the block's start, and `memory` in bytes.")
      .def(nb::init<std::optional<double>, std::optional<double>>(), nb::kw_only(), "timeout"_a = nb::none(),
           "memory"_a = nb::none())
      .def("cancel", &BlockLimits::cancel, "Stops the work in its blocks, now and later, from any thread.")
      .def("__enter__",
           [](nb::handle self) {
             nb::cast<const BlockLimits&>(self).enter();
             return nb::borrow(self);
           })
      .def("__exit__", [](const BlockLimits& self, const nb::args&) { self.exit(); });
}

}  // namespace relight::python
