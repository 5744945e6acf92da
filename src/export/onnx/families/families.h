// The lowerings, one file a family.
#pragma once

#include "export/onnx/call.h"

namespace rl::onnx {

void add_complex_numbers(Lowerings& table);
void add_creation(Lowerings& table);
void add_functions(Lowerings& table);
void add_indexing(Lowerings& table);
void add_lists(Lowerings& table);
void add_matrices(Lowerings& table);
void add_norms(Lowerings& table);
void add_pointwise(Lowerings& table);
void add_pooling(Lowerings& table);
void add_products(Lowerings& table);
void add_recurrent(Lowerings& table);
void add_reductions(Lowerings& table);
void add_sampling(Lowerings& table);
void add_special_functions(Lowerings& table);
void add_views(Lowerings& table);

inline constexpr void (*kFamilies[])(Lowerings&) = {
    add_complex_numbers, add_creation,   add_functions, add_indexing,          add_lists,
    add_matrices,        add_norms,      add_pointwise, add_pooling,           add_products,
    add_recurrent,       add_reductions, add_sampling,  add_special_functions, add_views,
};

// What several families need.

// From functions.cpp.
Term atan2(const Term& y, const Term& x);
Term hypot(const Term& x, const Term& y);
Term log1p(const Term& x);
Term has_sign_bit(const Term& x);
// From lists.cpp.
Results join_lists(const Call& call);
// From products.cpp.
Term matmul(const Term& a, const Term& b);
// From reductions.cpp: the first place of the highest or lowest element, or of a NaN. The axis is kept.
Term place_of_extreme(const Term& x, int64_t axis, bool highest);
// Scales to 8 bits, or 7, over the tensor's own range. Gives the integers less the zero point, and the scale.
Terms quantize_dynamically(const Term& x, bool reduces_range);
// From special_functions.cpp.
Term erf(const Term& x);

}  // namespace rl::onnx
