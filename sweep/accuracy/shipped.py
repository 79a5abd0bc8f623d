"""Refitting the shipped kernel and link constants. A constant is fitted in the file that sets it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from simlib.formats.measured.columns import Kind
from simlib.formats.measured.kernels import CollectiveCall
from simlib.spec.errors import InputError
from sweep.accuracy.calls import call_observations, keys_of, needs_nics
from sweep.accuracy.fit import Factors, Parameter, Problem, constant, fitted
from sweep.accuracy.measurements import Sample
from sweep.accuracy.preset_text import Constants, rounded, shipped_values
from sweep.config.keys.calibrate_keys import RefitKeys
from sweep.config.presets import preset_files

SECTIONS: dict[Kind, tuple[str, ...]] = {
    "gemms": ("gemm", "stream"),
    "attention": ("attention",),
    "collectives": ("links",),
}
HELD = ("stream.launch_us", "links.tree_steps")
"""No table isolates these: the first moves with a GEMM's launch, and the second needs hundreds of nodes."""
SPREAD = 0.3
WEIGHT = 0.1
"""Of a large call. Rows weigh alike here, so that a source counts for as many shapes as it covers."""
HARNESS_BYTES = 2**26


@dataclass(frozen=True)
class KernelFit:
    factors: Factors
    constants: Constants


def chosen(samples: Iterable[Sample], keys: RefitKeys) -> list[Sample]:
    """Return the calls to fit, each with the network of its source."""
    kept = []
    for sample in samples:
        if not sample.time_us or {sample.source, f"{sample.source}@{sample.hardware.name}"} & set(keys.skip):
            continue
        if needs_nics(sample):
            if gbit := keys.networks_gbit.get(sample.source):
                kept.append(
                    replace(sample, hardware=replace(sample.hardware, inter_node_gbit_per_device=gbit))
                )
        elif not (
            isinstance(sample.work, CollectiveCall)
            and sample.source in keys.large_only
            and sample.work.collective.size_bytes < HARNESS_BYTES
        ):
            kept.append(sample)
    return kept


def fit_kernels(kind: Kind, samples: Sequence[Sample], on_step: Callable[[int, int], None]) -> KernelFit:
    """Fit one table. Presets that inherit a constant from one file fit it together."""
    chips = {sample.hardware.name: sample.hardware for sample in samples}
    if unknown := chips.keys() - preset_files("hardware").keys():
        raise InputError(
            f"refit.data= refits only shipped presets, and {min(unknown)} is none: give its rows as table="
        )
    owners: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name in preset_files("hardware"):
        for key, (file, _) in shipped_values("hardware", name).items():
            owners[file, key].add(name)
    wanted = {key for chip in chips.values() for key in keys_of(chip, *SECTIONS[kind])} - set(HELD)
    files = {
        Parameter(
            "hardware", key, SPREAD, frozenset(names), HELD[:1] if key == "gemm.launch_us" else ()
        ): file
        for (file, key), names in owners.items()
        if key in wanted and names & chips.keys()
    }
    observations = [call_observations([sample])[0] for sample in samples]
    weighted = [replace(observation, weight=observation.weight * WEIGHT) for observation in observations]
    factors = Problem(weighted, files).solve(on_step) if samples else {}
    constants: Constants = defaultdict(dict)
    for parameter, file in files.items():
        chip = fitted(
            next(chip for name, chip in chips.items() if name in owners[file, parameter.key]), factors
        )
        constants["hardware", file] |= {
            key: rounded(constant(chip, key)) for key in (parameter.key, *parameter.also)
        }
    return KernelFit(factors, dict(constants))


def merged(parts: Iterable[Constants]) -> Constants:
    constants: Constants = defaultdict(dict)
    for part in parts:
        for file, values in part.items():
            constants[file] |= values
    return dict(constants)
