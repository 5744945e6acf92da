"""What the executor knows of array libraries. None is imported unless the program has imported it."""

from __future__ import annotations

import enum
import importlib
import operator
import sys
import warnings
from typing import Any

from relight._capture import original_of

TENSOR_TYPES: set[type] = set()
LAZY_TYPES: set[type] = set()
DTYPE_CODES: dict[Any, int] = {}
# For each constant that an operator may take, its kind and its number.
CONSTANT_CODES: dict[Any, tuple[int, int]] = {}

_RULES_FOR = {"torch": "torch_rules", "relight.lazy": "lazy_rules"}
_UNLEARNED = set(_RULES_FOR)


class TermKind(enum.IntEnum):
    """As in include/relight/detail/capture.h."""

    INT = 2
    DTYPE = 5
    MEMORY_FORMAT = 6
    LAYOUT = 7
    DEVICE = 8


class Role(enum.IntEnum):
    """Likewise."""

    PLAIN = 0
    PARAMETER = 1
    BUFFER = 2


def learn_libraries() -> None:
    for library in [name for name in _RULES_FOR if name in _UNLEARNED and name in sys.modules]:
        try:
            importlib.import_module(f"relight._capture.{_RULES_FOR[library]}")
        except (AttributeError, KeyError) as error:
            message = f"Relight does not know this version of {library}, and leaves its work to it: {error!r}"
            warnings.warn(message, stacklevel=3)
        _UNLEARNED.discard(library)


def code_of(constant: Any) -> tuple[int, int] | None:
    if type(constant) is int:
        return (TermKind.INT, constant) if -(2**63) <= constant < 2**63 else None
    return CONSTANT_CODES.get(constant) if constant.__hash__ else None


def module_class() -> Any:
    torch = sys.modules.get("torch")
    return torch and torch.nn.Module


def is_grad_enabled() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.is_grad_enabled())


def set_grad_enabled(enabled: bool) -> None:
    sys.modules["torch"].set_grad_enabled(enabled)


def thread_count() -> int:
    return int(sys.modules["torch"].get_num_threads())


def torch_obstacle() -> str | None:
    """Why PyTorch's operators do not have their usual meaning at the moment, if they do not."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    state = torch._C
    if state._len_torch_function_stack() or state._len_torch_dispatch_stack():
        return "a torch function or dispatch mode is active"
    if torch.is_autocast_enabled("cpu"):
        return "autocast is on"
    if state._is_tracing() or state._are_functorch_transforms_active():
        return "PyTorch is tracing or transforming the call"
    if state._autograd._top_saved_tensors_default_hooks(False) is not None:
        return "hooks for saved tensors are set, as by checkpoint()"
    if torch.autograd.forward_ad._current_level >= 0:
        return "forward-mode differentiation is on"
    return None if torch.get_default_dtype() is torch.float32 else "the default dtype is not float32"


def kind_of_tensor(tensor: Any) -> str:
    flags = tensor.is_nested, tensor.is_neg(), tensor.is_conj()
    return f"{tensor.dtype} {tensor.device} {tensor.layout} {flags}"


requires_grad = operator.attrgetter("requires_grad")


def reason_for_calling(method: Any) -> str:
    if method.__objclass__.__name__ != "TensorBase":
        return f"it calls {method.__qualname__}"
    if method.__name__ in ("__bool__", "__nonzero__"):
        return "a branch depends on a tensor's elements"
    return f"it calls Tensor.{method.__name__}, which needs the tensor itself"


def save_tensors(tensors: tuple[Any, ...]) -> list[Any]:
    if not sys.modules["torch"].is_inference_mode_enabled() and any(each.is_inference() for each in tensors):
        raise RuntimeError("PyTorch refuses this write")
    return [each.detach().clone() for each in tensors]


def restore_tensors(tensors: tuple[Any, ...], saved: list[Any]) -> None:
    for tensor, contents in zip(tensors, saved, strict=True):
        tensor.data.copy_(contents)


def note_writes(tensors: tuple[Any, ...]) -> None:
    for tensor in tensors:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def make_view(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grad_enabled: bool) -> Any:
    if grad_enabled == is_grad_enabled():
        return function(*args, **kwargs)
    with sys.modules["torch"].set_grad_enabled(grad_enabled):
        return function(*args, **kwargs)


def rebind(array: Any, value: Any) -> None:
    array._rebind(value)


class Tree:
    """The path of each module and weight that a captured function reaches."""

    def __init__(self, function: Any) -> None:
        owner = getattr(function, "__self__", function)
        self._modules: dict[int, tuple[Any, str]] = {}
        self._tensors: dict[int, tuple[Any, str, Role]] = {}
        self._names = {"training"}
        self.root_class = "Module"
        if isinstance(owner, module_class() or ()):
            self.root_class = type(owner).__name__
            self._add(owner, "")

    def _add(self, module: Any, path: str) -> None:
        self._modules[id(module)] = module, path
        prefix = f"{path}." if path else ""
        members = vars(module)
        groups = {
            Role.PARAMETER: members.get("_parameters"),
            Role.BUFFER: members.get("_buffers"),
            Role.PLAIN: members,
        }
        for role, group in groups.items():
            for name, tensor in (group or {}).items():
                if type(tensor) in TENSOR_TYPES:
                    self._tensors.setdefault(id(tensor), (tensor, prefix + name, role))
                    self._names.add(prefix + name)
        for name, child in members.get("_modules", {}).items():
            self._names.add(prefix + name)
            if child is not None and id(original_of(child)) not in self._modules:
                self._add(original_of(child), prefix + name)

    def _free_name(self, wanted: str) -> str:
        while wanted in self._names:
            wanted += "_"
        self._names.add(wanted)
        return wanted

    def path_of(self, module: Any, found_as: str) -> str:
        """A module outside the tree goes under the name by which the program found it."""
        if id(module) not in self._modules:
            self._add(
                module,
                self._free_name(found_as if found_as.isidentifier() else type(module).__name__.lower()),
            )
        return self._modules[id(module)][1]

    def find(self, tensor: Any) -> tuple[str, Role] | None:
        found = self._tensors.get(id(tensor))
        return found and found[1:]

    def find_or_add(self, tensor: Any) -> tuple[str, Role]:
        return self.find(tensor) or (self._free_name(f"constant{len(self._names)}"), Role.PLAIN)
