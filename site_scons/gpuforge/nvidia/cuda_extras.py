"""The parts of CUDA that few sources use, such as cuFFT, and how a source shows its need."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from gpuforge.base import records


@dataclass(frozen=True)
class CudaExtra:
    """A row of data/cuda_extras.toml, which explains the fields."""

    header: str
    includes: str
    conda: str
    megabytes: int
    links: tuple[str, ...] = ()
    wheel: str = ""
    any_version: bool = False


@cache
def load() -> dict[str, CudaExtra]:
    return records.convert(records.load_table("cuda_extras"), dict[str, CudaExtra])


def find_needed(headers: Collection[str], links: Collection[str]) -> tuple[str, ...]:
    return tuple(
        name
        for name, extra in load().items()
        if any(re.fullmatch(extra.includes, header) for header in headers)
        or any(link in extra.links for link in links)
    )
