"""The training loop. It resumes after the last complete epoch, and keeps the final weights.

There is no early stopping, so the validation split stays unbiased for calibration and metrics.
"""

import json
import math
import time
from typing import Any, TypedDict

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from confabn.errors import ConfabnError
from confabn.system.terminal import print_message, track_progress
from confabn_training.data.dataset import Batch, TrainingDataset, create_loader, load_views
from confabn_training.data.preparation import PreparedData
from confabn_training.evaluate.metrics import compute_macro_f1
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.run_directory import RunDirectory
from confabn_training.trainer.distillation import DistillationLoss
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.forward_passes import run_forward_passes
from confabn_training.trainer.losses import Loss

CONFIDENCE_BINS = np.linspace(0, 1, 11)


class EpochStats(TypedDict):
    loss: float
    photos_per_second: float
    val_loss: float | None
    val_macro_f1: float | None
    t_histogram: list[int]
    """Of the confidence t on the training photos, in `CONFIDENCE_BINS`."""


def run_training(
    network: nn.Module,
    data: PreparedData,
    recipe: Recipe,
    run: RunDirectory,
    context: DistributedContext,
    distillation_loss: DistillationLoss | None = None,
) -> list[EpochStats]:
    """Train `network`, which returns a `ModelOutput`, and load the final averaged weights."""
    network.to(context.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if context.run_on_rank_zero(run.history_path.exists):
        history: list[EpochStats] = json.loads(run.history_path.read_bytes())
    else:
        history = _Trainer(network, data, recipe, run, context, distillation_loss).train()
    network.load_state_dict(torch.load(run.weights_path, map_location=context.device))
    network.eval()
    return history


class _Trainer:
    def __init__(
        self,
        network: nn.Module,
        data: PreparedData,
        recipe: Recipe,
        run: RunDirectory,
        context: DistributedContext,
        distillation_loss: DistillationLoss | None,
    ) -> None:
        self._distillation_loss = distillation_loss
        self._data, self._recipe, self._run, self._context = data, recipe, run, context
        self._steps_per_epoch = max(
            1, round(len(data.train) / (recipe.batch_size * context.world_size))
        )
        self._loss = Loss(recipe, data.train, data.level_count).to(context.device)
        self._network = network
        self._ddp_network = DistributedDataParallel(network) if context.world_size > 1 else network
        # The moving average spans about one epoch.
        decay = 1 - 1 / self._steps_per_epoch if recipe.average_weights else 0
        self._ema = AveragedModel(
            network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True
        )
        groups = _build_parameter_groups(network, recipe)
        self._optimizer = torch.optim.AdamW(groups, fused=True)
        self._scheduler = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, self._compute_lr_factor
        )
        self._scaler = torch.GradScaler(enabled=context.precision == torch.float16)

    def _compute_lr_factor(self, step: int) -> float:
        """Linear warm-up over 5% of the steps, then cosine decay."""
        total_steps = self._steps_per_epoch * self._recipe.epochs
        warmup = min(1, (step + 1) / (0.05 * total_steps))
        return warmup * (1 + math.cos(math.pi * step / total_steps)) / 2

    def train(self) -> list[EpochStats]:
        run, context = self._run, self._context
        components: dict[str, Any] = {
            "network": self._network,
            "average": self._ema,
            "optimizer": self._optimizer,
            "schedule": self._scheduler,
            "scaler": self._scaler,
        }
        history: list[EpochStats] = []
        if run.state_path.exists():
            state = torch.load(run.state_path, map_location=context.device)
            for name, component in components.items():
                component.load_state_dict(state.pop(name))
            history = state["history"]
            print_message(f"Resuming after epoch {len(history)}.")

        for epoch in range(len(history), self._recipe.epochs):
            loss, throughput, t_histogram = self._train_epoch(epoch)
            if context.rank > 0:
                continue
            val_loss, f1 = self._validate()
            run.save_tensors(run.weights_path, self._ema.module.state_dict())
            history.append(
                EpochStats(
                    loss=loss,
                    photos_per_second=throughput,
                    val_loss=val_loss,
                    val_macro_f1=f1,
                    t_histogram=t_histogram,
                )
            )
            state = {name: component.state_dict() for name, component in components.items()}
            run.save_tensors(run.state_path, state | {"history": history})
            val_summary = (
                f"validation loss {val_loss:.3f}, macro-F1 {f1:.3f}, " if self._data.val else ""
            )
            heading = f"Epoch {epoch + 1}/{self._recipe.epochs}"
            print_message(f"{heading}: loss {loss:.3f}, {val_summary}{throughput:.1f} photos/s")
        context.run_on_rank_zero(
            lambda: run.write_text(run.history_path, json.dumps(history, indent=2))
        )
        return history

    def _train_epoch(self, epoch: int) -> tuple[float, float, list[int]]:
        recipe, context, samples = self._recipe, self._context, self._data.train
        torch.manual_seed(hash((recipe.seed, epoch, context.rank)))
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(samples))
        # BatchNorm needs at least 2 samples per batch.
        order = np.resize(order, max(len(order), 2 * self._steps_per_epoch * context.world_size))
        shards = np.array_split(order, self._steps_per_epoch * context.world_size)
        batches = [shard.tolist() for shard in shards[context.rank :: context.world_size]]

        self._network.train()
        total_loss, t_histogram = 0.0, np.zeros(len(CONFIDENCE_BINS) - 1, int)
        start_time = time.perf_counter()
        loader = create_loader(
            TrainingDataset(samples, self._data.level_count, recipe, epoch), batches
        )
        for cpu_batch in track_progress(loader, f"Epoch {epoch + 1}", len(batches), unit="batches"):
            batch = Batch(*(tensor.to(context.device, non_blocking=True) for tensor in cpu_batch))
            with context.autocast():
                output = self._ddp_network(batch.photos.permute(0, 3, 1, 2))
                distillation_term = (
                    self._distillation_loss(output, batch) if self._distillation_loss else 0
                )
            loss = self._loss(output, batch) + distillation_term
            self._scaler.scale(loss).backward()
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._network.parameters(), 5, foreach=True)
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._optimizer.zero_grad()
            self._scheduler.step()
            self._ema.update_parameters(self._network)
            total_loss += loss.item()
            t_histogram += np.histogram(output.t.detach().clamp(0, 1).cpu(), CONFIDENCE_BINS)[0]
            if not math.isfinite(total_loss):
                raise ConfabnError(
                    f"Training diverged in epoch {epoch + 1} with --learning-rate "
                    f"{recipe.learning_rate}. Add --restart and a lower --learning-rate."
                )
        throughput = len(order) / (time.perf_counter() - start_time)
        return total_loss / len(batches), throughput, t_histogram.tolist()

    def _validate(self) -> tuple[float, float] | tuple[None, None]:
        if not (examples := self._data.val):
            return None, None
        logits = predict_logits(
            self._ema.module, [example.path for example in examples], self._recipe, self._context
        )
        levels = torch.tensor([example.level for example in examples])
        loss = nn.functional.cross_entropy(logits, levels).item()
        return loss, compute_macro_f1(levels.numpy(), logits.argmax(1).numpy())


def predict_logits(
    network: nn.Module, paths: list[str], recipe: Recipe, context: DistributedContext
) -> torch.Tensor:
    """Return the perception logits of each photo."""
    results = run_forward_passes(
        network, load_views(paths, recipe.input_size), context, "Predicting"
    )
    return torch.cat([output.perception_logits.float().cpu() for _, output in results])


def _build_parameter_groups(network: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            rate = recipe.learning_rate * (1 if ConfABN.is_backbone(name) else 10)
            decay = recipe.weight_decay if parameter.ndim > 1 else 0
            groups.setdefault((rate, decay), []).append(parameter)
    return [{"params": group, "lr": lr, "weight_decay": wd} for (lr, wd), group in groups.items()]
