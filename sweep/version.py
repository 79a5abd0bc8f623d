"""The release. It stands here, since asking the installed package for it slows every start."""

VERSION = "0.2.0"
