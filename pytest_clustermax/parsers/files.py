"""Small files under /proc and /sys, as the `show` function prints them."""

import re

# A colon belongs to the path where it is part of a PCI address or of a root's name, such as pci0000:00.
_SHOWN_LINE = re.compile(
    r"^(/[^:\n]*(?:(?<=[0-9a-f]{4}):[0-9a-f]{2}(?::[0-9a-f]{2}\.\d)?[^:\n]*)*):(.*)$", re.MULTILINE
)


def by_file(shown: str) -> dict[str, str]:
    """The text of each file."""
    rows = _SHOWN_LINE.findall(shown)
    if len(single_lines := dict(rows)) == len(rows):
        return single_lines
    files: dict[str, list[str]] = {}
    for path, line in rows:
        files.setdefault(path, []).append(line)
    return {path: "\n".join(lines) for path, lines in files.items()}


def by_directory(shown: str) -> dict[str, dict[str, str]]:
    """The same, grouped: each directory's files by name."""
    directories: dict[str, dict[str, str]] = {}
    for path, text in by_file(shown).items():
        directory, _, name = path.rpartition("/")
        directories.setdefault(directory, {})[name] = text
    return directories


def assignments(text: str) -> dict[str, str]:
    """NAME=value lines."""
    return dict(re.findall(r"^([\w.-]+)=(.*)$", text, re.MULTILINE))


def session(text: str) -> dict[str, str]:
    """The SESSION fact, whole."""
    values = assignments(text)
    clients = ("sinfo", "squeue", "scontrol", "srun", "salloc", "sbatch")
    if missing := {"user", "uid", "hostname", "home", "shell", *clients} - values.keys():
        raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    return values
