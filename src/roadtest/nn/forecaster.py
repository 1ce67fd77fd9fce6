"""A small forecaster in the manner of Wayformer and of MTR. It reproduces neither."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError, check_choice
from roadtest.benchmarks.detection.configs import check_settings
from roadtest.model.forecasting import (
    POSITION,
    STATE_FIELDS,
    STOP_SIGN,
    VELOCITY,
    Forecasts,
    Future,
    Observed,
)
from roadtest.model.lights import Light
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import KINDS
from roadtest.nn.attention import HEADS, Block, perceptron
from roadtest.nn.checkpoint import Checkpoint
from roadtest.nn.intentions import cover
from roadtest.sim.forecasting.samples import Content

Decoder = Literal["queries", "anchors"]

KIND, MODES, QUERIES = "forecaster", 6, 24
_DEGREE = 6  # Of the curves.
_AGENT_STEPS = slice(None, None, 4)  # Of the others' history, which ends with now.
_SCALES = (20.0, 20.0, 1.0, 1.0, 5.0, 5.0)
# Where the learned queries end at first: straight ahead, and in a fan to either side.
_AHEAD_M = (0.0, 3.0, 7.0, 12.0, 18.0, 25.0, 33.0, 42.0, 52.0, 63.0, 75.0, 90.0)
_ASIDE_M, _ASIDE_DEG, _WALKED = (12.0, 25.0, 42.0), (-50.0, -20.0, 20.0, 50.0), 0.15
# Without this lead, many queries share one future and none of them learns to be exact.
_LEAD_M = 0.5  # For each unit of a query's logit.
_NEAR_M, _REACH_M = 3.0, 10.0


@dataclass(frozen=True)
class ForecasterDesign:
    """The shape of a `LearnedForecaster`, and how much of a sample it reads."""

    decoder: Decoder = "queries"
    width: int = 64
    layers: int = 2  # Of the encoder, and of the decoder.
    agents: int = 12
    polylines: int = 32

    def __post_init__(self) -> None:
        check_choice("decoder", self.decoder, Decoder)
        rules = {
            "width": (0 < self.width <= 1024 and not self.width % HEADS, "4, 8, 12 ... 1,024"),
            "layers": (1 <= self.layers <= 16, "1 to 16"),
            "agents": (1 <= self.agents <= Content.agents, f"1 to {Content.agents}"),
            "polylines": (0 <= self.polylines <= Content.polylines, f"0 to {Content.polylines}"),
        }
        check_settings(self, rules)

    @property
    def content(self) -> Content:
        return Content(agents=self.agents, polylines=self.polylines)


class Inputs(NamedTuple):
    history: Tensor
    history_valid: Tensor
    agent_kind: Tensor
    agent_size_m: Tensor
    polylines_m: Tensor
    polyline_valid: Tensor
    polyline_layer: Tensor
    polyline_light: Tensor


class LearnedForecaster(nn.Module):
    """One token for each agent and polyline, attention among them, and queries that read them.

    With `queries`, they are learned, and the one whose path ends nearest to the truth is taught.
    With `anchors`, each stands for a usual end point of the target's class, and the one nearest to
    the truth is taught. Six of their paths are then chosen to stand for all.
    """

    anchors_m: Tensor
    basis: Tensor
    time_s: Tensor
    scales: Tensor

    def __init__(self, design: ForecasterDesign, anchors_m: F64 | None = None) -> None:
        super().__init__()
        self.design, content, width = design, design.content, design.width
        state, steps = len(STATE_FIELDS) + 3, content.history_steps
        self.target = perceptron(steps * 5, width, width)
        self.agent = perceptron(len(range(steps)[_AGENT_STEPS]) * state + 2, width, width)
        self.polyline = perceptron(content.points * 4 + 4, width, width)
        # From zero, so that what training never saw adds nothing.
        self.kind, self.layer, self.light = (
            nn.Parameter(torch.zeros(count, width))
            for count in (len(KINDS), STOP_SIGN + 1, len(Light))
        )
        self.encoder = nn.ModuleList(Block(width) for _ in range(design.layers))
        self.decoder = nn.ModuleList(Block(width) for _ in range(design.layers))
        self.norm = nn.LayerNorm(width)
        self.intention = perceptron(8, width, width)
        if design.decoder == "queries":
            self.queries = nn.Parameter(0.1 * torch.randn(QUERIES, width))
            self.ends = nn.Parameter(torch.tensor(_fan_m() / _REACH_M, dtype=torch.float32))
        else:
            anchors_m = np.zeros((len(KINDS), QUERIES, 2)) if anchors_m is None else anchors_m
            self.register_buffer("anchors_m", torch.tensor(anchors_m, dtype=torch.float32))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU())
        self.out = nn.Linear(2 * width, 2 * (_DEGREE - 1) + 1)
        with torch.no_grad():
            self.out.weight *= 0.1
        share = torch.arange(1, content.future_steps + 1) / content.future_steps
        # Bernstein's polynomials but for the first two, so a curve starts with the target's motion.
        basis = [
            math.comb(_DEGREE, k) * share**k * (1 - share) ** (_DEGREE - k) * (k / _DEGREE) ** 2
            for k in range(2, _DEGREE + 1)
        ]
        self.register_buffer("basis", torch.stack(basis, 1), persistent=False)
        self.register_buffer("time_s", share * content.future_steps * STEP_S, persistent=False)
        self.register_buffer("scales", torch.tensor(_SCALES), persistent=False)

    @staticmethod
    def of(checkpoint: Checkpoint) -> LearnedForecaster:
        model = LearnedForecaster(checkpoint.setting("design", ForecasterDesign))
        checkpoint.restore(model)
        return model.eval()

    def inputs(self, observed: Observed) -> Inputs:
        """The nearest agents and polylines, with history cut or padded to the model's."""
        content = self.design.content
        if observed.polylines_m.shape[2] != content.points:
            raise InputError(f"This model reads polylines of {content.points} points. Give those.")
        arrays = []
        for name in Inputs._fields:
            array = getattr(observed, name)
            array = array[:, : content.polylines if "polyline" in name else content.agents]
            if "history" in name:
                array = array[:, :, -content.history_steps :]
                widths = [(0, 0)] * array.ndim
                widths[2] = content.history_steps - array.shape[2], 0
                array = np.pad(array, widths)
            arrays.append(torch.tensor(array, device=self.scales.device))
        return Inputs(*arrays)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """(B, Q, T, 2) positions and (B, Q) logits."""
        tokens, seen = self._tokens(inputs)
        for block in self.encoder:
            tokens = block(tokens, None, seen)
        context, own = self.norm(tokens), tokens[:, :1]
        velocity_mps = inputs.history[:, :1, -1:, VELOCITY]
        position_m = velocity_mps * self.time_s[:, None]
        kind = inputs.agent_kind[:, 0].long()
        if self.design.decoder == "queries":
            # Unlike indexing, this sums its gradient in the same order in any number of threads.
            aims_m = functional.embedding(kind, self.ends.flatten(1)).view(-1, QUERIES, 2)
            own, aims_m = own + self.queries, aims_m * _REACH_M
        else:
            aims_m = self.anchors_m[kind]
        change_m = aims_m - position_m[:, :, -1]
        ends_m = torch.cat([aims_m, change_m], -1)
        queries = own + self.intention(torch.cat([ends_m / _SCALES[0], _near(ends_m / 3)], -1))
        share = (self.time_s / self.time_s[-1])[:, None]
        position_m = position_m + change_m[:, :, None] * share**2
        for block in self.decoder:
            queries = block(queries, context, seen)
        features = self.head(queries)
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 steps by 0.25 m.
            out = self.out(features.float())
            control_m = out[..., 1:].unflatten(-1, (2, -1)) * _REACH_M
            return position_m + (control_m @ self.basis.T).transpose(2, 3), out[..., 0]

    def _tokens(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        history, valid, points_m = (
            inputs.history,
            inputs.history_valid[..., None],
            inputs.polylines_m,
        )
        own, own_valid = history[:, 0], valid[:, 0]
        change_mps = (own[..., VELOCITY] - own[:, -1:, VELOCITY]) * own_valid
        target = torch.cat([change_mps, own[..., 1:2], 5 * own[..., 3:4], own_valid], -1)
        few, few_valid = history[:, :, _AGENT_STEPS], valid[:, :, _AGENT_STEPS]
        states = torch.cat([few / self.scales, _near(few[..., POSITION]), few_valid], -1)
        agents = self.agent(torch.cat([states.flatten(2), inputs.agent_size_m / 3], -1))
        agents = agents + functional.embedding(inputs.agent_kind.long(), self.kind)
        first = agents[:, :1] + self.target(target.flatten(1))[:, None]
        steps_m = points_m[:, :, [1, -1]] - points_m[:, :, [0, -2]]
        shape = [points_m / _SCALES[0], _near(points_m), functional.normalize(steps_m, dim=-1)]
        lines = self.polyline(torch.cat([part.flatten(2) for part in shape], -1))
        lines = lines + functional.embedding(inputs.polyline_layer.long(), self.layer)
        lines = lines + functional.embedding(inputs.polyline_light.long(), self.light)
        seen = torch.cat([inputs.history_valid[:, :, -1], inputs.polyline_valid], 1)
        return torch.cat([first, agents[:, 1:], lines], 1), seen

    def losses(self, inputs: Inputs, future: Future) -> dict[str, Tensor]:
        """Of the one query that is taught: its errors, and the surprise that it was the one."""
        position_m, logits = self(inputs)
        truth_m = torch.tensor(future.position_m, dtype=torch.float32, device=logits.device)
        valid = torch.tensor(future.valid, device=logits.device)
        rows = torch.arange(len(valid), device=logits.device)
        last = (valid * torch.arange(valid.shape[1], device=logits.device)).argmax(1)
        ends_m = position_m[rows, :, last].detach()
        if self.design.decoder == "anchors":  # An anchor says nothing of a future that ends early.
            anchors_m = self.anchors_m[inputs.agent_kind[:, 0].long()]
            ends_m = torch.where(valid[:, -1, None, None], anchors_m, ends_m)
        apart_m = (ends_m - truth_m[rows, last, None]).norm(dim=-1)
        lead_m = _LEAD_M * logits.detach() if self.design.decoder == "queries" else 0
        taught = (apart_m - lead_m).argmin(1)
        error_m = ((position_m[rows, taught] - truth_m).square().sum(-1) + 0.01).sqrt() * valid
        known = valid.any(1) / valid.any(1).sum().clamp(min=1)
        return {
            "mean error": (error_m.sum(1) / valid.sum(1).clamp(min=1) * known).sum(),
            "final error": (error_m[rows, last] * known).sum() / 2,
            "choice": (functional.cross_entropy(logits, taught, reduction="none") * known).sum(),
        }

    @torch.inference_mode()
    def forecast(self, observed: Observed) -> Forecasts:
        """Six modes, the most probable first. This is a `Forecaster`."""
        if observed.future_steps > len(self.time_s):
            raise InputError(f"This model forecasts {len(self.time_s)} steps. Ask for no more.")
        position_m, logits = self(self.inputs(observed))
        modes_m = position_m[:, :, : observed.future_steps].double().cpu().numpy()
        return cover(modes_m, logits.cpu().double().softmax(1).numpy(), MODES)


def _fan_m() -> F64:
    """(kinds, `QUERIES`, 2). Queries that start far from every future are never taught."""
    ends = np.append(_AHEAD_M, np.outer(_ASIDE_M, np.exp(1j * np.radians(_ASIDE_DEG))))
    reach = np.where(np.array(KINDS) == "pedestrian", _WALKED, 1)
    fan_m: F64 = np.multiply.outer(reach, np.column_stack([ends.real, ends.imag]))
    return fan_m


def _near(values_m: Tensor) -> Tensor:
    """Fine where lanes and gaps are told apart, and flat far away."""
    return torch.tanh(values_m / _NEAR_M)
