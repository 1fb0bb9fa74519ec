"""Encodes a folder of .npy descriptor sets or clouds into a Zarr array, on a Dask cluster."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from distributed import Client, LocalCluster, WorkerPlugin, get_worker
from sklearn.base import TransformerMixin

import cfk_gpu

CHUNK_BYTES = 64 << 20


class EncoderPlugin(WorkerPlugin):
    """Dask unpickles this once on each worker, even one that joins later, and its tasks share it."""

    name = "encoder"

    def __init__(self, encoder: TransformerMixin) -> None:
        self.encoder = encoder


def encode(
    client: Client,
    encoder: TransformerMixin,
    files: Sequence[Path],
    output: Path,
    read: Callable[[Path], Any] = np.load,
    most_rows: int = 256,
) -> None:
    """Writes the vector of `read(files[i])` to row i of `output`. Workers must see both paths."""
    columns = len(encoder.get_feature_names_out())
    rows = max(1, min(most_rows, CHUNK_BYTES // (4 * columns)))
    # A task writes one whole chunk, so no two touch the same file. Rows never written read as NaN.
    vectors = zarr.create_array(
        output, shape=(len(files), columns), chunks=(rows, columns), dtype="float32", fill_value=np.nan
    )

    def encode_chunk(start: int, chunk: Sequence[Path]) -> None:
        own = get_worker().plugins[EncoderPlugin.name].encoder
        vectors[start : start + len(chunk)] = own.transform(map(read, chunk))

    client.register_plugin(EncoderPlugin(encoder))
    starts = range(0, len(files), rows)
    client.gather(client.map(encode_chunk, starts, [files[start : start + rows] for start in starts], pure=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path, help="a new .zarr; its rows follow the files' sorted paths")
    parser.add_argument("--scheduler", help="a cluster's address; by default, one worker on this machine")
    arguments = parser.parse_args()
    files = sorted(arguments.folder.resolve().rglob("*.npy"))
    if not files:
        parser.error(f"{arguments.folder} has no .npy files")
    encoder = cfk_gpu.load(arguments.model)
    cluster = arguments.scheduler or LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None)
    with Client(cluster) as client:
        encode(client, encoder, files, arguments.output.resolve())


if __name__ == "__main__":
    main()
