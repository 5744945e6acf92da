// What `inspect` says of a model.
#pragma once

#include "inspect/survey.h"

namespace rl::runtime {
struct Trace;
}

namespace rl::inspect {

struct Profile;

// What one call did in a module and those under it.
struct ModuleWork {
  std::vector<Value> outputs;  // for each time that it returned: its tensors, as records of dtype and shape
  double flops = 0;
  double bytes = 0;  // of the tensors made; a fused step's belong to its first part
};

struct CallSummary {
  std::string method;
  std::map<std::string, ModuleWork> modules;  // by path
  size_t arena_bytes = 0;
};

struct Overview {
  std::vector<std::pair<std::string, std::string>> methods;  // names and signatures
  std::vector<ModuleEntry> modules;
  Survey code;
  std::vector<std::pair<std::string, size_t>> extra_files;  // names and sizes
  std::vector<std::string> notes;                           // on what the file does not say
  std::optional<CallSummary> call;
};

// Runs none of the model's code, and reads no tensor's elements.
Overview make_overview(const Subject& subject);

// The first makes the call to profile it.
CallSummary summarize_call(const Subject& subject, const Call& call);
CallSummary summarize_call(const Subject& subject, const Call& call, const runtime::Trace& trace,
                           const Profile& profile);

std::string overview_text(const Overview& overview);
Value overview_data(const Overview& overview);

}  // namespace rl::inspect
