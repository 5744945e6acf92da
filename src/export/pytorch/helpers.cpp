#include "export/pytorch/program.h"

namespace rl::pytorch {

std::string_view helper_source(std::string_view name) {
  static const std::map<std::string_view, std::string_view> helpers = {
      {"DTYPES", R"py(# TorchScript keeps a dtype as its position in this list.
DTYPES = [
    *[torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64],
    *[torch.float16, torch.float32, torch.float64],
    *[torch.complex32, torch.complex64, torch.complex128],
    *[torch.bool, torch.qint8, torch.quint8, torch.qint32, torch.bfloat16],
]
)py"},
      {"script_str", R"py(def script_str(value: object) -> str:
    """Formats a value as TorchScript does."""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e10
        return f"{value:.0f}." if is_whole else f"{value:.17g}"
    if isinstance(value, dict):
        items = [f"{script_str(k)}: {script_str(v)}" for k, v in value.items()]
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(script_str(item) for item in value) + "]"
    if isinstance(value, tuple):
        inside = script_str(list(value))[1:-1]
        return f"({inside},)" if len(value) == 1 else f"({inside})"
    return str(value)
)py"},
      {"tensor_str", R"py(def tensor_str(value: Tensor) -> str:
    """Formats a tensor as TorchScript does, which Python's str() does not."""
    return torch.jit.CompilationUnit("def show(x):\n  return str(x)\n").show(value)
)py"},
      {"restore", R"py(def restore(cls, attributes):
    """Makes an object in its saved state, without running its constructor."""
    instance = object.__new__(cls)
    instance.__dict__.update(attributes)
    return instance
)py"},
  };
  const auto found = helpers.find(name);
  return found == helpers.end() ? std::string_view() : found->second;
}

}  // namespace rl::pytorch
