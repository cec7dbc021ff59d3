"""vLLM's gated delta net, KDA and Mamba-2 layers on ours. The states keep vLLM's layout, so it can still copy them."""

import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

import torch
from torch import Tensor
from vllm import envs
from vllm.compilation.breakable_cudagraph import eager_break_during_capture
from vllm.config import get_current_vllm_config
from vllm.forward_context import get_forward_context
from vllm.model_executor.custom_op import PluggableLayer
from vllm.model_executor.layers.layernorm import RMSNormGated
from vllm.model_executor.layers.mamba.gdn.kimi_gdn_linear_attn import KimiGatedDeltaNetAttention
from vllm.model_executor.layers.mamba.gdn.qwen_gdn_linear_attn import QwenGatedDeltaNetAttention
from vllm.model_executor.layers.mamba.mamba_mixer2 import MambaMixer2, Mixer2RMSNormGated
from vllm.model_executor.layers.mamba.mamba_utils import is_conv_state_dim_first
from vllm.v1.attention.backends.utils import NULL_BLOCK_ID

import warpwave
from warpwave.integrations.vllm import fit, report
from warpwave.integrations.vllm.layers import OnAnyDevice, operator, replace_layer

Part: TypeAlias = tuple[slice | Tensor, dict[str, Any]]
"""Some tokens of a step, and the index tensors of their requests by the names of our arguments."""


def _saves(checkpoint: Any) -> dict[str, Tensor]:
    return {"save_at": checkpoint.checkpoint_offsets, "save_slots": checkpoint.state_indices} if checkpoint else {}


def _delta_parts(step: Any) -> Iterator[Part]:
    """vLLM lists the drafts apart from the other requests."""
    has_drafts = step.spec_sequence_masks is not None
    has_others = not has_drafts or step.num_prefills + step.num_decodes > 0
    whole = slice(step.num_actual_tokens)
    if has_drafts:
        batch = {"slots": step.spec_state_indices_tensor, "q_indptr": step.spec_query_start_loc}
        yield step.spec_token_indx if has_others else whole, {**batch, "accepted": step.num_accepted_tokens}
    if not has_drafts and not step.num_prefills and step.checkpoint is None:
        yield whole, {"slots": step.non_spec_state_indices_tensor[whole]}
    elif has_others:
        batch = {"slots": step.non_spec_state_indices_tensor, "q_indptr": step.non_spec_query_start_loc}
        batch |= {"has_state": step.has_initial_state, **_saves(step.checkpoint)}
        yield step.non_spec_token_indx if has_drafts else whole, batch


def _mamba_parts(step: Any) -> Iterator[Part]:
    """vLLM lists the requests that decode, with or without drafts, ahead of the prompts."""
    decoded = step.num_decode_tokens
    if step.num_decodes and step.query_start_loc_d is None:
        yield slice(decoded), {"slots": step.state_indices_tensor_d[:decoded, 0]}
    elif step.num_decodes:
        requests = len(step.query_start_loc_d) - 1
        batch = {"slots": step.state_indices_tensor_d[:requests], "accepted": step.num_accepted_tokens[:requests]}
        yield slice(decoded), {**batch, "q_indptr": step.query_start_loc_d}
    if step.num_prefills:
        batch = {"slots": step.state_indices_tensor_p, "q_indptr": step.query_start_loc_p}
        batch |= {"has_state": step.has_initial_states_p, **_saves(step.checkpoint_meta)}
        yield slice(decoded, decoded + step.num_prefill_tokens), batch


