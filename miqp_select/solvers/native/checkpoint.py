"""A search's best subsets and open subtrees, in a file from which it can resume."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np

from miqp_select.errors import InputError
from miqp_select.files import write_atomically
from miqp_select.solvers.native.subtrees import Subtree
from miqp_select.solvers.run import Run

FORMAT_VERSION = 1
_ROWS = 2  # of multipliers are stored; the others are tuned afresh


def write(path: str | os.PathLike[str], run: Run, subtrees: list[Subtree]) -> None:
    buffer = io.BytesIO()
    np.savez(
        buffer,
        version=FORMAT_VERSION,
        fingerprint=run.problem.fingerprint,
        nodes=run.nodes,
        subsets=run.pool.kept().subsets,
        state=np.array([subtree.state for subtree in subtrees], np.int8),
        multipliers=np.array([subtree.multipliers[:_ROWS] for subtree in subtrees]),
        bounds=np.array([subtree.bounds for subtree in subtrees]),
    )
    write_atomically(path, buffer.getvalue())


def resume(path: str | os.PathLike[str], run: Run) -> list[Subtree]:
    """Offer the file's subsets to the run, and return its open subtrees."""
    remedy = "Delete it to start afresh, or name another file."
    try:
        with np.load(io.BytesIO(Path(path).read_bytes()), allow_pickle=False) as archive:
            saved = dict(archive)
        version, fingerprint = int(saved["version"]), str(saved["fingerprint"])
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
        raise InputError(f"{path} is cut off, or is not a checkpoint. {remedy}") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} is from a newer miqp-select. Upgrade to resume it.")
    if fingerprint != run.problem.fingerprint:
        raise InputError(f"{path} is a checkpoint of other data or other options. {remedy}")
    run.offer(saved["subsets"])
    run.nodes = int(saved["nodes"])
    blank = Subtree.root(run.problem, run.bounds).multipliers[_ROWS:]
    multipliers = [np.vstack([rows, blank]) for rows in saved["multipliers"]]
    parts = saved["state"].astype(np.int64), multipliers, saved["bounds"]
    return [Subtree(*part) for part in zip(*parts, strict=True)]
