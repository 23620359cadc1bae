"""From a job to its files."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import typer
from tqdm import tqdm

from .. import datasets, io, metrics, tl
from .._callers import CALLERS, RECOMMENDED
from .._data.read import Stored
from .._errors import HashdxWarning, InputError
from .._files import FileError, writing
from .._names import ONLY_BATCH
from .._qc.findings import Assessment
from .job import BARCODES, CALLS, METRICS, OBJECT, OUTPUTS, REPORT, Job
from .lanes import Inputs, read_inputs

_MAX_ROWS = 24
_MAX_FINDINGS = 12
# The hashtags alone, when `demux` itself also uses alleles and so cannot check the genotypes.
_HASHTAGS_ONLY = "demux_hashtags"


def run_job(job: Job) -> bool:
    """Do the job, and tell whether every part of it worked. Whatever did work is written."""
    failures: list[str] = []
    with _plain_warnings():
        inputs = read_inputs(job)
        adata = inputs.adata
        if inputs.alleles and RECOMMENDED not in job.methods:
            raise InputError(f"Allele counts belong to {RECOMMENDED}. Add --method {RECOMMENDED}.")
        key = _call(job, inputs, failures)
        if inputs.genotypes:
            key = _hybrid(job, inputs, key)
        if inputs.sheet:
            tl.assign_samples(adata, inputs.sheet, key=key, overwrite=True)
        assessment = Assessment(Stored(adata, key))
        _write(job, assessment, failures)
    _print_summary(assessment)
    typer.echo(f"\nWrote {', '.join(name for name in OUTPUTS if (job.out / name).exists())} to {job.out}")
    typer.echo(f"The final calls are in the column '{'sample' if inputs.sheet else key}'.")
    for failure in failures:
        typer.echo(f"Error: {failure}", err=True)
    return not failures


def run_demo(job: Job) -> None:
    """Save a simulated pool as a user's file would be, run on it, and score the calls."""
    pool = datasets.simulate(8000, 8)
    with writing(job.source) as file:
        pool.to_df().rename_axis("barcode").to_csv(file)
    run_job(job)
    calls = pd.read_csv(job.out / CALLS, sep="\t", index_col=0)[RECOMMENDED]
    scores = metrics.score(calls, pool.obs["truth"])
    typer.echo(
        f"\nAgainst the simulated truth, {scores['precision']:.1%} of the singlets are right, and "
        f"{scores['recall']:.1%} of the single cells were found. Open {job.out / REPORT} in a browser."
    )


@contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", HashdxWarning)
        warnings.showwarning = lambda message, *_, **__: tqdm.write(
            f"Warning: {message}", typer.get_text_stream("stderr")
        )
        yield


def _options(job: Job, inputs: Inputs, method: str) -> dict[str, Any]:
    options = {
        "hashtags": inputs.hashtags,
        "batch_key": inputs.batch_key,
        "assume_filtered": job.assume_filtered,
        "n_jobs": job.jobs,
    }
    if method == RECOMMENDED:
        options |= {"max_error_rate": job.max_error_rate, "alleles": inputs.alleles}
    return options | ({"ambient": inputs.ambient} if CALLERS[method].ambient and inputs.ambient else {})


def _call(job: Job, inputs: Inputs, failures: list[str]) -> str:
    """Run the callers and their consensus, and give the key of the final calls."""
    done, errors = [], {}
    for method in tqdm(
        job.methods, "calling", unit="caller", delay=1, disable=None if len(job.methods) > 1 else True, leave=False
    ):
        try:
            getattr(tl, method)(inputs.adata, **_options(job, inputs, method))
            done.append(method)
        except Exception as error:  # the other callers' results must survive
            errors[method] = error
    if not done:
        first = next(iter(errors.values()))
        if isinstance(first, InputError) and not isinstance(first, FileError):
            raise InputError(f"{job.source}: {first}")
        raise first
    failures += [f"{method} failed: {cause}" for method, cause in errors.items()]
    if len(done) > 1:
        try:
            tl.consensus(inputs.adata, done)
        except InputError as error:
            failures.append(f"The consensus failed: {error}")
        else:
            # The other callers must neither outvote the alleles nor bring back the cells that the error rate left out.
            prevails = inputs.alleles or job.max_error_rate is not None
            return RECOMMENDED if prevails and RECOMMENDED in done else "consensus"
    return RECOMMENDED if RECOMMENDED in done else done[0]


def _hybrid(job: Job, inputs: Inputs, key: str) -> str:
    if inputs.alleles and key == RECOMMENDED:
        key = _HASHTAGS_ONLY
        tl.demux(inputs.adata, **_options(job, replace(inputs, alleles=None), RECOMMENDED), key_added=key)
    tl.hybrid(inputs.adata, calls=key, genotypes=inputs.genotypes, hashtags=inputs.hashtags, clusters=job.clusters)
    return "hybrid"


def _write(job: Job, assessment: Assessment, failures: list[str]) -> None:
    """Write all files aside, and move them in only once they are whole."""
    stored = assessment.stored
    job.out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".hashdx-", dir=job.out) as scratch:
        folder = Path(scratch)
        io.write_calls(stored.data, folder / CALLS)
        stored.data.write_h5ad(folder / OBJECT)
        (folder / METRICS).write_text(json.dumps(assessment.metrics(), indent=2, ensure_ascii=False), encoding="utf-8")
        if stored.key == "hybrid" and len(stored.batches.names) == 1 and not stored.record["fit"]["converged"].all():
            io.write_barcodes(stored.data, folder / BARCODES, key=stored.record["params"]["calls"])
        if job.report:
            try:
                from .. import pl

                pl.report(
                    stored.data, folder / REPORT, key=stored.key, title=f"Hashing report: {job.source.resolve().name}"
                )
            except Exception as error:  # no report is worth the calls
                failures.append(f"The report could not be made: {error}")
        for name in OUTPUTS:
            if (folder / name).exists():
                (folder / name).replace(job.out / name)
            else:
                (job.out / name).unlink(missing_ok=True)


def _print_summary(assessment: Assessment) -> None:
    if len(assessment.lanes) > 1:
        table = assessment.judged_lanes[["n_cells", "n_singlets", "n_doublets", "n_negatives", "verdict"]]
        table = table.rename_axis("lane").reset_index()
    else:
        table = assessment.pooled_samples.filter(["hashtag", "sample", "n_cells", "signal", "background", "status"])
    table = table.rename(columns=lambda name: name.removeprefix("n_"))
    typer.echo(table.to_string(index=False, max_rows=_MAX_ROWS, na_rep="-", float_format="{:.0f}".format))
    total = assessment.lanes.sum()
    shares = ", ".join(
        f"{total[f'n_{kind}'] / total['n_cells']:.1%} {kind}" for kind in ("singlets", "doublets", "negatives")
    )
    typer.echo(f"\n{total['n_cells']:,.0f} cells: {shares}\nVerdict: {assessment.verdict()}")
    for finding in assessment.findings[:_MAX_FINDINGS]:
        lane = "" if finding.batch == ONLY_BATCH else f"{finding.batch}: "
        typer.echo(f"- {lane}{finding.message} {finding.advice}")
    if (more := len(assessment.findings) - _MAX_FINDINGS) > 0:
        typer.echo(f"- and {more} more, in {METRICS}")
