// The operators that PyTorch offers in Python with just the arguments of their schemas.
#pragma once

#include <string>
#include <string_view>

namespace rl::pytorch {

bool is_tensor_method(std::string_view name);
// "torch.cat" or "F.linear". Empty if there is none.
std::string public_function(std::string_view name);

}  // namespace rl::pytorch
