"""Times a message-passing potential in the style of NequIP and MACE, beside TorchScript.

The atoms move at each step, so the number of edges changes, and no call has the sizes of the one before.
"""

from __future__ import annotations

import argparse
import io
import math
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

import relight

ROUNDS = 5
CUTOFF = 4.5
ATOMS_PER_VOLUME = 0.08
SPECIES = 4

Frame = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]


def harmonics(unit: Tensor) -> Tensor:
    """The real spherical harmonics up to degree two."""
    x, y, z = unit[:, 0], unit[:, 1], unit[:, 2]
    parts = [torch.ones_like(x), math.sqrt(3.0) * x, math.sqrt(3.0) * y, math.sqrt(3.0) * z]
    root = math.sqrt(15.0)
    parts += [root * x * z, root * x * y, math.sqrt(5.0) * (y.pow(2) - 0.5 * (x.pow(2) + z.pow(2)))]
    parts += [root * y * z, root / 2 * (z.pow(2) - x.pow(2))]
    return torch.stack(parts, -1)


class Interaction(nn.Module):  # type: ignore[misc]
    """Sends each atom's features along its edges, and updates the scalars from products of what arrives."""

    def __init__(self, channels: int, basis: int) -> None:
        super().__init__()
        self.channels = channels
        self.radial = nn.Sequential(
            nn.Linear(basis, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 4 * channels)
        )
        self.up = nn.Linear(channels, channels, bias=False)
        self.mix = nn.Parameter(torch.randn(3, channels, channels) / math.sqrt(channels))
        self.update = nn.Linear(3 * channels, 2 * channels)

    def forward(
        self,
        scalars: Tensor,
        vectors: Tensor,
        sender: Tensor,
        receiver: Tensor,
        angular: Tensor,
        radial: Tensor,
    ) -> tuple[Tensor, Tensor]:
        weights = self.radial(radial).split(self.channels, -1)
        sent = self.up(scalars)[sender]
        along = torch.einsum("emc,em->ec", vectors[sender], angular[:, 1:4])
        messages = [
            (weights[0] * sent + weights[1] * along).unsqueeze(1),
            angular[:, 1:4].unsqueeze(-1) * (weights[2] * sent).unsqueeze(1),
            angular[:, 4:].unsqueeze(-1) * (weights[3] * sent).unsqueeze(1),
        ]
        mixed: list[Tensor] = []
        for degree, message in enumerate(messages):
            total = message.new_zeros([scalars.size(0), 2 * degree + 1, self.channels]).index_add_(
                0, receiver, message
            )
            mixed.append(torch.einsum("nmc,cd->nmd", total / 30.0, self.mix[degree]))
        invariants = torch.cat([mixed[0].squeeze(1), mixed[1].pow(2).sum(1), mixed[2].pow(2).sum(1)], -1)
        change, gates = self.update(invariants).chunk(2, -1)
        return scalars + nn.functional.silu(change), vectors + mixed[1] * torch.sigmoid(gates).unsqueeze(1)


