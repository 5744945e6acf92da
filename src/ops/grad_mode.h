#pragma once

namespace rl::ops {

// What torch.is_grad_enabled() answers on this thread.
inline bool& grad_mode() {
  thread_local bool enabled = false;
  return enabled;
}

}  // namespace rl::ops
