"""The peers, each built to match one of our models. All return their best validation ROC AUC."""

import copy
import logging
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from workload import Workload

from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch

roc_auc = METRICS["roc_auc"]


def plain_loop(
    work: Workload,
    module: nn.Module,
    forward: Callable[[Tensor, Tensor], Tensor],
    parameters: list[dict[str, object]] | None = None,
) -> float:
    """The loop of the peers' own examples. `forward` gives (B, 2) or (B, members, 2) logits."""
    trainer, device = work.settings.trainer, work.settings.device
    train, val = (Batch.from_rows(r, device) for r in (work.prepared.train, work.prepared.val))
    module.to(device)
    optimizer = torch.optim.AdamW(
        parameters or module.parameters(), float(trainer.lr), weight_decay=trainer.weight_decay
    )
    best = 0.0
    for _ in range(trainer.max_epochs):
        module.train()
        for rows in torch.randperm(len(train), device=device).split(int(trainer.batch_size)):
            optimizer.zero_grad()
            logits = forward(train.x_num[rows], train.x_cat[rows]).view(len(rows), -1, 2)
            y = train.y[rows].repeat_interleave(logits.shape[1])
            F.cross_entropy(logits.flatten(0, 1), y).backward()
            if trainer.clip_norm:
                nn.utils.clip_grad_norm_(module.parameters(), trainer.clip_norm)
            optimizer.step()
        module.eval()
        with torch.no_grad():
            parts = [forward(c.x_num, c.x_cat).view(len(c), -1, 2) for c in val.chunks(1024)]
        score = roc_auc(work.prepared.val.y, torch.cat(parts).softmax(-1).mean(1).cpu().numpy())
        if score > best:
            best, _weights = score, copy.deepcopy(module.state_dict())
    return best


def ft_transformer(work: Workload) -> float:
    from rtdl_revisiting_models import FTTransformer

    schema = work.prepared.schema
    torch.manual_seed(0)
    module = FTTransformer(
        n_cont_features=schema.n_num,
        cat_cardinalities=list(schema.cat_cardinalities),
        d_out=2,
        **FTTransformer.get_default_kwargs(n_blocks=3),
    )
    return plain_loop(work, module, module, module.make_parameter_groups())


def mlp(work: Workload) -> float:
    from rtdl_revisiting_models import MLP

    widths, dropout = work.settings.model["d_layers"], work.settings.model["dropout"]
    torch.manual_seed(0)
    module = MLP(
        d_in=work.prepared.schema.n_num,
        d_out=2,
        n_blocks=len(widths),
        d_block=widths[0],
        dropout=dropout,
    )
    return plain_loop(work, module, lambda x_num, _: module(x_num))


def resnet(work: Workload) -> float:
    from rtdl_revisiting_models import ResNet

    model = work.settings.model
    torch.manual_seed(0)
    module = ResNet(
        d_in=work.prepared.schema.n_num,
        d_out=2,
        n_blocks=model["n_layers"],
        d_block=model["d"],
        d_hidden=None,
        d_hidden_multiplier=model["d_hidden_factor"],
        dropout1=model["hidden_dropout"],
        dropout2=model["residual_dropout"],
    )
    return plain_loop(work, module, lambda x_num, _: module(x_num))


def tabm(work: Workload) -> float:
    from rtdl_num_embeddings import PiecewiseLinearEmbeddings, compute_bins
    from tabm import TabM

    model, schema = work.settings.model, work.prepared.schema
    backbone, embedding = model["backbone"], model["num_embeddings"]
    torch.manual_seed(0)
    bins = compute_bins(torch.tensor(work.prepared.train.x_num), embedding["n_bins"])
    module = TabM.make(
        n_num_features=schema.n_num,
        cat_cardinalities=list(schema.cat_cardinalities),
        d_out=2,
        num_embeddings=PiecewiseLinearEmbeddings(
            bins, embedding["d_embedding"], activation=False, version="B"
        ),
        k=model["k"],
        n_blocks=backbone["n_blocks"],
        d_block=backbone["d_block"],
        dropout=backbone["dropout"],
    )
    return plain_loop(work, module, module)


def tabnet(work: Workload) -> float:
    from pytorch_tabnet.tab_model import TabNetClassifier

    model, trainer, rows = work.settings.model, work.settings.trainer, work.prepared
    shared = ["n_d", "n_a", "n_steps", "gamma", "n_shared", "n_independent", "cat_emb_dim"]
    cardinalities = list(rows.schema.cat_cardinalities)
    peer = TabNetClassifier(
        **{key: model[key] for key in [*shared, "mask_type", "lambda_sparse", "momentum"]},
        cat_idxs=[rows.schema.n_num + i for i in range(len(cardinalities))],
        cat_dims=cardinalities,
        optimizer_params={"lr": trainer.lr},
        device_name=work.settings.device,
        verbose=0,
    )
    with warnings.catch_warnings(action="ignore"):
        peer.fit(
            rows.train.matrix(),
            rows.train.y,
            eval_set=[(rows.val.matrix(), rows.val.y)],
            max_epochs=trainer.max_epochs,
            patience=0,
            batch_size=trainer.batch_size,
            virtual_batch_size=model["virtual_batch_size"],
            drop_last=False,
            compute_importance=False,
        )
    return max(peer.history["val_0_auc"])


def realmlp(work: Workload) -> float:
    from pytabkit import RealMLP_TD_Classifier

    logging.disable(logging.WARNING)  # Lightning announces itself on each fit
    table, split = work.table, work.split
    features = table.features.assign(
        **{name: table.features[name].cat.codes.astype("category") for name in table.categorical}
    )
    peer = RealMLP_TD_Classifier(
        n_epochs=work.settings.trainer.max_epochs,
        val_metric_name="1-auc_ovr",
        device=work.settings.device,
        n_threads=work.settings.threads,
        random_state=0,
        verbosity=0,
    )
    validation = features.iloc[split.val], table.target[split.val]
    with warnings.catch_warnings(action="ignore"):
        peer.fit(features.iloc[split.train], table.target[split.train], *validation)
        return roc_auc(validation[1], peer.predict_proba(validation[0]))


def lightgbm(work: Workload) -> float:
    import lightgbm

    table, split, parameters = work.table, work.split, work.settings.model_arguments
    train = lightgbm.Dataset(table.features.iloc[split.train], table.target[split.train])
    val = train.create_valid(table.features.iloc[split.val], table.target[split.val])
    rounds = parameters.pop("n_estimators")
    parameters.pop("gpu", None)
    parameters |= {"objective": "binary", "metric": "auc", "verbosity": -1, "seed": 0}
    scores: dict[str, dict[str, list[float]]] = {}
    lightgbm.train(
        parameters | {"num_threads": work.settings.threads},
        train,
        rounds,
        valid_sets=[val],
        callbacks=[lightgbm.record_evaluation(scores)],
    )
    return float(np.max(scores["valid_0"]["auc"]))
