#include "api/handles.h"
#include "relight/detail/batch.h"
#include "runtime/state_copier.h"

namespace relight::detail {

void keeping_state(const Method& method, const std::function<void()>& calls) {
  const Receiver& receiver = *Access::owner_of_view(method);
  std::exception_ptr failure;  // the caller's own, which keeps its type
  rl::api::guarded([&] {
    const auto lock = receiver.lock();
    rl::Values& slots = receiver.object.object().slots;
    rl::Values copies = rl::runtime::StateCopier().copy(slots);
    receiver.model->session->try_out(nullptr, [&] {
      slots.swap(copies);
      try {
        calls();
      } catch (...) {
        failure = std::current_exception();
      }
      slots.swap(copies);
    });
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace relight::detail
