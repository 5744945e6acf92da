"""Small interatomic potentials, each written in the idioms of one well-known family."""

import copy
import math

import pytest
import torch
from torch import Tensor, nn

from relight import lazy
from support import assert_same

CUTOFF = 2.0


def mlp(*widths, activation=nn.SiLU):
    layers = [
        layer for i in range(len(widths) - 1) for layer in (nn.Linear(*widths[i : i + 2]), activation())
    ]
    return nn.Sequential(*layers[:-1])


def scatter_sum(source: Tensor, index: Tensor, size: int) -> Tensor:
    for _ in range(1, source.dim()):
        index = index.unsqueeze(-1)
    sizes = list(source.size())
    sizes[0] = size
    total = torch.zeros(sizes, dtype=source.dtype, device=source.device)
    return total.scatter_add_(0, index.expand_as(source), source)


def bessel(lengths: Tensor, cutoff: float) -> Tensor:
    x = lengths.unsqueeze(-1) / cutoff
    envelope = torch.where(x < 1, 0.5 * (torch.cos(x * math.pi) + 1), torch.zeros_like(x))
    return torch.sin(torch.arange(1, 5, dtype=x.dtype) * math.pi * x) / x * envelope


def harmonics(offsets: Tensor) -> Tensor:
    unit = nn.functional.normalize(offsets, dim=-1)
    x, y, z = unit[..., 0], unit[..., 1], unit[..., 2]
    return torch.stack([torch.ones_like(x), x, y, z, x * z, y.pow(2) - 0.5 * (x * x + z * z)], dim=-1)


class SchNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(2, 5)
        self.register_buffer("centres", torch.linspace(0, CUTOFF, 6))
        self.filter, self.readout = mlp(6, 5, 5, activation=nn.Softplus), mlp(5, 3, 1)

    def forward(self, species: Tensor, edges: Tensor, offsets: Tensor) -> Tensor:
        lengths = torch.norm(offsets, dim=1)
        filters = self.filter(torch.exp(-4 * torch.pow(lengths[..., None] - self.centres, 2)))
        window = 0.5 * (torch.cos(lengths) + 1.0)
        window *= (lengths < 1.8).float()
        x = self.embedding(species)
        return self.readout(x.index_add(0, edges[0], x[edges[1]] * filters * window[:, None]))


class Mace(nn.Module):
    def __init__(self):
        super().__init__()
        self.radial, self.readout = mlp(4, 8, 3), mlp(3, 1)
        self.register_buffer("coupling", torch.randn(6, 6, 6, 2))
        self.weights = nn.Parameter(torch.randn(2, 2, 3) / 20)

    def forward(self, species: Tensor, edges: Tensor, offsets: Tensor) -> Tensor:
        elements = nn.functional.one_hot(species, 2).to(offsets.dtype)
        radial = self.radial(bessel(torch.linalg.norm(offsets, dim=-1), 2.0))
        x = scatter_sum(torch.einsum("zu,zi->zui", radial, harmonics(offsets)), edges[1], len(species))
        out = torch.einsum("...ik,ekc,bci,be->bc...", self.coupling, self.weights, x, elements)
        for _ in range(2):
            out = torch.einsum("bc...i,bci->bc...", out, x)
        return self.readout(out)


class Allegro(nn.Module):
    def __init__(self):
        super().__init__()
        self.latent, self.readout = mlp(4, 8, 2), mlp(10, 4, 1)
        self.register_buffer("paths", torch.randn(6, 6, 4))

    def forward(self, species: Tensor, edges: Tensor, offsets: Tensor) -> Tensor:
        radial = bessel(offsets.square().sum(-1).sqrt(), 2.0)
        active = (radial[:, 0] > 0.02).nonzero().squeeze(-1)
        latents = radial.new_zeros([len(radial), 2]).index_copy(0, active, self.latent(radial[active]))
        features = latents.unsqueeze(-1) * harmonics(offsets).unsqueeze(1)
        around = scatter_sum(features, edges[0], len(species)).index_select(0, edges[0])
        product = torch.tensordot(
            torch.einsum("zui,zuj->zuij", features, around), self.paths, ([2, 3], [0, 1])
        )
        scalars = torch.cat([latents, product.reshape(-1, 8)], dim=-1)
        return scatter_sum(self.readout(scalars), edges[0], len(species))


