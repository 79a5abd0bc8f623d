"""``examples``: the shipped example files, where a user can read and change them."""

from pathlib import Path

from sweep.commands.output import note_whereabouts
from sweep.config.arguments import Arguments
from sweep.config.keys.examples_keys import Keys
from sweep.config.layers import load_keys
from sweep.config.presets import EXAMPLES
from sweep.files import write_files
from sweep.report.base import print_json
from sweep.report.terminal import note


def run(arguments: Arguments) -> None:
    keys, shipped = load_keys(Keys, arguments), EXAMPLES
    folder = keys.output_dir or Path("examples").absolute()
    names = [str(path.relative_to(shipped)) for path in sorted(shipped.rglob("*")) if path.is_file()]
    names = [name for name in names if "__" not in name]  # what Python needs of a package, or leaves in it
    new = {name: (shipped / name).read_bytes() for name in names if not (folder / name).exists()}
    write_files(new, folder)
    for name in (name for name, content in new.items() if content.startswith(b"#!")):
        (folder / name).chmod(0o755)  # a launcher must be executable
    if keys.format == "json":
        print_json({"files": [str(folder / name) for name in names]})
    else:
        note(
            f"Copied {len(new)} files; {len(names) - len(new)} were there already. README.md describes them."
        )
    note_whereabouts(folder)