class Potential(nn.Module):  # type: ignore[misc]
    """Gives the energy, the forces and the stress of a periodic system."""

    def __init__(self, channels: int = 32, layers: int = 2, basis: int = 8) -> None:
        super().__init__()
        self.cutoff = CUTOFF
        self.frequencies = nn.Parameter(torch.arange(1, basis + 1) * math.pi)
        self.embedding = nn.Embedding(SPECIES, channels)
        self.layers = nn.ModuleList(Interaction(channels, basis) for _ in range(layers))
        self.readout = nn.Sequential(nn.Linear(channels, 16), nn.SiLU(), nn.Linear(16, 1))

    def energy(self, species: Tensor, edges: Tensor, offsets: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(offsets, dim=-1, keepdim=True)
        x = lengths / self.cutoff
        envelope = (1 - 28 * x.pow(6) + 48 * x.pow(7) - 21 * x.pow(8)) * (x < 1)
        radial = torch.sin(self.frequencies * x) / lengths * envelope
        angular = harmonics(offsets / lengths)
        scalars = self.embedding(species)
        vectors = scalars.new_zeros([scalars.size(0), 3, scalars.size(1)])
        for layer in self.layers:
            scalars, vectors = layer(scalars, vectors, edges[0], edges[1], angular, radial)
        energies: Tensor = self.readout(scalars)
        return energies.sum()

    def forward(
        self, species: Tensor, positions: Tensor, cell: Tensor, edges: Tensor, shifts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        positions = positions.detach().requires_grad_(True)
        strain = cell.new_zeros([3, 3]).requires_grad_(True)
        moved = positions + positions @ strain
        offsets = moved[edges[1]] - moved[edges[0]] + shifts @ (cell + cell @ strain)
        energy = self.energy(species, edges, offsets)
        slopes = torch.autograd.grad([energy], [positions, strain])
        by_position, by_strain = slopes[0], slopes[1]
        assert by_position is not None and by_strain is not None
        return energy.detach(), -by_position, by_strain / torch.linalg.det(cell).abs()


def trajectory(atoms: int, steps: int, dtype: torch.dtype) -> list[Frame]:
    """Atoms that jiggle about the points of a lattice, with their neighbour lists."""
    side, across = (atoms / ATOMS_PER_VOLUME) ** (1 / 3), math.ceil(atoms ** (1 / 3) - 1e-9)
    lattice = torch.cartesian_prod(*[torch.arange(across, dtype=dtype) * side / across] * 3)[:atoms]
    species, cell = torch.randint(SPECIES, (atoms,)), torch.eye(3, dtype=dtype) * side
    frames = []
    for _ in range(steps):
        positions = lattice + torch.randn_like(lattice) * 0.35
        apart = positions[None] - positions[:, None]
        shifts = -torch.round(apart / side)
        near = ((apart + shifts * side).norm(dim=-1) < CUTOFF).fill_diagonal_(False)
        frames.append((species, positions, cell, near.nonzero().t().contiguous(), shifts[near]))
    return frames


def milliseconds(model: Callable[..., object], frames: list[Frame], clock: Callable[[], float]) -> float:
    """The median, over calls whose sizes a plan does not remember."""
    times = []
    for frame in frames:
        start = clock()
        model(*frame)
        times.append(clock() - start)
    return sorted(times)[len(times) // 2] * 1e3


def compare(atoms: int, dtype: torch.dtype, threads: int, clock: Callable[[], float]) -> None:
    archive = io.BytesIO()
    torch.jit.save(torch.jit.script(Potential().to(dtype).eval().requires_grad_(False)), archive)
    theirs, ours = torch.jit.load(io.BytesIO(archive.getvalue())), relight.load(archive.getvalue(), threads)
    distinct = {frame[3].size(1): frame for frame in trajectory(atoms, 200 if atoms < 500 else 12, dtype)}
    frames = list(distinct.values())
    for frame in frames[:4]:
        torch.testing.assert_close(ours(*frame), theirs(*frame), rtol=1e-3, atol=1e-4)
    # They take turns, so that noise hits both.
    rounds = [
        [milliseconds(model, frames[4 + turn :: ROUNDS], clock) for model in (theirs, ours)]
        for turn in range(ROUNDS)
    ]
    their_time, our_time = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{atoms:5} atoms {frames[0][3].size(1):6} edges  {dtype}  TorchScript {their_time:7.2f} ms  "
        f"Relight {our_time:7.2f} ms  {their_time / our_time:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--atoms", type=int, nargs="+", default=[64, 2000])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="count the CPU's time, as on a busy machine")
    options = parser.parse_args()
    # TorchScript's optimiser fails on the gradient of this model's linear layers, in PyTorch 2.14.
    torch._C._set_graph_executor_optimize(False)
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    for atoms in options.atoms:
        for dtype in (torch.float32, torch.float64):
            compare(
                atoms, dtype, options.threads, time.process_time if options.cpu_time else time.perf_counter
            )


if __name__ == "__main__":
    main()
