"""Transcripts in which an agent makes the tool calls that a test names."""

from tests.support.transcripts import Thread, use


def working(calls, thread=None):
    """Each call is a command, or a tool and its arguments. The nth is on line 2n."""
    thread = thread or Thread()
    for call in calls:
        tool, arguments = ("Bash", {"command": call}) if isinstance(call, str) else call
        id = f"{thread.session}-{thread.agent}-{len(thread.lines)}"
        thread.says(f"m{id}", use(f"t{id}", tool, **arguments)).gets(f"t{id}")
    return thread


def read(path):
    return "Read", {"file_path": path}


def write(path):
    return "Write", {"file_path": path, "content": "text"}


def fetch(url):
    return "WebFetch", {"url": url}


def call_of(finding):
    """Which of the calls a finding is about, from 0."""
    return finding["line"] // 2 - 1
