import torch

from tests.support.runs import EAGER_BDS_FLAGS, assert_same_weights, checkpoint_in, record_in

RCT_AND_BDS = ["--plugins", "rct,bds", *EAGER_BDS_FLAGS]
STEPS_AN_EPOCH = 4


def folders_of(host):
    return sorted(host.folder.glob("exp_iter_*" if host.is_loop else "exp/version_*"), key=_number)


def _number(folder):
    return int(folder.name.rpartition("_")[-1])


def resuming(host):
    """The flags that go on from the newest checkpoint. FDY-SED needs none."""
    saved = [last for folder in folders_of(host) if (last := folder / "last.ckpt").exists()]
    return ["--resume_from_checkpoint", saved[-1]] if saved and not host.is_loop else []


def saved_steps(folder):
    return checkpoint_in(folder)["desed_plugins"]["steps"]


def models_in(folder):
    """The last and the best weights, by file and network."""
    models = {}
    for path in (*folder.glob("*.ckpt"), *folder.glob("*.pt")):
        content = torch.load(path)
        networks = {name: content[name] for name in ("state_dict", "net", "ema_net") if name in content}
        models |= {(path.name, name): weights for name, weights in (networks or {"": content}).items()}
    return models


def assert_same_outcome(folder, unbroken):
    models, expected = models_in(folder), models_in(unbroken)
    assert models.keys() == expected.keys()
    for name, weights in expected.items():
        assert_same_weights(models[name], weights)
    for key in ("status", "scores", "steps"):
        assert record_in(folder)[key] == record_in(unbroken)[key]
    assert (
        checkpoint_in(folder)["desed_plugins"]["activity"]
        == checkpoint_in(unbroken)["desed_plugins"]["activity"]
    )
