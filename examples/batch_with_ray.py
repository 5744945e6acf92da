"""batch_with_ray.py MODEL ROWS.npy RESULTS.npy: runs a model on batches of rows with Ray Data.

It starts a cluster on this machine. For a real one, call ray.init() with its address instead.
"""

import os
import site
import sys
import tempfile
from pathlib import Path
from typing import Any

# Ray reads these when it is imported. Without the second, it listens on the machine's own address.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import ray

import relight


class Predictor:
    """Ray makes one in each worker, from the pickled model."""

    def __init__(self, model: relight.Module) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"result": self.model(batch["data"])}


def start_local_cluster(home: str) -> None:
    # Even without usage statistics, Ray asks cloud metadata servers where it runs, unless this file says.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
    ray.init(address="local", num_cpus=3, include_dashboard=False)


def predictions(model: relight.Module, rows: np.ndarray) -> np.ndarray:
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    results = ray.data.from_numpy(np.array_split(rows, min(4, len(rows)))).map_batches(
        Predictor, fn_constructor_args=[model], batch_size=64, compute=ray.data.ActorPoolStrategy(size=2)
    )
    return np.concatenate([batch["result"] for batch in results.iter_batches()])


def main() -> None:
    model_path, rows_path, results_path = sys.argv[1:]
    model, rows = relight.load(model_path, threads=1).eval(), np.load(rows_path)
    with tempfile.TemporaryDirectory() as home:
        start_local_cluster(home)
        np.save(results_path, predictions(model, rows))
        ray.shutdown()


if __name__ == "__main__":
    main()