class _Recurrent(PluggableLayer):
    """A convolution and then a recurrence. The gates and `out` are `[tokens, heads, ...]`."""

    _has_channel_decay = False
    _parts = staticmethod(_delta_parts)

    def _decide(self, kind: str, key_heads: int, why: str | None) -> None:
        config, (_, (heads, value_dim, key_dim), *_) = get_current_vllm_config(), self.get_state_shape()
        self._key_shape, self._value_shape = (key_heads, key_dim), (heads, value_dim)
        unserved = {
            "ReplaySSM": config.cache_config.use_replayssm,
            "stochastic rounding": config.mamba_config.enable_stochastic_rounding,
            "batch invariance": envs.VLLM_BATCH_INVARIANT,
            f"a convolution with {self.activation}": self.activation not in ("silu", "swish"),
        }
        why = why or next((f"{what} not supported" for what, is_used in unserved.items() if is_used), None)
        if why is None:
            (conv_dtype, state_dtype), dtype = self.get_state_dtype(), config.model_config.dtype
            weight, slots = self.conv1d.weight[:, 0].to("meta"), fit.tensor(torch.int32, 1)
            history = fit.tensor(conv_dtype, 1, weight.shape[1], len(weight))
            why = fit.refusal(warpwave.causal_conv, fit.tensor(dtype, 1, len(weight)), weight, history, slots)
            k, v = (fit.tensor(dtype, 1, *shape) for shape in (self._key_shape, self._value_shape))
            states, gate = fit.tensor(state_dtype, 1, heads, value_dim, key_dim), v[..., 0]
            why = why or fit.refusal(warpwave.delta_rule, k, k, v, gate, gate, states, slots)
        self.is_ours = report.serves("recurrent", f"{kind}, {heads} heads of {value_dim} x {key_dim}", why)

    def _recur(self, x: Tensor, g: Tensor, beta: Tensor, out: Tensor, batch: dict[str, Any]) -> None:
        keys = self._key_shape[0] * self._key_shape[1]
        q, k = torch.unflatten(x[:, : 2 * keys], 1, (2, *self._key_shape)).unbind(1)
        v = torch.unflatten(x[:, 2 * keys :], 1, self._value_shape)
        gates = {"a_log": self.A_log, "dt_bias": self.dt_bias.view(g.shape[1:])}
        warpwave.delta_rule(q, k, v, g, beta, self.kv_cache[1], **gates, **batch, out=out)

    def _run(self, x: Tensor, g: Tensor, beta: Tensor, out: Tensor, batch: dict[str, Any]) -> None:
        history = self.kv_cache[0].mT if is_conv_state_dim_first() else self.kv_cache[0]
        convolved, batch = x.new_empty(x.shape), {**batch, "null_slot": NULL_BLOCK_ID}
        warpwave.causal_conv(x, self.conv1d.weight[:, 0], history, bias=self.conv1d.bias, **batch, out=convolved)
        self._recur(convolved, g, beta, out, batch)

    def _serve(self, x: Tensor, g: Tensor, beta: Tensor, out: Tensor) -> None:
        if (step := (get_forward_context().attn_metadata or {}).get(self.prefix)) is None:
            return
        for tokens, batch in self._parts(step):
            own = out[tokens]
            self._run(x[tokens], g[tokens], beta[tokens], own, batch)
            if isinstance(tokens, Tensor):
                out[tokens] = own

    def rehearse(self, dtype: torch.dtype) -> None:
        weight, out_shape = self.conv1d.weight, self._value_shape
        g_shape = (out_shape[0], self._key_shape[1]) if self._has_channel_decay else out_shape[:1]
        g, beta, out = (weight.new_empty(2, *shape, dtype=dtype) for shape in (g_shape, out_shape[:1], out_shape))
        indices = weight.new_empty(3, dtype=torch.int32)
        # The input is a slice of a projection, whose rows may not be aligned.
        for spare in (0, 1):
            x = weight.new_empty(2, len(weight) + spare, dtype=dtype)[:, spare:]
            for q_indptr in (None, indices):
                self._run(x, g, beta, out, {"slots": indices[:2], "q_indptr": q_indptr})


