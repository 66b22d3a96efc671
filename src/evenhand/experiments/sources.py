"""Where the public files are: in `EVENHAND_DATA` if it is set, or else downloaded once."""

import os
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import pooch

from evenhand.errors import EvenhandError


@dataclass(frozen=True)
class Source:
    """A public file. With an address that ends in .zip, `name` is a member of that archive."""

    name: str
    url: str | None = None
    sha256: str | None = None


_ADULT = "https://archive.ics.uci.edu/static/public/2/adult.zip"
_HEART = "https://archive.ics.uci.edu/static/public/45/heart+disease.zip"

ADULT_TRAIN = Source(
    "adult.data", _ADULT, "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"
)
ADULT_TEST = Source(
    "adult.test", _ADULT, "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05"
)
COMPAS = Source(
    "compas-scores-two-years.csv",
    "https://raw.githubusercontent.com/propublica/compas-analysis/master/"
    "compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
)
HOSPITALS = {
    site: Source(f"processed.{site}.data", _HEART, sha256)
    for site, sha256 in {
        "cleveland": "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8",
        "hungarian": "d1ad108f785768cd3d7e82dc522e6f5a61eea93cccfb3a46ee8076f73fc3d796",
        "switzerland": "834a405ccf5b66ab4056bb77794adc8df0b7125186454c0a1d002d33c6c3b314",
        "va": "e7c93d8d0d2acdadfa4c5e8de768e2191e7f618b952e29623f1f0d5949ff6b8f",
    }.items()
}
# Derived from the Census Bureau's files, so it has no address of its own.
ACS = Source("acs_income_2018.parquet")


def locate(source: Source) -> Path:
    """The file on this machine. Files in `EVENHAND_DATA` are the user's, and are taken as is."""
    if folder := os.environ.get("EVENHAND_DATA"):
        path = Path(folder).absolute() / source.name
        if not path.is_file():
            raise EvenhandError(
                f"EVENHAND_DATA is set, but {folder} has no {source.name}. "
                f"Put it there{f' (from {source.url})' if source.url else ''}."
            )
        return path
    if source.url is None:
        raise EvenhandError(
            f"{source.name} cannot be downloaded. Set EVENHAND_DATA to a folder that holds it."
        )
    return _download(source, source.url)


def _download(source: Source, url: str) -> Path:
    cache = Path(pooch.os_cache("evenhand"))
    path = cache / source.name
    if _is_intact(path, source):
        return path
    way_out = f"Try again, or set EVENHAND_DATA to a folder that holds {source.name}."
    # The publisher repacks its archives, so the checksum is of the member, which is always taken
    # from a fresh download.
    download = cache / f"{source.name}.download"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        pooch.HTTPDownloader()(url, str(download), None)
        if url.endswith(".zip"):
            pooch.Unzip([source.name], extract_dir=".")(str(download), "download", None)
        else:
            download.replace(path)
    except (OSError, BadZipFile) as error:
        raise EvenhandError(f"Could not get {source.name} from {url}: {error}. {way_out}") from None
    finally:
        download.unlink(missing_ok=True)
    if not _is_intact(path, source):
        path.unlink(missing_ok=True)
        raise EvenhandError(f"{source.name} from {url} has the wrong checksum. {way_out}")
    return path


def _is_intact(path: Path, source: Source) -> bool:
    return path.is_file() and pooch.file_hash(str(path)) == source.sha256
