"""Maps PyTorch's C functions and methods to the operator table. Its Python code is traced like any other."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from relight._capture import objects, tensors, torch_indexing
from relight._capture.objects import give_up
from relight._capture.rules import FINDERS, Kind, Rule, add
from relight._capture.tensors import TermKind
from relight._capture.torch_indexing import apply_operator

_BASE: Any = torch._C.TensorBase
_CPU = torch.device("cpu")
_DTYPES = {
    **dict(enumerate([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16])),
    **{6: torch.float32, 7: torch.float64, 9: torch.complex64, 10: torch.complex128, 11: torch.bool},
    15: torch.bfloat16,
}
_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]
_MODULES = {torch._C._nn, torch._C._linalg, torch._C._fft, torch._C._special}
_FUNCTIONS = {id(getattr(torch._C._VariableFunctions, name)) for name in dir(torch._C._VariableFunctions)}

# Our results for these are valid but need not be PyTorch's, or they concern the tensor object itself.
_LEFT_TO_PYTORCH = {
    *("svd", "linalg_svd", "linalg_eigh", "_linalg_eigh", "_linalg_svd", "mode", "unique_dim"),
    *("embedding_bag", "_embedding_bag", "_nested_tensor_from_mask_left_aligned"),
    *("conj", "_conj", "adjoint", "resolve_conj", "resolve_neg"),
    *("as_strided", "as_strided_", "as_strided_copy"),
    *("requires_grad_", "detach_", "backward", "cuda", "to_dense", "to_mkldnn", "storage_offset", "values"),
    *("item", "tolist", "numpy", "data_ptr", "is_nonzero", "retain_grad", "new", "dequantize"),
}
_TAKE_VARYING_NUMBERS = {f"{name}{end}" for name in ("add", "sub", "rsub", "mul", "div") for end in ("", "_")}
_RESULT_TYPES: dict[str, Callable[[Any], Any]] = {
    "size": lambda size: torch.Size(size) if type(size) is tuple else size,
    "result_type": _DTYPES.__getitem__,
}
_OPERATORS = {
    **{
        "add": "add",
        "radd": "add",
        "sub": "sub",
        "mul": "mul",
        "rmul": "mul",
        "truediv": "div",
        "div": "div",
    },
    **{"mod": "remainder", "matmul": "matmul", "invert": "bitwise_not", "floordiv": "floor_divide"},
    **{"iadd": "add_", "isub": "sub_", "imul": "mul_", "idiv": "div_", "imod": "remainder_"},
    **{"ifloordiv": "floor_divide_", "lshift": "__lshift__", "rshift": "__rshift__"},
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"{side}{name}": f"bitwise_{name}" for name in ("and", "or", "xor") for side in ("", "r")},
    **{f"i{name}": f"bitwise_{name}_" for name in ("and", "or", "xor")},
}
_CASTS = {
    **{"float": torch.float32, "double": torch.float64, "half": torch.float16, "bfloat16": torch.bfloat16},
    **{"long": torch.int64, "int": torch.int32, "short": torch.int16, "char": torch.int8},
    **{"byte": torch.uint8, "bool": torch.bool},
}
_FALSE_FLAGS = ("cuda", "xpu", "mps", "xla", "meta", "mkldnn", "nested", "sparse", "sparse_csr", "quantized")


def _operator_rule(name: str, *, is_method: bool, namespace: str = "aten") -> Rule | None:
    if name in _LEFT_TO_PYTORCH:
        return None
    result = _RESULT_TYPES.get(name) or getattr(torch.return_types, name, None)
    return Kind.TENSOR, (f"{namespace}::{name}", is_method, result, name in _TAKE_VARYING_NUMBERS, Tensor)


def _find(subject: Any) -> Rule | None:
    if isinstance(subject, types.MethodDescriptorType) and subject.__objclass__ is _BASE:
        name = subject.__name__
        found = _OPERATORS.get(name.strip("_")) if name.startswith("__") else name
        return _operator_rule(found, is_method=True) if found else None
    if isinstance(subject, types.BuiltinFunctionType):
        is_operator = id(subject) in _FUNCTIONS or (
            type(subject.__self__) is types.ModuleType and subject.__self__ in _MODULES
        )
        return _operator_rule(subject.__name__, is_method=False) if is_operator else None
    packet = subject.overloadpacket if type(subject) is torch._ops.OpOverload else subject
    if type(packet) is not torch._ops.OpOverloadPacket or packet.__name__ in _LEFT_TO_PYTORCH:
        return None
    return Kind.TENSOR, (packet._qualified_op_name, False, list, False, Tensor)


def _constant(value: object) -> Callable[..., Any]:
    def read(tensor: Tensor) -> object:
        tensor.dim()  # which guards that it is an ordinary tensor
        return value

    return read


def _cast(dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor.to(dtype)


def _type(tensor: Tensor, dtype: object = None, non_blocking: bool = False) -> Tensor:
    return tensor.to(dtype) if type(dtype) is torch.dtype else give_up("it calls Tensor.type without a dtype")


def _dtype(tensor: Tensor) -> torch.dtype:
    return torch.result_type(tensor, tensor)


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.t() if tensor.dim() == 2 else give_up("it takes .T of a tensor that is no matrix")


def _number_types(data: Any) -> set[type]:
    if type(data) in (list, tuple, torch.Size):
        return {kind for each in data for kind in _number_types(each)}
    return {type(data)}


def _as(kind: type, data: Any) -> Any:
    return [_as(kind, each) for each in data] if isinstance(data, (list, tuple)) else kind(data)


def _literal(data: Any, **options: Any) -> Any:
    """The table takes a list of one type of number."""
    kinds = _number_types(data)
    if not kinds and len(data) == 0:
        return torch.zeros(0, **options)
    if not kinds or not kinds <= {bool, int, float}:
        give_up("it makes a tensor from something other than Python's numbers")
    return _tensor(data if len(kinds) == 1 else _as(float if float in kinds else int, data), **options)


def _as_tensor(data: Any, dtype: torch.dtype | None = None, device: Any = None) -> Any:
    if isinstance(data, Tensor):
        return data.to(device or data.device, dtype or data.dtype)
    return _literal(data, dtype=dtype, device=device)


def _tensor(data: Any, **options: Any) -> Tensor:
    return torch.tensor(data, **options)


def _dense_embedding(*args: Any) -> Tensor:
    return torch.embedding(*args)


def _embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    if sparse and torch.is_grad_enabled() and weight.requires_grad:
        give_up("an embedding asks for a sparse gradient")
    return _dense_embedding(weight, indices, padding_idx, scale_grad_by_freq)


def _new_tensor(model: Tensor, data: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
    return _literal(data, dtype=dtype or model.dtype, **options)


class _Unrecorded:
    """The `ctx` of a custom autograd function whose backward() cannot be called."""

    def save_for_backward(self, *tensors: object) -> None:
        pass

    mark_non_differentiable = set_materialize_grads = save_for_backward

    def __getattr__(self, name: str) -> Any:
        give_up(f"a custom autograd function uses ctx.{name}")


def _apply_function(kind: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs or torch.is_grad_enabled() or kind.setup_context is not torch.autograd.Function.setup_context:
        give_up("it applies a custom autograd function")
    result = kind.forward(_Unrecorded(), *args)
    for each in result if type(result) is tuple else (result,):
        # PyTorch would put a view or a detached tensor in its place.
        if type(each) is not Tensor or each.requires_grad or any(each is given for given in args):
            give_up("a custom autograd function returns what it did not compute")
    return result


def _find_custom_function(subject: Any) -> Rule | None:
    if not isinstance(subject, types.BuiltinFunctionType) or subject.__name__ != "apply":
        return None
    kind = subject.__self__
    if not isinstance(kind, type) or not issubclass(kind, torch.autograd.Function):
        return None
    return Kind.REPLACE, lambda *args, **kwargs: _apply_function(kind, *args, **kwargs)


def _add_attributes() -> None:
    attributes: dict[str, Callable[..., Any]] = {
        "shape": lambda x: x.size(),
        "ndim": lambda x: x.dim(),
        "ndimension": lambda x: x.dim(),
        "nelement": lambda x: x.numel(),
        "itemsize": lambda x: x.element_size(),
        "dtype": _dtype,
        "type": _type,
        "device": _constant(_CPU),
        "layout": _constant(torch.strided),
        "is_cpu": _constant(True),
        "T": _transposed,
        "mT": lambda x: x.transpose(-2, -1),
        "real": lambda x: torch.real(x),
        "imag": lambda x: torch.imag(x),
        "new_tensor": _new_tensor,
        "__getitem__": torch_indexing.get,
        "__setitem__": torch_indexing.put,
        **{f"is_{name}": _constant(False) for name in _FALSE_FLAGS},
        **{name: _cast(dtype) for name, dtype in _CASTS.items()},
    }
    for name, function in attributes.items():
        add(Kind.REPLACE, function, vars(_BASE)[name])
    add(Kind.INTRINSIC, "requires_grad", vars(_BASE)["requires_grad"])


def _add_functions() -> None:
    state = torch._C
    add(Kind.TENSOR, (None, False, None, False, Tensor), apply_operator)
    add(Kind.TENSOR, ("aten::tensor", False, None, False, Tensor), _tensor)
    add(Kind.REPLACE, _literal, torch.tensor)
    add(Kind.REPLACE, _as_tensor, torch.as_tensor)
    add(Kind.TENSOR, ("aten::embedding", False, None, False, Tensor), _dense_embedding)
    add(Kind.REPLACE, _embedding, torch.embedding)
    add(Kind.REPLACE, lambda event: None, state._log_api_usage_once)
    add(
        Kind.INTRINSIC,
        "has_torch_function",
        state._has_torch_function_unary,
        state._has_torch_function_variadic,
    )
    add(Kind.INTRINSIC, "any_has_torch_function", state._has_torch_function)
    add(Kind.INTRINSIC, "is_grad_enabled", torch.is_grad_enabled)
    add(Kind.INTRINSIC, "set_grad_enabled", state._set_grad_enabled)
    add(Kind.INTRINSIC, "is_compiling", torch.compiler.is_compiling)
    add(
        Kind.PURE,
        None,
        torch.Size,
        torch.device,
        torch.finfo,
        torch.iinfo,
        torch.promote_types,
        torch.can_cast,
    )
    add(Kind.QUERY, None, state._get_tracing_state, state._is_tracing, torch.get_default_dtype)
    add(
        Kind.QUERY,
        None,
        torch.is_autocast_enabled,
        state._is_any_autocast_enabled,
        torch.is_inference_mode_enabled,
    )
    add(Kind.QUERY, None, torch.are_deterministic_algorithms_enabled, torch.cuda.is_available)
    add(Kind.QUERY, None, state._get_cudnn_enabled, state._get_mkldnn_enabled)
    add(Kind.QUERY, None, state._len_torch_dispatch_stack, state._len_torch_function_stack)
    if isinstance(state._cuda_isCurrentStreamCapturing, types.BuiltinFunctionType):
        add(Kind.REPLACE, lambda: False, state._cuda_isCurrentStreamCapturing)


def _learn() -> None:
    objects.ATOM_TYPES.update([torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size])
    objects.ATOM_TYPES.update([torch.finfo, torch.iinfo])
    tensors.DTYPE_CODES.update({dtype: code for code, dtype in _DTYPES.items()})
    tensors.CONSTANT_CODES.update({dtype: (TermKind.DTYPE, code) for code, dtype in _DTYPES.items()})
    tensors.CONSTANT_CODES.update(
        {each: (TermKind.MEMORY_FORMAT, code) for code, each in enumerate(_FORMATS)}
    )
    tensors.CONSTANT_CODES.update({torch.strided: (TermKind.LAYOUT, 0), _CPU: (TermKind.DEVICE, 0)})
    _add_attributes()
    _add_functions()
    FINDERS.extend([_find, _find_custom_function])
    # Until now, no tensor is captured.
    tensors.TENSOR_TYPES.update([Tensor, torch.nn.Parameter])


_learn()
