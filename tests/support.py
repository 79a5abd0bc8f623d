"""Helpers that tests share."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from sweep.cli import main


@dataclass(frozen=True)
class CliRun:
    code: int
    stdout: str
    stderr: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def result(self):
        """The one JSON object of a command that must have succeeded."""
        assert self.code == 0, self.stderr
        (only,) = self.objects
        return only

    def refusal(self, code=2):
        """Return the message of a command that must have failed cleanly."""
        assert (self.code, self.stdout) == (code, ""), self.stderr
        assert 1 <= len(self.stderr.splitlines()) <= 2, self.stderr
        return self.stderr


def run_cli(*words):
    """Run a command in this process, with format=json and tracking=none unless the words say otherwise.

    The fixture of the same name first moves to an empty folder.
    """
    stdout, stderr = io.StringIO(), io.StringIO()
    words = [str(word) for word in words]
    with redirect_stdout(stdout), redirect_stderr(stderr):
        code = main([*words[:1], "format=json", "tracking=none", *words[1:]])
    return CliRun(code, stdout.getvalue(), stderr.getvalue())
