"""The csh that a job runs: its own variables, and then what all the request's jobs share."""

import os
import re
from collections.abc import Iterable, Mapping

from sennit.formats.sums.description import Description
from sennit.system.shells import quote

MOST_EXPORTED = 2000  # of INPUTFILEn; the rest are the shell's own, or no program could start
# A shell would read `$JOBID_x` as one name.
_KNOWN = (
    "REQUESTID JOBINDEX JOBID PROCESSID FILELIST_ALL FILELIST FILEBASENAME INPUTFILECOUNT SCRATCH "
    "SUBMITTINGDIRECTORY SUBMITTINGNODE SUBMIT_TIME SUMS_USER SUMS_name SUMS_nProcesses "
    r"INPUTFILE\d+"
)
VARIABLE = re.compile(rf"\$\{{(\w+)\}}|\$({'|'.join(_KNOWN.split())}|\w+)")


def base_name(paths: list[str]) -> str:
    return (os.path.basename(paths[0]).partition(".")[0] if len(paths) == 1 else "") or "no_name"


def own(variables: Mapping[str, str], paths: list[str], shared: str) -> str:
    lines = [f"setenv {name} {quote(value)}" for name, value in variables.items()]
    lines += (
        f"setenv INPUTFILE{n} {quote(it)}"
        if n < MOST_EXPORTED
        else f"set INPUTFILE{n} = {quote(it)}"
        for n, it in enumerate(paths)
    )
    return "\n".join([*lines, f"source {quote(shared)}", "exit $status", ""])


def common(job: Description, sandbox: Iterable[tuple[str, bool]], command: str) -> str:
    """The command is in a file of its own, so that an `exit` in it ends only that."""
    placed = {os.path.basename(path): (path, is_packed) for path, is_packed in sandbox}
    lines = [
        'setenv SCRATCH "$SENNIT_SCRATCH"',
        'setenv SUBMITATTEMPT "$SENNIT_ATTEMPT"',
        'cd "$SCRATCH"',
        *([_NEEDS_ROOM.format(job.storage)] if job.storage > 0 else []),
        *(
            f"\\{'cp -RLp' if is_packed else 'ln -s'} {quote(path)} {quote(f'./{name}')} || exit 1"
            for name, (path, is_packed) in placed.items()
        ),
        *([_COPY_INPUTS] if job.copies_inputs else []),
        f"source {quote(command)}",
        "set sums_status = $status",
        "if ($sums_status != 0) exit $sums_status",
        'cd "$SENNIT_SCRATCH"',
        *(f"\\rm -rf {quote(f'./{name}')}" for name in placed),
        *(["\\rm -rf INPUTFILES"] if job.copies_inputs else []),
        *(_naming_outputs(pattern, target) for pattern, target in job.outputs),
    ]
    return "\n".join([*lines, "exit 0", ""])


def _naming_outputs(pattern: str, target: str) -> str:
    words = f"{_expanding(pattern)} {_expanding(target)}"
    return f"""\\printf '%s\\0%s\\0' {words} >>! "$SENNIT_OUTPUTS" || exit 1"""


def _expanding(text: str) -> str:
    """One word, in which variables are expanded and all else stays text."""
    parts, at = [], 0
    for found in VARIABLE.finditer(text):
        parts += [quote(text[at : found.start()]), f'"${{{found[1] or found[2]}}}"']
        at = found.end()
    return "".join([*parts, quote(text[at:])])


_NEEDS_ROOM = """if (`\\df -Pm . | \\awk 'NR == 2 {{ print $4 }}'` < {0}) then
    sh -c 'echo "The scratch folder has less than the {0} MB that the job needs." >&2'
    exit 1
endif"""
_COPY_INPUTS = f"""\\mkdir INPUTFILES
@ sums_n = 0
while ($sums_n < $INPUTFILECOUNT)
    eval 'set sums_from = "$INPUTFILE'$sums_n'"'
    set sums_to = "$SCRATCH/INPUTFILES/$sums_from:t"
    if (-e "$sums_to") set sums_to = "$SCRATCH/INPUTFILES/$sums_n.$sums_from:t"
    \\cp -- "$sums_from" "$sums_to" || exit 1
    \\printf '%s\\n' "$sums_to" >>! INPUTFILES/.list
    if ($sums_n < {MOST_EXPORTED}) then
        setenv INPUTFILE$sums_n "$sums_to"
    else
        set INPUTFILE$sums_n = "$sums_to"
    endif
    @ sums_n++
end
if ($INPUTFILECOUNT > 0) setenv FILELIST "$SCRATCH/INPUTFILES/.list\""""
