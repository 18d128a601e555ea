"""Builds the Ray Data stage. Ray schedules its actors, and repeats the batches of a lost one."""

import os
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import ray
from pyarrow.fs import FileSystem
from ray.data import ActorPoolStrategy, Dataset

from confabn.client.inputs import Photo, read_input
from confabn.engines.options import Precision
from confabn.errors import ConfabnError, GradingError
from confabn.local.catalog import ModelCatalog, ModelSource
from confabn.local.grader import validate_settings
from confabn.photo import MAX_PHOTO_BYTES, parse_width_limits
from confabn.ray.actor import GradingActor
from confabn.ray.sizing import plan_actors
from confabn.ray.storage import PhotoStorage
from confabn.results.parquet import WRITER_OPTIONS
from confabn.results.rows import RunOptions

PhotoPath = str | os.PathLike[str]

_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 32, 128
_MIN_ROWS_PER_FILE = 10_000


def grade_dataset(
    photos: Dataset | PhotoPath | Iterable[PhotoPath],
    *,
    model: ModelSource | Iterable[ModelSource] = "corrosion",
    no_scan: bool = False,
    region: tuple[int, int, int, int] | None = None,
    mm_per_pixel: float | None = None,
    width_limits: tuple[float, float] | None = None,
    precision: Precision = "auto",
    attention_maps: bool = False,
    filesystem: FileSystem | None = None,
    actor_count: int | None = None,
) -> Dataset:
    """Returns a lazy dataset with a row for each photo and model, as in `confabn grade`'s Parquet.

    A photo that can't be read or graded has `error` set. The other options are `confabn grade`'s.

    Args:
        photos: A directory or a prefix in object storage, a list of paths or URIs, or a dataset
            with a column `path`. If the dataset also has `bytes`, no file is read.
        model: A bundled model's name or a checkpoint file on this machine, or a list of them.
        filesystem: For storage that needs other than the default endpoint and credentials.
        actor_count: By default, the actors fill the cluster's present nodes.
    """
    validate_settings("auto", precision, None)
    catalog = ModelCatalog(model, None)
    probe = read_input(Photo(b"", region=region, mm_per_pixel=mm_per_pixel), 0, MAX_PHOTO_BYTES)
    if isinstance(probe.photo, GradingError):  # Otherwise every row would have this error.
        raise probe.photo
    options = RunOptions(
        models=tuple(catalog.paths),
        no_scan=no_scan,
        region=probe.photo.region,
        mm_per_pixel=mm_per_pixel,
        width_limits=None if width_limits is None else parse_width_limits(width_limits),
        precision=precision,
        attention_maps=attention_maps,
    )
    storage = PhotoStorage(filesystem)
    dataset = photos if isinstance(photos, Dataset) else _build_path_dataset(photos, storage)
    columns = _get_validated_columns(dataset)

    # Every node runs these bytes, whatever its own files hold.
    checkpoints = {name: ray.put(catalog.read_checkpoint(name).data) for name in options.models}
    plan = plan_actors([node["Resources"] for node in ray.nodes() if node["Alive"]])
    batch_size = _GPU_BATCH_SIZE if plan.gpu_count else _CPU_BATCH_SIZE
    if "bytes" not in columns:  # A million paths fit in one block, which one actor would get.
        dataset = dataset.repartition(target_num_rows_per_block=batch_size)
    return dataset.map_batches(
        GradingActor,
        fn_constructor_args=(checkpoints, options, precision, plan, storage),
        batch_size=batch_size,
        batch_format="pyarrow",
        compute=ActorPoolStrategy(
            size=actor_count or max(1, plan.actor_count),
            max_concurrent_calls_per_actor=2,
            enable_true_multi_threading=True,
        ),
        num_cpus=plan.reserved_cpu_count,
        num_gpus=plan.gpu_count,
    )


def write_grades(grades: Dataset, directory: PhotoPath, **options: Any) -> None:
    """Runs the job, and writes Parquet files that are encoded as those of `confabn grade` are.

    `Dataset.write_parquet`, which takes `options`, would by default write a file for each batch.
    """
    defaults = {"min_rows_per_file": _MIN_ROWS_PER_FILE, **WRITER_OPTIONS}
    grades.write_parquet(os.fspath(directory), **defaults | options)


def _build_path_dataset(photos: PhotoPath | Iterable[PhotoPath], storage: PhotoStorage) -> Dataset:
    if isinstance(photos, str | os.PathLike):
        photos = storage.list_photos(os.fspath(photos))
    # Binary, since a file name need not be UTF-8.
    paths = pa.array(map(os.fsencode, photos), pa.large_binary())
    return ray.data.from_arrow(pa.table({"path": paths}))


def _get_validated_columns(dataset: Dataset) -> list[str]:
    columns = dataset.columns()
    if columns is not None and "path" not in columns:  # An empty dataset has no schema.
        raise ConfabnError(
            f"The dataset has the columns {columns}, but needs `path`. Rename a column of paths, "
            "or give read_binary_files include_paths=True."
        )
    return columns or []
