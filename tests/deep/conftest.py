import pytest

from pliant.demo import write_scenes


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE", str(tmp_path / "cache"))
    for name in ("PLIANT_CACHE_GB", "PLIANT_BACKBONE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "cache" / "features"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), 16, 1)


@pytest.fixture(params=["torch-cpu", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def save_tiny():
    """Save a very small network of one of transformers' kinds, with seeded weights."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    def save(folder, kind="dinov2", seed=0):
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
        if kind == "resnet":
            sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 24], "depths": [1, 2, 1, 1]}
        torch.manual_seed(seed)
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
        model.save_pretrained(folder)
        return str(folder)

    return save
