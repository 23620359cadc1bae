"""Counts written as each tool writes them."""

import gzip

import h5py
import numpy as np
from scipy import io, sparse

SEQUENCES = ["GTCAACTCTTTAGCG", "TGATGGCCTATTGGG", "TTCCGCCTCTCTTTG", "AGTAAGTT"]
GENES = [
    ("ENSG1", "ACTB", "Gene Expression"),
    ("ENSG2", "CHTOP", "Gene Expression"),
    ("CD3", "CD3", "Antibody Capture"),
]


def lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(("\t".join(row) if isinstance(row, tuple) else row) + "\n" for row in rows)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def matrix(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        io.mmwrite(file, sparse.coo_matrix(values), symmetry="general")


def matrix_folder(folder, values, cells, features, prefix=""):
    matrix(folder / f"{prefix}matrix.mtx.gz", values.T)
    lines(folder / f"{prefix}barcodes.tsv.gz", cells)
    lines(folder / f"{prefix}features.tsv.gz", features)
    return folder


def cite_seq_count(folder, counts):
    features = [*(f"{name}-{bases}" for name, bases in zip(counts, SEQUENCES, strict=True)), "unmapped"]
    values = counts.assign(unmapped=7).to_numpy()
    matrix_folder(folder / "umi_count", values, counts.index, features)
    matrix_folder(folder / "read_count", 3 * values[::-1], counts.index[::-1], features)
    return folder


def with_genes(counts, kind="Antibody Capture"):
    values = np.hstack([np.random.default_rng(0).poisson(2, (len(counts), len(GENES))), counts])
    return values, counts.index, [*GENES, *((f"id{i}", name, kind) for i, name in enumerate(counts))]


def cellranger_h5(path, values, cells, features, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = sparse.csr_matrix(values)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file.create_dataset(f"matrix/{name}", data=getattr(rows, name), compression="gzip")
        file["matrix/shape"], file["matrix/barcodes"] = values.shape[::-1], np.array(list(cells), "S")
        for name, column in (
            dict(zip(("id", "name", "feature_type"), zip(*features, strict=True), strict=True)) | tags
        ).items():
            file[f"matrix/features/{name}"] = np.array(column, "S")
    return path
