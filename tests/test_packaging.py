import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_lists_every_package_folder():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in ("simlib", "sweep") for path in (ROOT / top).rglob("*.py")}
    found = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    assert set(listed) == found | {"sweep.conf", "sweep.examples"}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []
