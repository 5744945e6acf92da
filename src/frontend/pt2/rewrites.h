// Undoes choices of export that suit only its example, or only a backward pass.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace rl::pt2 {

// Export drops a `contiguous` that did nothing for its example, and core ATen has `view` where the model had
// `reshape`. Other strides than the example's may then need a copy, which only a later write could notice.
void let_views_copy(const ir::Block& body);

// Core ATen pools with indices even if nothing reads them, which is several times slower.
void drop_unread_indices(const ir::Block& body, const ir::Vars& outputs);

// The tensors, and every value that may share their memory.
std::unordered_set<const ir::Var*> views_of(const ir::Block& body, const ir::Vars& tensors);

}  // namespace rl::pt2
