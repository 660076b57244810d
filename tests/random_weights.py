"""The pretrained models' real architectures, tiny and with random weights. They predict nothing."""

from importlib import import_module

import torch


def tabpfn_checkpoint(classifier, **changes):
    from tabpfn.architectures import tabpfn_v2

    config = {"emsize": 24, "nlayers": 1, "nhead": 2, "num_buckets": 32}
    config |= {"max_num_classes": 10 * classifier} | changes
    network = tabpfn_v2.get_architecture(tabpfn_v2.parse_config(config)[0])
    for parameter in network.parameters():  # its own initial weights predict a constant
        torch.nn.init.normal_(parameter, std=0.2)
    state = network.state_dict()
    if not classifier:
        state["criterion.borders"] = torch.linspace(-4, 4, 33)
        state["criterion.losses_per_bucket"] = torch.zeros(32)
    return {"config": config, "state_dict": state}


def tabicl_checkpoint(classifier):
    from tabicl._model.tabicl import TabICL

    config = {"max_classes": 10 * classifier, "embed_dim": 16, "col_num_inds": 4}
    config |= {"zero_init": False, "num_quantiles": 19}
    for part in ("col", "row", "icl"):
        config |= {f"{part}_num_blocks": 1, f"{part}_nhead": 2}
    return {"config": config, "state_dict": TabICL(**config).state_dict()}


def shrink_kumo(monkeypatch):
    """Its checkpoints do not describe their architecture, so the package's table must."""
    from sdm.models.kumo.tabular.model import MODEL_KWARGS

    tiny = {"cell_channels": 32, "num_embedding_layers": 1, "num_embedding_heads": 2}
    tiny |= {"num_inducing_points": 4, "icl_channels": 32, "num_icl_layers": 1, "num_icl_heads": 2}
    monkeypatch.setitem(MODEL_KWARGS, "small", tiny)


def kumo_checkpoint(classifier):
    import sdm

    task = "classification" if classifier else "regression"
    (network,) = sdm.models.KumoTabular(task, "small", pretrained=False).models.values()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return network.state_dict()


PRETRAINED = {"tabpfn": tabpfn_checkpoint, "tabicl": tabicl_checkpoint, "kumo": kumo_checkpoint}


def default_release(model):
    return next(iter(import_module(f"tabbench.models.{model}").RELEASES.values()))


def write_random_weights(model, folder, seed=0):
    """Put a classifier and a regressor into `folder`, under the names of the real files."""
    release = default_release(model)
    (folder / release.classifier.filename).parent.mkdir(exist_ok=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        torch.save(PRETRAINED[model](True), folder / release.classifier.filename)
        torch.save(PRETRAINED[model](False), folder / release.regressor.filename)
    return folder
