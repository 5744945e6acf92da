// What `graph` shows: a method at one stage of its compilation.
#pragma once

#include "inspect/subject.h"

namespace rl::inspect {

struct ListingRequest {
  std::string stage;
  std::string scope;  // empty for the whole
  bool check = false;
};

struct Listing {
  std::string text;
  std::string json;
  std::string dot;
};

// Throws, listing the stages, if there is no such stage.
bool needs_call(const std::string& stage);

// The stages "written" and "inlined".
Listing list_code(const Subject& subject, const ir::Function& method, const ListingRequest& request);
// The later ones, with a graph for each plan that the call runs.
Listing list_plans(const Subject& subject, const Call& call, const ListingRequest& request);

}  // namespace rl::inspect
