"""Threads, signals, forks and clusters."""

import multiprocessing
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread

import encode_with_dask
import numpy as np
import pytest
import zarr
from conftest import Case
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import cfk_gpu


def test_threads_share_an_encoder(case: Case) -> None:
    classifier, inputs, _ = case
    with ThreadPoolExecutor(4) as threads:
        rows = list(threads.map(lambda one: classifier.transform([one])[0], inputs))
    assert_array_equal(rows, classifier.transform(inputs))


@pytest.mark.parametrize("call", ["fit", "transform"])
def test_the_gil_is_released_and_ctrl_c_stops_the_work(fitted: dict[str, Case], call: str) -> None:
    classifier = fitted["fisher"][0]
    started = Event()

    class HoursOfWork(list[np.ndarray]):
        """A list, since a generator's items are copied."""

        def __iter__(self) -> Iterator[np.ndarray]:
            yield from [np.ones((1_000_000, 3), "f")] * 200_000
            started.set()

    def interrupt() -> None:
        started.wait()
        signal.raise_signal(signal.SIGINT)

    # A shell starts background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The other thread now gets the GIL only when this one gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e4)
    Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            getattr(classifier if call == "transform" else cfk_gpu.FisherEncoder(), call)(HoursOfWork())
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_encodes(case: Case) -> None:
    classifier, inputs, _ = case
    expected = classifier.transform(inputs)

    def encode() -> None:
        assert_allclose(classifier.transform(inputs), expected, atol=1e-2)
        assert_allclose(classifier.transform(inputs[:1]), expected[:1], atol=1e-2)

    child = multiprocessing.get_context("fork").Process(target=encode, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_dask_gives_the_single_process_result(fitted: dict[str, Case], tmp_path: Path) -> None:
    encoder, inputs, _ = fitted["fisher"]
    files = [tmp_path / f"{index}.npy" for index in range(len(inputs))]
    for file, descriptors in zip(files, inputs, strict=True):
        np.save(file, descriptors)
    cluster = LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        encode_with_dask.encode(client, encoder, files, tmp_path / "vectors.zarr", most_rows=4)
    assert_array_equal(zarr.open_array(tmp_path / "vectors.zarr")[:], encoder.transform(inputs))
