"""Chooses what runs the operators that Relight lacks, and imports PyTorch only if that is asked for."""

from __future__ import annotations

from relight._native import Error


def resolver(fallback: str | None) -> object:
    if fallback is None:
        return None
    if fallback != "torch":
        raise Error(f'fallback must be "torch" or None, got {fallback!r}')
    try:
        from relight._torch_fallback import Resolver
    except ImportError as error:
        raise Error(f'fallback="torch" needs PyTorch, which cannot be imported: {error}') from error
    return Resolver()
