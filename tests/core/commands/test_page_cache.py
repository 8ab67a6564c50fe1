import tiny
from shapebench.experiment.build import Builder


def test_an_artifact_that_twins_share_is_read_afresh_after_both_have_checked_it(
    tmp_path, monkeypatch
):
    """Or the check brings back large pages, and its memory reads up to a tenth more."""
    events, build_all = [], Builder.build_all

    def building(*arguments):
        built = build_all(*arguments)
        events.append("built")
        return built

    monkeypatch.setattr(Builder, "build_all", building)
    monkeypatch.setattr(
        "shapebench.hosts.local.cache_in_small_pages", lambda _, afresh: events.append(afresh)
    )
    model = tiny.save(tmp_path / "layer.onnx")
    tiny.run(model, baseline=model, dim="seq=4", dynamic=False)
    assert events[:2] == ["built", True]
