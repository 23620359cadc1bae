"""A job's files, read into one object."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anndata as ad
import pandas as pd
from tqdm import tqdm

from .._errors import InputError, listing
from .._files import reading
from .._names import AMBIENT
from ..io import read_hashtags
from ..io._sheet import Sheet
from ..io._tables import read_named_table, simplify
from .job import Job

LANE = "lane"
_SPELLINGS = {"batch": LANE, "path": "counts", "file": "counts"}
_COLUMNS = (LANE, "counts", "cells", "genotypes", "alleles")


@dataclass(frozen=True)
class Inputs:
    """The counts, and the options for the callers and the hybrid, each for all lanes or by lane."""

    adata: ad.AnnData
    batch_key: str | None
    hashtags: Any
    sheet: Sheet | None
    genotypes: Any
    alleles: Any
    ambient: dict[str, pd.Series] = field(default_factory=dict)


def read_inputs(job: Job) -> Inputs:
    """Read everything but the genotypes and alleles."""
    sheet = Sheet.of(job.samples, job.batch_key) if job.samples else None
    if job.lanes is None:
        if sheet and len(sheet.lanes) > 1 and job.batch_key is None:
            raise InputError(
                f"{job.samples}: The sheet has the lanes {listing(sheet.lanes)}. Give --lanes or --batch-key."
            )
        adata, listed = _read_lane(job, job.counts, job.cells, sheet.hashtags() if sheet else None)
        if sheet and job.batch_key and sheet.lanes and not job.hashtags:
            present = set(map(str, adata.obs.get(job.batch_key, ())))
            listed = {lane: sheet.hashtags(lane) for lane in sheet.lanes if lane in present}
        return Inputs(adata, job.batch_key, listed, sheet, job.genotypes, job.alleles)

    table, parts, hashtags = _read_table(job.lanes), {}, {}
    for lane, row in tqdm(table.iterrows(), "reading", len(table), unit="lane", delay=1, disable=None, leave=False):
        parts[lane], hashtags[lane] = _read_lane(
            job, row["counts"], row.get("cells"), sheet.hashtags(lane) if sheet else None
        )
    # Dense counts are padded with NaN, which marks a hashtag as absent from a lane.
    adata = ad.concat(parts, join="outer", label=LANE)
    names = list(dict.fromkeys(name for part in parts.values() for name in part.var_names))
    var = pd.concat([part.var.drop(columns=AMBIENT, errors="ignore") for part in parts.values()])
    adata = adata[:, names].copy() if names != adata.var_names.tolist() else adata
    adata.var = var[~var.index.duplicated()].dropna(axis=1).loc[names]
    adata.obs_names = [f"{lane}_{barcode}" for lane, part in parts.items() for barcode in part.obs_names]
    return Inputs(
        adata,
        LANE,
        hashtags if any(hashtags.values()) else None,
        sheet,
        _by_lane(table, "genotypes", job.genotypes),
        _by_lane(table, "alleles", job.alleles),
        {lane: part.var[AMBIENT] for lane, part in parts.items() if AMBIENT in part.var},
    )


def _read_lane(job: Job, counts: Any, cells: Path | None, on_sheet: list[str] | None) -> tuple[ad.AnnData, Any]:
    """Read one lane, and give the names of the hashtags that the user says are in it."""
    wanted = job.hashtags or on_sheet
    adata = read_hashtags(counts, hashtags=wanted, cells=cells, translation=job.translation, layer=job.layer)
    return adata, adata.var_names.tolist() if wanted else None


def _read_table(file: Path) -> pd.DataFrame:
    with reading(file) as path:
        table = read_named_table(path, [*_COLUMNS, *_SPELLINGS]).rename(columns=simplify).rename(columns=_SPELLINGS)
        if not {LANE, "counts"} <= set(table) <= set(_COLUMNS) or table.columns.has_duplicates:
            raise InputError(
                f"The columns are {listing(table.columns)}. Expected 'lane' and 'counts', and optionally "
                f"{listing(_COLUMNS[2:])}."
            )
        if table[[LANE, "counts"]].isna().any(axis=None) or table[LANE].duplicated().any():
            raise InputError("Each row needs a lane name of its own and a file of counts.")
        rows = table.set_index(LANE).to_dict("index")
        files = {
            lane: {name: None if pd.isna(own) else path.parent / Path(own).expanduser() for name, own in row.items()}
            for lane, row in rows.items()
        }
        return pd.DataFrame.from_dict(files, orient="index", dtype=object)


def _by_lane(table: pd.DataFrame, column: str, for_all: Path | None) -> Any:
    files = table[column].dropna().to_dict() if column in table else {}
    if files and for_all:
        raise InputError(f"Give {column} either in the table of lanes or with --{column}, not both.")
    return files or for_all
