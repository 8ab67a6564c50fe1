"""Views, layouts and fusion interact, so random chains of operators must agree too."""

import math
import random

import pytest

from shapebench.backend import Resources

SIZES = [1, 2, 3, 5, 8, 16, 19, 32]


class Chain:
    """Each step takes the latest image, of rank 4, and says what it makes and in which shape."""

    def __init__(self, seed):
        self.random, self.constants, self.nodes = random.Random(seed), {}, []
        self.start = [self.random.choice([1, 2]), *self.random.choices(SIZES, k=3)]
        self.values = [("x", self.start)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for number, step in enumerate(self.random.choices(steps, k=8)):
            name, shape = self.values[-1]
            call, shape = step(name, list(shape))
            result = f"y{number}" if number == 7 or self.random.random() < 0.1 else f"v{number}"
            self.nodes.append(f"{result} = {call}")
            self.values.append((result, shape))

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def alike(self, shape):
        return self.random.choice([name for name, other in self.values if other == shape])

    def step_conv(self, x, shape):
        groups = self.random.choice([1, shape[1]])
        filters = self.random.choice(SIZES if groups == 1 else [groups])
        size, stride = self.random.choice([1, 3]), self.random.choice([1, 2])
        w = self.constant((filters, shape[1] // groups, size, size))
        window = f"group={groups}, strides=[{stride}, 1], pads={[size // 2] * 4}"
        return f"Conv<{window}>({x}, {w})", [shape[0], filters, -(-shape[2] // stride), shape[3]]

    def step_pool(self, x, shape):
        kind = self.random.choice(["Max", "Average"])
        return f"{kind}Pool<kernel_shape=[3, 2], pads=[1, 1, 1, 0]>({x})", shape

    def step_product(self, x, shape):
        if self.random.random() < 0.5:
            return f'Einsum<equation="abcd,abed->abce">({x}, {self.alike(shape)})', [
                *shape[:3],
                shape[2],
            ]
        columns = self.random.choice(SIZES)
        return f"MatMul({x}, {self.constant((shape[3], columns))})", [*shape[:3], columns]

    def step_transpose(self, x, shape):
        order = self.random.sample(range(4), 4)
        return f"Transpose<perm={order}>({x})", [shape[axis] for axis in order]

    def step_reshape(self, x, shape):
        if self.random.random() < 0.5:
            return f"Reshape({x}, {self.constant([0, 0, 1, -1])})", [
                *shape[:2],
                1,
                math.prod(shape[2:]),
            ]
        self.random.shuffle(shape)
        return f"Reshape({x}, {self.constant(list(shape))})", shape

    def step_slice(self, x, shape):
        axis, step = self.random.randrange(4), self.random.choice([1, 2, -1])
        start, end = shape[axis] // 3, 9999 * step
        shape[axis] = len(range(shape[axis])[start:end:step])
        return (
            f"Slice({x}, {', '.join(self.constant([n]) for n in (start, end, axis, step))})",
            shape,
        )

    def step_concat(self, x, shape):
        axis, other = self.random.randrange(4), self.alike(shape)
        shape[axis] *= 2
        return f"Concat<axis={axis}>({x}, {other})", shape

    def step_pad(self, x, shape):
        pads, mode = (
            self.random.choices([0, 0, 1, 2], k=8),
            self.random.choice(["constant", "edge"]),
        )
        shape = [size + pads[axis] + pads[axis + 4] for axis, size in enumerate(shape)]
        return f'Pad<mode="{mode}">({x}, {self.constant(pads)})', shape

    def step_gather(self, x, shape):
        axis = self.random.randrange(4)
        picks, shape[axis] = self.random.choices(range(-shape[axis], shape[axis]), k=5), 5
        return f"Gather<axis={axis}>({x}, {self.constant(picks)})", shape

    def step_reduce(self, x, shape):
        axes, kind = (
            self.random.sample(range(4), self.random.choice([1, 2])),
            self.random.choice(["Mean", "Max"]),
        )
        shape = [1 if axis in axes else size for axis, size in enumerate(shape)]
        return f"Reduce{kind}({x}, {self.constant(axes)})", shape

    def step_softmax(self, x, shape):
        return f"Softmax<axis={self.random.randrange(4)}>({x})", shape

    def step_residual(self, x, shape):
        return f"Add({self.alike(shape)}, {x})", shape

    def step_scale(self, x, shape):
        factors = tuple(self.random.choice([1, size]) for size in shape)
        return f"Mul({x}, {self.constant(factors)})", shape

    def step_activation(self, x, shape):
        return f"Tanh({x})", shape


@pytest.mark.parametrize("seed", range(12))
def test_a_random_chain(build, seed):
    chain = Chain(seed)
    sizes = {name: size for name, size in zip("nchw", chain.start, strict=True) if size > 1}
    is_open = seed % 3 == 0
    x = tuple(
        name if is_open and name in sizes else n
        for name, n in zip("nchw", chain.start, strict=True)
    )
    built = build(" ".join(chain.nodes), chain.constants, resources=Resources(1 + seed % 2), x=x)
    built.agrees(sizes, tolerance=1e-4)
