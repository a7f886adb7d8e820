"""Pointcept's PT-v3m1 as a function of its weights, in plain torch on Python's integers. It imports no hypervox."""

import itertools

import torch
from torch.nn import functional as F

ORDERS = ("z", "z-trans", "hilbert", "hilbert-trans")


def random_weights(down=((4, 4), (8, 1), (6, 2)), up=((6, 2), (4, 3)), qkv_bias=True, seed=0):
    """A backbone's float32 weights, for 3 input channels. Each level has its width and its number of blocks."""
    generator = torch.Generator().manual_seed(seed)
    weights = {}

    def linear(name, *shape, bias=True):
        weights[f"{name}.weight"] = torch.randn(shape, generator=generator) / (shape[-1] * (len(shape) - 1)) ** 0.5
        if bias:
            weights[f"{name}.bias"] = torch.randn(shape[0], generator=generator) / 4

    def norm(name, width, running=False):
        for part in ("weight", "bias", "running_mean", "running_var")[: 4 if running else 2]:
            weights[f"{name}.{part}"] = torch.rand(width, generator=generator) + (0.5 if part[-1] in "tr" else -0.5)
        if running:
            weights[f"{name}.num_batches_tracked"] = torch.tensor(7)

    linear("embedding.stem.conv", down[0][0], 5, 5, 5, 3, bias=False)
    norm("embedding.stem.norm", down[0][0], running=True)
    for level in range(1, len(down)):
        linear(f"enc.enc{level}.down.proj", down[level][0], down[level - 1][0])
        norm(f"enc.enc{level}.down.norm.0", down[level][0], running=True)
    for level, (width, _) in enumerate(up):
        for name, source in (("proj", (*up, down[-1])[level + 1]), ("proj_skip", down[level])):
            linear(f"dec.dec{level}.up.{name}.0", width, source[0])
            norm(f"dec.dec{level}.up.{name}.1", width, running=True)
    for side, levels in (("enc", down), ("dec", up)):
        for level, (width, depth) in enumerate(levels):
            for block in (f"{side}.{side}{level}.block{place}" for place in range(depth)):
                linear(f"{block}.cpe.0", width, 3, 3, 3, width)
                linear(f"{block}.cpe.1", width, width)
                linear(f"{block}.attn.qkv", 3 * width, width, bias=qkv_bias)
                linear(f"{block}.attn.proj", width, width)
                linear(f"{block}.mlp.0.fc1", 3 * width, width)
                linear(f"{block}.mlp.0.fc2", width, 3 * width)
                for name in ("cpe.2", "norm1.0", "norm2.0"):
                    norm(f"{block}.{name}", width)
    return weights


def curve_code(cell, order, depth):
    """The sample, followed by three bits for each level of a cube. Hilbert's curve is Skilling's (2004)."""
    sample, x, y, z = cell
    axes = [y, x, z] if order.endswith("-trans") else [x, y, z]
    if order.startswith("hilbert"):
        for bit, axis in itertools.product(reversed(range(depth)), range(3)):
            below = 2**bit - 1
            if axes[axis] >> bit & 1:
                axes[0] ^= below
            else:
                different = (axes[0] ^ axes[axis]) & below
                axes[0] ^= different
                axes[axis] ^= different
    bits = [value >> bit & 1 for bit in reversed(range(depth)) for value in axes]
    if order.startswith("hilbert"):
        bits = itertools.accumulate(bits, int.__xor__)  # From Gray's code.
    return int(f"{sample:b}" + "".join(map(str, bits)), 2)


def patch_mask(cells, codes, size):
    """Which rows each row attends to. A sample's last patch is filled up with the rows before it."""
    mask = torch.zeros(len(cells), len(cells), dtype=torch.bool)
    for _, rows in itertools.groupby(sorted(range(len(cells)), key=codes.__getitem__), lambda row: cells[row][0]):
        line = torch.tensor(list(rows))
        for start in range(0, len(line), size):
            mask[line[start : start + size, None], line[: start + size][-size:]] = True
    return mask