class WarpwaveGatedDeltaNet(_Recurrent, QwenGatedDeltaNetAttention):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        why = "a scaled beta not supported" if self.beta_scale != 1 else None
        self._decide("gated delta net", self.num_k_heads // self.tp_size, why)
        if self.is_ours:
            # vLLM's other ways through the layer go around `_forward_core`.
            self._forward_method, self.enable_fused_gdn_spec_decode = self.forward_cuda, False

    def _forward_core(self, mixed_qkv: Tensor, b: Tensor, a: Tensor, core_attn_out: Tensor) -> None:
        if self.is_ours:
            self._serve(mixed_qkv, a, b, core_attn_out)
        else:
            super()._forward_core(mixed_qkv, b, a, core_attn_out)


class WarpwaveKda(_Recurrent, KimiGatedDeltaNetAttention):
    _has_channel_decay = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._decide("KDA", self.local_num_heads, "a bounded gate not supported" if self.use_safe_gate else None)

    def _forward(self, mixed_qkv: Tensor, g1: Tensor, g2: Tensor, beta: Tensor, core_attn_out: Tensor) -> None:
        (self._attend if self.is_ours else super()._forward)(mixed_qkv, g1, g2, beta, core_attn_out)

    @eager_break_during_capture  # type: ignore[untyped-decorator]
    def _attend(self, x: Tensor, g: Tensor, gate: Tensor, beta: Tensor, batch_of_one: Tensor) -> None:
        out, norm = batch_of_one[0], self.o_norm
        self._serve(x, g[0], beta[0], out)
        warpwave.gated_rmsnorm(out, gate, norm.weight, norm.eps, activation=norm.activation, out=out)


class WarpwaveMamba2(_Recurrent, MambaMixer2):
    _parts = staticmethod(_mamba_parts)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._decide("Mamba-2", self.n_groups // self.tp_size, None)

    def _recur(self, x: Tensor, g: Tensor, beta: Tensor, out: Tensor, batch: dict[str, Any]) -> None:
        x, keys = x.tensor_split([self.tped_intermediate_size], 1)
        x, (b, c) = torch.unflatten(x, 1, self._value_shape), torch.unflatten(keys, 1, (2, *self._key_shape)).unbind(1)
        warpwave.mamba2(x, g, self.A, b, c, self.kv_cache[1], d=self.D, dt_bias=self.dt_bias, **batch, out=out)

    def conv_ssm_forward(self, projected_states: Tensor, output: Tensor) -> None:
        if self.is_ours:
            x, dt = projected_states[:, self.tped_intermediate_size :].tensor_split([self.tped_conv_size], 1)
            self._serve(x, dt, dt, torch.unflatten(output, 1, self._value_shape))
        else:
            super().conv_ssm_forward(projected_states, output)


def _gated_rmsnorm(
    x: Tensor, gate: Tensor, weight: Tensor, eps: float, activation: str, gate_first: bool, groups: int
) -> Tensor:
    out: Tensor = warpwave.gated_rmsnorm(
        x, gate, weight, eps, activation=activation, gate_first=gate_first, groups=groups
    )
    return out


_GATED_RMSNORM = operator(_gated_rmsnorm, lambda x, *rest: x.new_empty(x.shape))
_NORM_REFUSAL = fit.refusal(warpwave.gated_rmsnorm, *[fit.tensor(torch.float32, 8)] * 3)


class WarpwaveRMSNormGated(OnAnyDevice, RMSNormGated):
    def forward_cuda(self, x: Tensor, z: Tensor | None = None) -> Any:
        if z is None or (z.shape, z.dtype) != (x.shape, x.dtype):
            return super().forward_cuda(x, z)
        groups = x.shape[-1] // (self.group_size or x.shape[-1])
        activation = "sigmoid" if self.activation == "sigmoid" else "silu"
        return _GATED_RMSNORM(x, z, self.weight, self.eps, activation, not self.norm_before_gate, groups)


class WarpwaveMixer2Norm(OnAnyDevice, Mixer2RMSNormGated):
    def forward_cuda(self, x: Tensor, gate: Tensor) -> Any:
        # A group that lies on several ranks needs their sums.
        if not self.use_rms_norm or self.n_groups % self.tp_size:
            return super().forward_cuda(x, gate)
        return _GATED_RMSNORM(x, gate, self.weight, self.variance_epsilon, "silu", True, self.n_groups // self.tp_size)


@functools.cache
def install() -> None:
    replace_layer(QwenGatedDeltaNetAttention, WarpwaveGatedDeltaNet)
    replace_layer(KimiGatedDeltaNetAttention, WarpwaveKda)
    replace_layer(MambaMixer2, WarpwaveMamba2)
    if _NORM_REFUSAL is None:
        replace_layer(RMSNormGated, WarpwaveRMSNormGated)
        replace_layer(Mixer2RMSNormGated, WarpwaveMixer2Norm)


def rehearse(runner: Any) -> None:
    for layer in runner.get_model().modules():
        if isinstance(layer, _Recurrent) and layer.is_ours:
            layer.rehearse(runner.vllm_config.model_config.dtype)
