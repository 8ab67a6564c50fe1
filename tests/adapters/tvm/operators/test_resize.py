import pytest

from shapebench.backend import Unsupported

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


def resizes(settings, operands):
    return " ".join(f"y{n} = Resize<{each}>({operands})" for n, each in enumerate(settings))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_to_sizes(build, mode):
    settings = [f'mode="{mode}", coordinate_transformation_mode="{c}"' for c in COORDINATES]
    build(resizes(settings, "x, , , to"), {"to": [1, 3, 1, 19]}, x=(1, 3, 5, 7)).agrees()


def test_by_scales(build):
    settings = [f'nearest_mode="{mode}"' for mode in ["floor", "ceil", "round_prefer_ceil"]]
    settings += ['mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5']
    settings += ['mode="linear", coordinate_transformation_mode="half_pixel_symmetric"']
    build(resizes(settings, "x, , by"), {"by": [1, 1, 0.6, 2.0]}, x=(2, 1, 11, 3)).agrees()


def test_upsampling_at_any_image_size(build):
    nodes = """h = Conv(x, w)  y = Resize<nearest_mode="floor">(h, , by)  size = Shape(y)
        y2 = Resize<mode="linear">(h, , , size)"""
    built = build(nodes, {"w": (19, 2, 1, 1), "by": [1, 1, 2.0, 1.7]}, x=(1, 2, "h", "w"))
    built.agrees({"h": 1, "w": 1}, {"h": 5, "w": 13})


def test_antialiasing_is_declined(build):
    with pytest.raises(Unsupported, match="antialias=1"):
        build('y = Resize<mode="linear", antialias=1>(x, , by)', {"by": [1, 0.5]}, x=(1, 8))
