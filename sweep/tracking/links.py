"""Addresses of the MLflow UI's pages."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlencode

from mlflow.entities import Run

from sweep.config.tracking import UI_PORT
from sweep.tracking.run import StoreError
from sweep.tracking.store import Store

COMPARED_RUNS = 10


def runs_table(store: Store, experiment_id: str, port: int = UI_PORT) -> str:
    """Return an experiment's runs. Without ``workflowType`` MLflow opens its page for GenAI traces."""
    return f"{_origin(store, port)}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def run_page(store: Store, experiment_id: str, run_id: str) -> str:
    return f"{_origin(store, UI_PORT)}/#/experiments/{experiment_id}/runs/{run_id}"


def comparison(store: Store, parent_ids: Sequence[str], metric: str = "step_time_s") -> str | None:
    """Return the page that compares each parent's fastest children that fit, as a link from another page."""
    best: list[Run] = []
    with suppress(StoreError), store.explaining():  # the results matter more than a link to them
        for parent_id in parent_ids:
            # A worker that was killed may have left a child without its metrics.
            best += store.client.search_runs(
                [store.client.get_run(parent_id).info.experiment_id],
                f"tags.mlflow.parentRunId = '{parent_id}' and tags.status = 'ok' and metrics.{metric} > 0",
                max_results=max(1, COMPARED_RUNS // len(parent_ids)),
                order_by=[f"metrics.{metric} ASC"],
            )
    if not best:
        return None
    best.sort(key=lambda run: run.data.metrics[metric])
    lists = {
        "runs": [run.info.run_id for run in best],
        "experiments": sorted({run.info.experiment_id for run in best}),
    }
    query = {key: json.dumps(ids, separators=(",", ":")) for key, ids in lists.items()}
    query["workflowType"] = "machine_learning"
    return f"#/compare-runs?{urlencode(query, safe=',', quote_via=quote)}"


def _origin(store: Store, port: int) -> str:
    """Return a tracking server's own address without its credentials, or else that of ``shardsweep ui``."""
    return re.sub(r"://.*@", "://", store.uri).rstrip("/") if store.is_server else f"http://127.0.0.1:{port}"
