"""Qwen3.5 and Nemotron-H on warpwave's ops, with the weights of a transformers model."""

import itertools

import torch

import warpwave
from tests.moe_models import PAGE_SIZE, dense_mlp, norm


class HybridModel:
    """Every layer has a paged cache and two pools of states, all NaN at first. It uses those of its kind."""

    def __init__(self, theirs, requests, max_length, state_shape, channels):
        self.theirs, self.config, self.device = theirs, theirs.config, theirs.device
        pages, layers = requests * -(-max_length // PAGE_SIZE), len(theirs.model.layers)
        self.page_table = torch.randperm(pages, device=self.device).view(requests, -1)
        self.slots = torch.randperm(requests + 2, device=self.device)[:requests]

        def blank(dtype, *shape):
            return torch.full((layers, *shape), torch.nan, dtype=dtype, device=self.device)

        self.caches = blank(theirs.dtype, 2, pages, PAGE_SIZE, self.config.num_key_value_heads, self.config.head_dim)
        self.histories = blank(theirs.dtype, requests + 2, 3, channels)
        self.states = blank(torch.float32, requests + 2, *state_shape)

    def step(self, tokens, spans):
        """The logits of `tokens`, which are those from `begin` to `end` of each request in turn."""
        begins, self.ends = torch.tensor(spans, device=self.device).T
        self.positions = torch.cat([torch.arange(*span) for span in spans]).to(self.device)
        lengths = [end - begin for begin, end in spans]
        q_indptr = torch.tensor([0, *itertools.accumulate(lengths)], device=self.device)
        self.batch = {
            "slots": self.slots,
            "q_indptr": None if set(lengths) == {1} else q_indptr,
            "has_state": begins > 0,
        }
        return self.theirs.lm_head(self.forward(self.theirs.get_input_embeddings()(tokens)))

    def attend(self, index, q, k, v):
        pages = self.page_table.repeat_interleave(self.lengths(), 0).gather(1, self.positions[:, None] // PAGE_SIZE)
        warpwave.append_kv(k, v, *self.caches[index], pages[:, 0] * PAGE_SIZE + self.positions % PAGE_SIZE)
        return warpwave.paged_attention(q, *self.caches[index], self.page_table, self.ends, self.batch["q_indptr"])

    def lengths(self):
        return 1 if self.batch["q_indptr"] is None else self.batch["q_indptr"].diff()

    def convolve(self, index, conv, x):
        return warpwave.causal_conv(x, conv.weight[:, 0], self.histories[index], bias=conv.bias, **self.batch)


class Qwen35(HybridModel):
    def __init__(self, theirs, requests, max_length):
        layer, rope = theirs.model.layers[0].linear_attn, theirs.config.rope_parameters
        state_shape = (layer.num_v_heads, layer.head_v_dim, layer.head_k_dim)
        super().__init__(theirs, requests, max_length, state_shape, layer.conv_dim)
        # For text, the three positions of multimodal RoPE are the same.
        rotary_dim = int(self.config.head_dim * rope["partial_rotary_factor"])
        self.cos_sin = warpwave.rope_cache(max_length, rotary_dim, rope["rope_theta"], device=self.device)

    def norm(self, module, x):
        return warpwave.gemma_rmsnorm(x, module.weight, self.config.rms_norm_eps)

    def forward(self, x):
        for index, layer in enumerate(self.theirs.model.layers):
            normed = self.norm(layer.input_layernorm, x)
            if hasattr(layer, "linear_attn"):
                x = x + self.delta_net(index, layer.linear_attn, normed)
            else:
                x = x + self.attention(index, layer.self_attn, normed)
            x = x + dense_mlp(layer.mlp, self.norm(layer.post_attention_layernorm, x))
        return self.norm(self.theirs.model.norm, x)

    def delta_net(self, index, layer, x):
        q, k, v = self.convolve(index, layer.conv1d, layer.in_proj_qkv(x)).tensor_split(
            [layer.key_dim, 2 * layer.key_dim], 1
        )
        q, k = (part.unflatten(1, (-1, layer.head_k_dim)) for part in (q, k))
        v, z = (part.unflatten(1, (-1, layer.head_v_dim)) for part in (v, layer.in_proj_z(x)))
        gates = {"g": layer.in_proj_a(x), "beta": layer.in_proj_b(x), "a_log": layer.A_log, "dt_bias": layer.dt_bias}
        out = warpwave.delta_rule(q, k, v, **gates, states=self.states[index], **self.batch)
        return layer.out_proj(warpwave.gated_rmsnorm(out, z, layer.norm.weight, layer.norm.variance_epsilon).flatten(1))

    def attention(self, index, layer, x):
        q, gate = layer.q_proj(x).unflatten(1, (-1, 2, layer.head_dim)).unbind(2)
        k, v = (project(x).unflatten(1, (-1, layer.head_dim)) for project in (layer.k_proj, layer.v_proj))
        q, k = warpwave.rope(self.norm(layer.q_norm, q), self.norm(layer.k_norm, k), self.positions, self.cos_sin)
        return layer.o_proj((self.attend(index, q, k, v) * gate.sigmoid()).flatten(1))


class NemotronH(HybridModel):
    def __init__(self, theirs, requests, max_length):
        layer = theirs.model.layers[0].mixer
        state_shape = (layer.num_heads, layer.head_dim, layer.ssm_state_size)
        super().__init__(theirs, requests, max_length, state_shape, layer.conv_dim)

    def forward(self, x):
        for index, layer in enumerate(self.theirs.model.layers):
            mix = {"linear_attention": self.mamba, "full_attention": self.attention}.get(layer.block_type)
            normed = norm(layer.norm, x)
            x = x + (mix(index, layer.mixer, normed) if mix else layer.mixer(normed))
        return norm(self.theirs.model.norm_f, x)

    def mamba(self, index, layer, x):
        gate, mixed, dt = layer.in_proj(x).split([layer.intermediate_size, layer.conv_dim, layer.num_heads], 1)
        x, keys = self.convolve(index, layer.conv1d, mixed).tensor_split([layer.intermediate_size], 1)
        x, (b, c) = x.unflatten(1, (layer.num_heads, -1)), keys.unflatten(1, (2, layer.n_groups, -1)).unbind(1)
        weights = {"a": -layer.A_log.float().exp(), "d": layer.D, "dt_bias": layer.dt_bias}
        weights["dt_min"] = layer.time_step_limit[0]
        out = warpwave.mamba2(x, dt, b=b, c=c, states=self.states[index], **weights, **self.batch).flatten(1)
        eps, groups = layer.norm.variance_epsilon, layer.n_groups
        return layer.out_proj(warpwave.gated_rmsnorm(out, gate, layer.norm.weight, eps, gate_first=True, groups=groups))

    def attention(self, index, layer, x):
        qkv = (project(x).unflatten(1, (-1, layer.head_dim)) for project in (layer.q_proj, layer.k_proj, layer.v_proj))
        return layer.o_proj(self.attend(index, *qkv).flatten(1))
