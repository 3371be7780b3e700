import sys

from harness import ROOT, succeed


def test_it_learns_as_well_as_it_does_through_torchvision(tmp_path):
    def accuracy(**options):
        example, env = ROOT / "client/examples/train_pictures.py", {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        return float(succeed(sys.executable, example, tmp_path, env=env, **options).partition("%")[0])

    ours, theirs = accuracy(write_fashion=True), accuracy(through="torchvision")
    assert ours > max(75, theirs - 1.5)
