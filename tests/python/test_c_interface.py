"""What the C interface needs PyTorch for: its archives, and DLPack. tests/cpp/api has the rest."""

import ctypes
import gc
import weakref
from ctypes import byref, c_char_p, c_int64, c_void_p, py_object
from pathlib import Path

import numpy as np
import pytest
import torch

import relight

LIBRARY = Path(relight.__file__).parents[2] / "librelight.so"
pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="the package is not in a build folder")

DTYPES = """uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128 bool bfloat16""".split()
each_form = pytest.mark.parametrize("form", ["", "_versioned"])
# A capsule keeps the pointer to its name.
NAMES = {form: (f"dltensor{form}".encode(), f"used_dltensor{form}".encode()) for form in ("", "_versioned")}

capsule_of = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))


def call(name, *arguments):
    library = ctypes.CDLL(LIBRARY)
    library.relight_last_error.restype = c_char_p
    if getattr(library, f"relight_{name}")(*arguments):
        raise RuntimeError(library.relight_last_error().decode())


def make(name, *arguments):
    result = c_void_p()
    call(name, *arguments, byref(result))
    return result


def free(value):
    ctypes.CDLL(LIBRARY).relight_value_free(value)


def capsule_from(array, form):
    return array.__dlpack__(max_version=(1, 0)) if form else array.__dlpack__()


def adopt(capsule, form):
    fresh, used = NAMES[form]
    value = make(f"tensor_from_dlpack{form}", c_void_p(pointer_in(capsule, fresh)))
    rename(capsule, used)
    return value


def imported(array, form=""):
    return adopt(capsule_from(array, form), form)


class Exported:
    def __init__(self, value, form=""):
        self.capsule = capsule_of(make(f"tensor_to_dlpack{form}", value), NAMES[form][0], None)

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


def run(module, value):
    return make("module_call", module, byref(value), c_int64(1), None)


def defined(body):
    module = make("module_create", b"m", None, None)
    call("module_define", module, f"def forward(self, x):\n    return {body}".encode())
    return module


@each_form
@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_keeps_dtype_strides_and_memory(form, dtype):
    whole = torch.arange(24).reshape(4, 6).to(getattr(torch, dtype))
    as_double = defined("torch.real(x.to(10))")
    for x in whole, whole.T[1::2, 1:], whole[1, 2], whole[:0]:
        value = imported(x, form)
        assert torch.equal(torch.from_dlpack(Exported(run(as_double, value), form)), x.cdouble().real)
        back = torch.from_dlpack(Exported(value, form))
        assert (back.dtype, back.shape) == (x.dtype, x.shape)
        assert not x.numel() or (back.data_ptr(), back.stride()) == (x.data_ptr(), x.stride())


@each_form
def test_the_deleter_runs_when_the_last_user_goes(form):
    array = np.arange(3.0)
    alive = weakref.ref(array)
    value = imported(array, form)
    back = np.from_dlpack(Exported(value, form))
    del array
    free(value)
    assert alive() is not None
    assert back.tolist() == [0, 1, 2]
    del back
    gc.collect()
    assert alive() is None


def test_read_only_memory_stays_so():
    array = np.zeros(3)
    array.flags.writeable = False
    value = imported(array, "_versioned")
    assert not np.from_dlpack(Exported(value, "_versioned")).flags.writeable
    with pytest.raises(RuntimeError, match="read-only"):
        Exported(value)
    with pytest.raises(RuntimeError, match="read-only"):
        run(defined("x.add_(1)"), value)


@each_form
@pytest.mark.parametrize(
    ("source", "cause"),
    [(lambda: np.zeros(3, np.uint32), "code 1, 32 bits"), (lambda: np.zeros(3)[::-1], "negative")],
)
def test_a_refused_tensor_stays_the_callers(form, source, cause):
    array = source()
    alive = weakref.ref(array)
    capsule = capsule_from(array, form)
    del array
    with pytest.raises(RuntimeError, match=cause):
        adopt(capsule, form)
    assert alive() is not None


class Hooked(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = torch.nn.Linear(3, 2)
        self.register_forward_hook(doubled)

    def forward(self, x):
        return self.fc(x)


def doubled(module, arguments: tuple[torch.Tensor], result: torch.Tensor):
    return 2 * result


def test_an_archive_gives_its_hooks_submodules_and_extra_files(tmp_path, optimize):
    model, x, path = Hooked().requires_grad_(False), torch.randn(4, 3), tmp_path / "modèle.pt"
    torch.jit.save(torch.jit.script(model), path, _extra_files={"labels": b"a\0b"})
    options, contents = make("options_create"), path.read_bytes()
    call("options_set_optimize", options, optimize)
    for module in (
        make("module_load", bytes(path), options),
        make("module_load_bytes", contents, c_int64(len(contents)), options),
    ):
        layer = make("value_to_module", make("module_attribute", module, b"fc"))
        torch.testing.assert_close(torch.from_dlpack(Exported(run(module, imported(x)))), model(x))
        torch.testing.assert_close(torch.from_dlpack(Exported(run(layer, imported(x)))), model.fc(x))
        name, labels, text = c_void_p(), c_void_p(), ctypes.create_string_buffer(4)
        call("value_to_entries", make("module_extra_files", module), byref(name), byref(labels), c_int64(1))
        call("value_to_string", labels, text, c_int64(4))
        assert text.raw == b"a\0b\0"
