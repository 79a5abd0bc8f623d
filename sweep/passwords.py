"""Keep the password of a store or a database out of all that is shown or saved."""

import re


def without_passwords(text: str) -> str:
    """Return text in which each URI's password is hidden.

    >>> without_passwords("cannot reach postgresql://me:p@ss@localhost/runs?password=x&a=1")
    'cannot reach postgresql://me:***@localhost/runs?password=***&a=1'
    """
    text = re.sub(r"(://[^\s:/]*:)(?:\S*|.*?)@", r"\1***@", text)
    return re.sub(r"(?i)([?&;]\w*(?:password|passwd|pwd|token)=)[^\s&;]*", r"\1***", text)
