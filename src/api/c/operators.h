#pragma once

namespace rl::api::c {

// Calls a plugin's entry point. One that is written in C cannot throw, so this throws the first failure of
// its registrations.
void enter_plugin(void (*entry_point)());

}  // namespace rl::api::c
