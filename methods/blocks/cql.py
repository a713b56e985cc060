"""Conservative Q-learning (Kumar, Zhou, Tucker and Levine 2020) on soft actor-critic, for actions in [-1, 1]."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mbolab.methods.blocks.networks import Mlp, gaussian_errors
from mbolab.methods.blocks.training import Partner, Phase

Transitions = tuple[Tensor, Tensor, Tensor, Tensor]  #: states, actions, rewards and next states

_TARGET_RATE = 0.005


class Policy(nn.Module):
    """A normal distribution under tanh, with the weight of its entropy."""

    def __init__(self, states: int, actions: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.network = Mlp([states, *hidden, 2 * actions], "relu")
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, states: Tensor) -> Tensor:
        """The deterministic actions."""
        return self.network(states).chunk(2, dim=-1)[0].tanh()

    def sample(self, states: Tensor, draws: int = 1) -> tuple[Tensor, Tensor]:
        """Actions (draws, n, actions) and their log densities."""
        mean, log_deviation = self.network(states).chunk(2, dim=-1)
        log_deviation = log_deviation.clamp(-10, 2)
        raw = mean + log_deviation.exp() * torch.randn(draws, *mean.shape, device=mean.device)
        squeeze = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))  # ln(1 - tanh²)
        return raw.tanh(), -(gaussian_errors(mean, log_deviation, raw) + math.log(2 * math.pi) / 2 + squeeze).sum(-1)


class Critics(nn.Module):
    """Twin Q-functions, with slowly moving copies."""

    def __init__(self, states: int, actions: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.network = Mlp([states + actions, *hidden, 1], "relu", 2)
        self.target = copy.deepcopy(self.network).requires_grad_(False)

    def forward(self, states: Tensor, actions: Tensor, target: bool = False) -> Tensor:
        """(2, draws, n) for actions (draws, n, actions)."""
        pairs = torch.cat([states.expand(len(actions), -1, -1), actions], dim=-1)
        return (self.target if target else self.network).outputs(pairs.flatten(0, 1)).view(2, *actions.shape[:2])


def cql_phase(
    policy: Policy,
    critics: Critics,
    batch: Callable[[], Transitions],
    steps: int,
    rate: float,
    *,
    discount: float,
    penalty: float,
    draws: int,
) -> Phase:
    """Training on `batch`. The entropy is tuned to minus the number of actions, and left out of the backup."""

    def critic_loss() -> Tensor:
        states, actions, rewards, following = batch()
        with torch.no_grad():
            critics.target.follow(critics.network, _TARGET_RATE)
            (now, now_density), (then, then_density) = policy.sample(states, draws), policy.sample(following, draws)
            wanted = rewards + discount * critics(following, then[:1], target=True).amin(dim=0)[0]
            tried = torch.cat([actions[None], 2 * torch.rand_like(now) - 1, now, then])
            uniform_density = torch.full_like(now_density, -actions.shape[1] * math.log(2))
        values = critics(states, tried)
        taken, others = values[:, 0], values[:, 1:] - torch.cat([uniform_density, now_density, then_density])
        return ((taken - wanted).square() + penalty * (others.logsumexp(dim=1) - taken)).mean()

    def policy_loss() -> Tensor:
        states = batch()[0]
        actions, density = policy.sample(states)
        gain = critics(states, actions).amin(dim=0) - policy.log_temperature.detach().exp() * density
        return -(gain + policy.log_temperature * (density.detach() - actions.shape[-1])).mean()

    return Phase("critics", critics, critic_loss, steps, rate, partners=[Partner(policy, policy_loss, rate)])
