"""The commands. Each has a line here, a primary file in conf/, its keys and help in
``sweep.config.keys.NAME_keys``, and ``run(arguments)`` in the module ``NAME_command``.
That loads the keys, and hands a ``Report`` to ``publish``.
"""

COMMANDS = {
    "simulate": "predict one layout; with -m, rank a grid",
    "search": "find the fastest layout; with -m, for each job of a grid",
    "size": "find the smallest cluster that fits or meets a deadline, or the longest sequence",
    "tune": "find the fastest layout by a few real runs on your cluster",
    "export": "write a layout as a trainer's launch file",
    "balance": "lay layers on pipeline stages, with recomputation for each",
    "place": "place experts on devices from recorded loads, or check a map",
    "permute": "apply a placement of experts to a Hugging Face checkpoint",
    "cache": "count a lookahead cache's embedding traffic, and route examples",
    "replay": "time a recorded trace or workload on a cluster",
    "validate": "compare predictions with measured runs, kernels or collectives",
    "calibrate": "fit a hardware or framework file to your own measurements",
    "log": "log the runs that were kept while MLflow was away",
    "ui": "serve the MLflow UI on loopback",
    "examples": "copy the files that the examples use to ./examples",
}
