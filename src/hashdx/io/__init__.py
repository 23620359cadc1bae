"""Read counts and genotypes as other tools write them, and write calls for other tools."""

from ._alleles import read_allele_counts
from ._genotypes import read_genotype_calls
from ._hashtags import read_hashtags
from ._write import write_barcodes, write_calls, write_cellranger_assignment

__all__ = [
    "read_allele_counts",
    "read_genotype_calls",
    "read_hashtags",
    "write_barcodes",
    "write_calls",
    "write_cellranger_assignment",
]
