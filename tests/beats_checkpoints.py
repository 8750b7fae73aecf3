"""BEATs checkpoints with random weights, in the layout of the published files."""

import numpy as np
import torch

PUBLISHED = {
    "input_patch_size": 16,
    "embed_dim": 512,
    "conv_bias": False,
    "encoder_layers": 12,
    "encoder_embed_dim": 768,
    "encoder_ffn_embed_dim": 3072,
    "encoder_attention_heads": 12,
    "activation_fn": "gelu",
    "layer_norm_first": False,
    "deep_norm": True,
    "conv_pos": 128,
    "conv_pos_groups": 16,
    "relative_position_embedding": True,
    "num_buckets": 320,
    "max_distance": 800,
    "gru_rel_pos": True,
    "dropout": 0.1,
    "finetuned_model": False,
}
TINY = PUBLISHED | {
    "embed_dim": 24,
    "encoder_layers": 2,
    "encoder_embed_dim": 32,
    "encoder_ffn_embed_dim": 48,
    "encoder_attention_heads": 4,
    "conv_pos": 16,
    "conv_pos_groups": 2,
    "num_buckets": 32,
    "max_distance": 60,
}


def shapes(cfg):
    embed, width, inner = cfg["embed_dim"], cfg["encoder_embed_dim"], cfg["encoder_ffn_embed_dim"]
    heads, taps = cfg["encoder_attention_heads"], cfg["conv_pos"]
    found = {
        "patch_embedding.weight": (embed, 1, 16, 16),
        "encoder.pos_conv.0.weight_g": (1, 1, taps),
        "encoder.pos_conv.0.weight_v": (width, width // cfg["conv_pos_groups"], taps),
        "encoder.pos_conv.0.bias": (width,),
    }
    with_bias = {"layer_norm": (embed,), "post_extract_proj": (width, embed), "encoder.layer_norm": (width,)}
    for number in range(cfg["encoder_layers"]):
        layer = f"encoder.layers.{number}."
        found[layer + "self_attn.grep_a"] = (1, heads, 1, 1)
        found[layer + "self_attn.relative_attention_bias.weight"] = (cfg["num_buckets"], heads)
        with_bias |= {f"{layer}self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        with_bias |= {layer + name: (width,) for name in ("self_attn_layer_norm", "final_layer_norm")}
        with_bias |= {layer + "fc1": (inner, width), layer + "fc2": (width, inner)}
        with_bias[layer + "self_attn.grep_linear"] = (8, width // heads)
    for name, shape in with_bias.items():
        found |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return found


def tiny_checkpoint(seed=0):
    rng, weights = np.random.RandomState(seed), {}  # this generator's stream never changes
    for name, shape in shapes(TINY).items():
        values = rng.normal(name.endswith(("norm.weight", "weight_g")), 0.25, shape)
        weights[name] = torch.from_numpy(values).float()
    table = "encoder.layers.{}.self_attn.relative_attention_bias.weight"
    weights[table.format(1)] = weights[table.format(0)].mul_(8)
    return {"cfg": dict(TINY), "model": weights}


def write_beats(path, checkpoint=None):
    torch.save(checkpoint or tiny_checkpoint(), path)
    return path
