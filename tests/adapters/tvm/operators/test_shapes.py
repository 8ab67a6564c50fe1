import pytest

SIZES = [{"n": 3}, {"n": 4}, {"n": 37}]


@pytest.mark.parametrize("n", [7, "n"])
def test_views(build, n):
    nodes = """t = Transpose(x)  y0 = Reshape(t, shape)  y1 = Flatten<axis=2>(t)
        y2 = Slice(x, starts, ends, axes, steps)  y3, y4 = Split<axis=1, num_outputs=2>(x)
        y5 = Concat<axis=1>(y4, x, y3)  y6 = Tile(x, repeats)  u = Unsqueeze(x, one)
        y7 = Expand(u, wide)  y8 = Squeeze(u, one)"""
    constants = {"shape": [0, -1], "starts": [-2, 1], "ends": [-(2**62), 99], "axes": [1, -1]}
    constants |= {"steps": [-2, 3], "repeats": [2, 1, 3], "one": [1], "wide": [3, 1, 1]}
    build(nodes, constants, x=(2, n, 19)).agrees(*SIZES)


def test_pixel_shuffles(build):
    nodes = """y0 = DepthToSpace<blocksize=2>(x)  y1 = DepthToSpace<blocksize=2, mode="CRD">(x)
        y2 = SpaceToDepth<blocksize=2>(y1)"""
    build(nodes, x=(2, 12, "n", 5)).agrees(*SIZES)


@pytest.mark.parametrize("n", [5, "n"])
def test_pads(build, n):
    modes = ["constant", "edge", "reflect", "wrap"]
    nodes = " ".join(f'y{mode} = Pad<mode="{mode}">(x, pads)' for mode in modes)
    constants = {"pads": [0, 2, 1, 1, 0, 17], "cuts": [0, -1, 2, 0, 1, -3], "fill": 7.0}
    build(nodes + " y = Pad(x, cuts, fill)", constants, x=(2, n, 19)).agrees(*SIZES)


def test_sizes_become_a_causal_mask(build):
    nodes = """shape = Shape(x)  n = Gather(shape, one)  y0 = Range(one, n, two)  y1 = Size(x)
        row = Shape<start=1>(x)  square = Concat<axis=0>(row, row)
        ones = ConstantOfShape<value=float[1] {1}>(square)  y2 = Trilu<upper=0>(ones, one)"""
    build(nodes, {"one": 1, "two": 2}, x=(2, "n")).agrees({"n": 1}, *SIZES)


def test_sizes_that_do_not_fit_are_an_error(build):
    built = build("y = Add(a, b)", a=("n",), b=("m",))
    with pytest.raises(ValueError, match="cannot run at these sizes"):
        built.load().run(built.feeds(n=3, m=40))
