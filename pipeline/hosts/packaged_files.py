"""Locate `host.json` and `azurite/` in a source checkout or an installed wheel."""

from pathlib import Path


def find_packaged_file(name: str) -> Path:
    package_directory = Path(__file__).parent
    packaged_path = package_directory / "app" / name
    return packaged_path if packaged_path.exists() else package_directory.parents[1] / name
