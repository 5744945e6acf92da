// One HTML page that explains a model, and needs no other file and no network.
#pragma once

#include "inspect/subject.h"

namespace rl::inspect {

// Runs nothing, and reads no tensor's elements. No method means what calling the module runs.
std::string make_report(const Subject& subject, const std::string& title, const std::string& method);
// Adds shapes, times and memory.
std::string make_report(const Subject& subject, const std::string& title, const Call& call);

}  // namespace rl::inspect
