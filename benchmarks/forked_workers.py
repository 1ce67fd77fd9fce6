"""How much private memory forked workers need when each reads every record through the drop-in."""

from __future__ import annotations

import argparse
import multiprocessing
import time

import psutil

from roadtest.compat.nuscenes import NuScenes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data root")
    parser.add_argument("--version", default="v1.0-trainval")
    parser.add_argument("--workers", type=int, default=8)
    job = parser.parse_args()
    nusc = NuScenes(job.version, job.data, verbose=False)
    nusc.sample_data[0]["written"] = True
    context = multiprocessing.get_context("fork")
    reports, together = context.Queue(), context.Barrier(job.workers)

    def work() -> None:
        count = 0
        for name in nusc.table_names:
            for count, record in enumerate(getattr(nusc, name), count + 1):  # noqa: B020
                if count % 64 == 0:  # Often enough to touch every page of the indexes.
                    nusc.get(name, record["token"])
        together.wait()  # Pages of a shared file count as private once the others have left.
        private = psutil.Process().memory_full_info().uss
        together.wait()
        reports.put((count, private, nusc.sample_data[0].get("written")))

    started = time.perf_counter()
    for _ in range(job.workers):
        context.Process(target=work, daemon=True).start()
    counts, private, written = zip(*(reports.get(timeout=1800) for _ in range(job.workers)))
    total = sum(len(getattr(nusc, name)) for name in nusc.table_names)
    if set(counts) != {total} or not all(written):
        raise SystemExit(f"Of {total:,} records the workers read {counts}; a write: {written}.")
    print(
        f"{job.workers} forked workers each read {total:,} records in "
        f"{time.perf_counter() - started:.0f} s, with at most {max(private) / 1e6:.0f} MB private."
    )


if __name__ == "__main__":
    main()
