// Shared libraries. Like every call to the operating system, this is defined in system.cpp.
#pragma once

#include <filesystem>

namespace rl::system {

using EntryPoint = void (*)();

// Loads a library for the rest of the process, and finds a function in it. Throws Error if either fails.
EntryPoint load_entry_point(const std::filesystem::path& library, const char* name);

}  // namespace rl::system
