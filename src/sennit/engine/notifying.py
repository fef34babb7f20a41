"""Telling somebody that a run has ended, or has paused itself."""

import json
import os
import subprocess
from collections.abc import Callable
lazy import urllib.request

from sennit.model.launch import Notify
from sennit.model.layout import Layout
from sennit.store.summary import Summary
from sennit.system import processes

PATIENCE = 20  # seconds


def notify(
    how: Notify, layout: Layout, event: str, summary: Summary, say: Callable[[str], None]
) -> None:
    """A failure to do so is said, and changes nothing else."""
    if event not in how.on or not (how.command or how.webhook):
        return
    counts = ", ".join(f"{count:,} {state}" for state, count in summary.counts.items() if count)
    text = f"Sennit run {layout.name} in {layout.root}: {event} ({counts or 'no tasks'})."
    facts = {"event": event, "name": layout.name, "dir": layout.root, "host": processes.host()}
    facts |= {"message": summary.message, "text": f"{text} {summary.message}".strip()}
    tell(how, facts, {"counts": summary.counts}, say)


def tell(
    how: Notify, facts: dict[str, str], more: dict[str, object], say: Callable[[str], None]
) -> None:
    """A command gets the facts as variables too, and starts in their `dir`."""
    body = json.dumps(facts | more).encode()
    for setting, send in (("command", _run), ("webhook", _post)):
        try:
            if getattr(how, setting):
                send(how, body, facts)
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace").strip()[-300:]
            say(f"The notification's command exited with status {error.returncode}. {said}".strip())
        except subprocess.TimeoutExpired:
            say(f"The notification's command was ended after {PATIENCE} seconds.")
        except Exception as error:  # whose text does not hold the address, which may be a secret
            why = getattr(error, "reason", type(error).__name__)
            say(f"The notification's {setting} failed: {why}")


def _run(how: Notify, body: bytes, facts: dict[str, str]) -> None:
    variables = {f"SENNIT_{name.upper()}": it.replace("\0", "") for name, it in facts.items()}
    subprocess.run(
        ["bash", "-c", how.command] if isinstance(how.command, str) else how.command,
        input=body,
        cwd=facts["dir"],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        timeout=PATIENCE,
        check=True,
    )


def _post(how: Notify, body: bytes, _: dict[str, str]) -> None:
    request = urllib.request.Request(how.webhook, body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=PATIENCE).close()
