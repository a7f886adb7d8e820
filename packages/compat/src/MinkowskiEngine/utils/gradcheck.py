"""Checking derivatives against finite differences."""

from typing import Any

import torch


def gradcheck(
    func: Any,
    inputs: Any,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_sparse_nnz: bool = False,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
) -> bool:
    """`torch.autograd.gradcheck` of a `*Function` class or instance, or of any callable."""
    return torch.autograd.gradcheck(
        func if isinstance(func, torch.nn.Module) else getattr(func, "apply", func),
        inputs,
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_undefined_grad=check_undefined_grad,
        check_grad_dtypes=check_grad_dtypes,
        masked=check_sparse_nnz,
    )