class Oracle:
    def __init__(self, weights, training=False, **config):
        self.weights = weights
        self.training = training
        self.config = {"stride": (2,) * 4, "enable_flash": True} | config

    def linear(self, name, x):
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def layer_norm(self, name, x):
        return F.layer_norm(x, x.shape[1:], self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def batch_norm(self, name, x, eps=1e-3):
        state = (self.weights[f"{name}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(x, *state, self.training, momentum=0.01, eps=eps)

    def convolve(self, name, x, cells):
        weight = self.weights[f"{name}.weight"]
        reach = range(-(weight.shape[1] // 2), weight.shape[1] // 2 + 1)
        rows = {cell: row for row, cell in enumerate(cells)}
        offsets = list(itertools.product(reach, repeat=3))
        table = [[rows.get((b, i + u, j + v, k + w), -1) for u, v, w in offsets] for b, i, j, k in cells]
        windows = F.pad(x, (0, 0, 0, 1))[torch.tensor(table)]
        return F.linear(windows.flatten(1), weight.flatten(1), self.weights.get(f"{name}.bias"))

    def blocks(self, side, level, x, to_convolve, cells, masks):
        for place in itertools.count():
            name = f"{side}.{side}{level}.block{place}"
            if f"{name}.cpe.0.weight" not in self.weights:
                return x
            position = self.linear(f"{name}.cpe.1", self.convolve(f"{name}.cpe.0", to_convolve, cells))
            x = x + self.layer_norm(f"{name}.cpe.2", position)
            qkv = self.linear(f"{name}.attn.qkv", self.layer_norm(f"{name}.norm1.0", x))
            query, key, value = qkv.view(len(x), 3, self.config[f"{side}_num_head"][level], -1).permute(1, 2, 0, 3)
            attended = F.scaled_dot_product_attention(query, key, value, masks[place % len(masks)])
            x = x + self.linear(f"{name}.attn.proj", attended.transpose(0, 1).flatten(1))
            hidden = F.gelu(self.linear(f"{name}.mlp.0.fc1", self.layer_norm(f"{name}.norm2.0", x)))
            x = to_convolve = x + self.linear(f"{name}.mlp.0.fc2", hidden)

    def level(self, level, x, cells, codes, depth):
        """This level's result or, with no decoder, the coarsest's. `pyramid` keeps every level's, on these rows."""
        size = self.config["enc_patch_size"][level]
        if not self.config["enable_flash"]:
            size = min(size, *torch.tensor(cells)[:, 0].bincount().tolist())
        masks = [patch_mask(cells, line, size) for line in codes]
        x = self.blocks("enc", level, x, x, cells, masks)
        down = f"enc.enc{level + 1}.down"
        if f"{down}.proj.weight" not in self.weights:
            self.pyramid = x
            self.coarsest = torch.tensor(cells)
            return x
        bits = self.config["stride"][level].bit_length() - 1
        bits = bits if bits <= depth else 0
        parents = (torch.tensor(codes[0]) >> 3 * bits).unique(return_inverse=True)[1]
        children = [(parents == parent).nonzero()[:, 0] for parent in range(parents.max() + 1)]
        projected = self.linear(f"{down}.proj", x)
        coarse = self.level(
            level + 1,
            F.gelu(self.batch_norm(f"{down}.norm.0", torch.stack([projected[rows].amax(0) for rows in children]))),
            [(cells[rows[0]][0], *(place >> bits for place in cells[rows[0]][1:])) for rows in children],
            [[line[rows[0]] >> 3 * bits for rows in children] for line in codes],
            depth - bits,
        )
        self.pyramid = torch.cat([x, self.pyramid[parents]], 1)
        up = f"dec.dec{level}.up"
        if f"{up}.proj.0.weight" not in self.weights:
            return coarse
        skip = F.gelu(self.batch_norm(f"{up}.proj_skip.1", self.linear(f"{up}.proj_skip.0", x)))
        coarse = F.gelu(self.batch_norm(f"{up}.proj.1", self.linear(f"{up}.proj.0", coarse)))
        return self.blocks("dec", level, skip + coarse[parents], skip, cells, masks)

    def __call__(self, features, coordinates):
        cells = list(map(tuple, coordinates.tolist()))
        depth = (int(coordinates[:, 1:].max()) + 1).bit_length()
        codes = [[curve_code(cell, order, depth) for cell in cells] for order in self.config["order"]]
        x = F.gelu(self.batch_norm("embedding.stem.norm", self.convolve("embedding.stem.conv", features, cells)))
        return self.level(0, x, cells, codes, depth)
