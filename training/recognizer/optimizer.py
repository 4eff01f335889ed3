"""AdamW with Muon's orthogonalized updates for the hidden convolutions, which converge faster.

PyTorch's own Muon accepts only matrices, and computes in bfloat16, which is slow on most CPUs.
"""

import math

import torch

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 4


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: list[torch.Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        [group] = self.param_groups
        for parameter in group["params"]:
            gradient = parameter.grad.flatten(1)
            momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonalize_matrix(gradient.lerp(momentum, _MOMENTUM))
            # This scale matches the size of an AdamW update, so both share a learning rate.
            scale = 0.2 * math.sqrt(max(update.shape))
            parameter.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            parameter.sub_(update.reshape(parameter.shape), alpha=group["lr"] * scale)


def create_optimizers(model: torch.nn.Module) -> list[torch.optim.Optimizer]:
    """Return the optimizers of `model`, whose last two parameters are its output layer."""
    parameters = list(model.parameters())
    hidden_filters = [
        parameter for parameter in parameters[:-2] if parameter.ndim == 4 and parameter.shape[1] > 1
    ]
    hidden_ids = set(map(id, hidden_filters))
    others = [parameter for parameter in parameters if id(parameter) not in hidden_ids]
    return [Muon(hidden_filters), torch.optim.AdamW(others, weight_decay=0.01, foreach=True)]


def _orthogonalize_matrix(matrix: torch.Tensor) -> torch.Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
