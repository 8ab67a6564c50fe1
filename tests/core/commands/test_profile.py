from shapebench.results.table import sections
from tiny import run


def test_kernels_are_traced_to_the_models_nodes(plugins):
    result = run("sample:encoder", "onnxruntime", "faulty", profile=True, quick=False)
    static, dynamic, *others = result.rows
    assert [row.profile for row in others] == [None, None]
    assert "faulty static has no profile: its backend has no profiler." in result.notes
    for row in (static, dynamic):
        kernels = row.profile.kernels
        assert len(kernels) < row.profile.nodes
        products = [kernel for kernel in kernels if kernel.operator in ("MatMul", "Gemm")]
        assert sum(kernel.flops for kernel in products) > 0.9 * row.profile.flops
    titles = [listing.title for listing in sections(result)[0].listings]
    assert titles[-1] == "Where onnxruntime dynamic differs from static"