class Ani(nn.Module):
    def __init__(self):
        super().__init__()
        self.networks = nn.ModuleList(mlp(3, 4, 1, activation=nn.CELU) for _ in range(2))

    def forward(self, species: Tensor, edges: Tensor, offsets: Tensor) -> Tensor:
        first, second = (edges[0].unsqueeze(1) == edges[0]).triu(1).nonzero().unbind(1)
        angles = torch.acos(0.95 * nn.functional.cosine_similarity(offsets[first], offsets[second]))
        pairs = torch.stack([offsets[first], offsets[second]]).norm(2, -1)
        terms = ((1 + torch.cos(angles.view(-1, 1) - torch.arange(3))) / 2) ** 2.5 * pairs.prod(0).view(-1, 1)
        features = terms.new_zeros([len(species), 3]).index_add_(0, edges[0][first], terms)
        energies = features.new_zeros(species.shape)
        for kind, network in enumerate(self.networks):
            chosen = features[species == kind]
            if chosen.shape[0] > 0:
                energies.masked_scatter_(species == kind, network(chosen).flatten())
        return energies


class DeepPotential(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.fitting = mlp(1, 4, 4, activation=nn.Tanh), mlp(8, 4, 1, activation=nn.Tanh)

    def forward(self, species: Tensor, edges: Tensor, offsets: Tensor) -> Tensor:
        places = torch.full([len(species), len(species)], -1)
        places[edges[0], edges[1]] = torch.arange(edges.size(1))
        places = places.sort(dim=1, descending=True)[0][:, :4]
        mask = (places >= 0).unsqueeze(-1)
        apart = torch.gather(offsets, 0, places.clamp(min=0).view(-1, 1).expand(-1, 3)).view(-1, 4, 3)
        lengths = torch.linalg.norm(apart, dim=-1, keepdim=True) + ~mask
        u = (lengths.clamp(0.5, 2.0) - 0.5) / 1.5
        rows = torch.cat([1.0 / lengths, apart / lengths**2], -1) * (u * u * u * (15 * u - 10) + 1) * mask
        moments = torch.matmul(rows.permute(0, 2, 1), self.embedding(rows[:, :, :1]))
        return self.fitting(torch.matmul(moments.transpose(1, 2), moments[:, :, :2]).flatten(1))


class Derivatives(nn.Module):
    """Adds forces, stress and the Hessian to a dict, through a displacement of the cell."""

    def __init__(self, energies):
        super().__init__()
        self.energies = energies

    def forward(self, data: dict[str, Tensor], with_hessian: bool) -> dict[str, Tensor | None]:
        positions, cell, edges = data["positions"], data["cell"], data["edges"]
        positions.requires_grad_(True)
        displacement = torch.zeros((1, 3, 3), dtype=cell.dtype).requires_grad_(True)
        strain = 0.5 * (displacement + displacement.transpose(-1, -2))
        moved = positions + torch.einsum("be,bec->bc", positions, strain[torch.zeros_like(data["species"])])
        offsets = moved[edges[1]] - moved[edges[0]] + data["shifts"] @ (cell + cell @ strain[0])
        energy = self.energies(data["species"], edges, offsets).sum().view(1)
        seeds: list[Tensor | None] = [torch.ones_like(energy)]
        slope, virial = torch.autograd.grad(
            [energy], [positions, displacement], seeds, with_hessian, with_hessian, allow_unused=True
        )
        assert slope is not None and virial is not None
        hessian: Tensor | None = None
        if with_hessian:
            hessian = slope.new_zeros([slope.numel(), slope.numel()])
            for row in range(slope.numel()):
                second = torch.autograd.grad([slope.view(-1)[row]], [positions], retain_graph=True)[0]
                assert second is not None
                hessian[row] = second.flatten()
        return {"energy": energy, "forces": -slope, "stress": virial / cell.det().abs(), "hessian": hessian}


def system(atoms):
    side = 4.2
    positions = torch.rand(atoms, 3, dtype=torch.float64) * 2 - 1
    positions %= side
    apart = positions[None] - positions[:, None]
    shifts = -torch.round(apart / side)
    near = ((apart + shifts * side).norm(dim=-1) < CUTOFF).fill_diagonal_(False)
    return {
        "species": torch.randint(2, (atoms,)),
        "positions": positions,
        "cell": torch.eye(3, dtype=torch.float64) * side,
        "edges": near.nonzero().t(),
        "shifts": shifts[near],
    }


@pytest.mark.parametrize("family", [SchNet, Mace, Allegro, Ani, DeepPotential])
def test_a_potential_agrees(load, family):
    theirs = Derivatives(family()).double()
    ours = load(theirs)
    for atoms, with_hessian in [(7, False), (9, False), (4, True)]:
        data = system(atoms)
        expected = theirs(copy.deepcopy(data), with_hessian)
        assert expected["forces"].abs().max() > 1e-4
        assert_same(ours(data, with_hessian), expected, rtol=1e-8, atol=1e-10)
    lazily = ours({name: lazy.array(tensor) for name, tensor in data.items()}, True)
    assert_same({name: array.numpy() for name, array in lazily.items()}, expected, rtol=1e-8, atol=1e-10)
