"""A tool's XML file, and the shell command that does what Galaxy would do with it."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from shlex import quote
from typing import Any

from galaxy.tool_util.parser import get_tool_source
from galaxy.util.template import fill_template

from sennit.formats.galaxy.values import WORK, Values, dataset
from sennit.model.errors import UsageError
from sennit.system.tracebacks import headline, short

_UNSUPPORTED = (
    "code command[@interpreter] outputs/collection outputs/output outputs/data/discover_datasets "
    "configfiles/inputs configfiles/file_sources entry_points parallelism"
)
_MALFORMED = (ValueError, TypeError, AttributeError, ArithmeticError, re.error)
_FATAL = 3  # Galaxy's level of error
# The work is done beside the outputs, and reached through a link whose path is plain.
_BEGINNING = """\
here=$PWD work=$(mktemp -d "$PWD/.galaxy-XXXXXX") plain=$(mktemp -d /tmp/galaxy-XXXXXX)
trap 'rm -rf "$work" "$plain"' EXIT
ln -s "$work" "$plain/work"; cd "$plain/work"; mkdir inputs outputs working
filled() { printf %s "$1" | sed "s|@SENNIT_WORK@|$plain/work|g"; }
export GALAXY_SLOTS="$SENNIT_CPUS" GALAXY_GPU_ENABLED="$SENNIT_GPU_ENABLED\""""

logging.getLogger("galaxy").addHandler(logging.NullHandler())  # it logs what it also raises


class Wrapper:
    def __init__(self, file: str) -> None:
        self._file, self._folder = short(file), os.path.dirname(file)
        try:
            source: Any = get_tool_source(file)
            self._source, self._root = source, source.root
        except SyntaxError as error:
            raise UsageError(f"{self._file} cannot be read as a tool: {error.msg}.") from None
        except Exception as error:
            raise UsageError(f"{self._file} cannot be read as a tool: {headline(error)}") from None
        if self._root.tag != "tool" or self._root.find("command") is None:
            raise UsageError(f"{self._file} is not a Galaxy tool: it has no <tool> with <command>.")
        for path in _UNSUPPORTED.split():
            if self._root.find(path) is not None:
                raise UsageError(f"{self._file}: {path} is not supported. Run this tool in Galaxy.")
        self.name = re.sub(r"[^\w-]", "_", self._root.get("id") or "tool")

    def task(
        self, given: Mapping[str, Any], image: str
    ) -> tuple[str, dict[str, Any], dict[str, str]]:
        """The command, its options, and its output files by name."""
        try:
            values = Values(given)
            context = values.of(self._root.findall("inputs/*"))
            outputs = self._outputs(values, context)
            options = self._resources(values.take("container"), bool(image))
            values.refuse_the_rest()
            command = self._script(context, values.files, outputs, "false")
            if "gpus" in options:
                on_gpu = self._script(context, values.files, outputs, "true")
                command, options["cpu_fallback"] = on_gpu, command
        except UsageError as error:
            raise UsageError(f"{self._file}: {error}") from None
        except _MALFORMED as error:
            raise UsageError(
                f"{self._file} has a missing or wrong value ({error!s:.200}). "
                "Check it with `planemo lint`."
            ) from None
        own = re.findall(rf"{WORK}/tool/([\w./+-]+)", command + options.get("cpu_fallback", ""))
        scripts = [path for it in own if os.path.isfile(path := f"{self._folder}/{it}")]
        files = {name: file for name, (_, file) in outputs.items()}
        options |= {"inputs": [*values.files.values(), *scripts], "outputs": list(files.values())}
        return command, options, files

    def _outputs(self, values: Values, context: dict[str, Any]) -> dict[str, tuple[str, str]]:
        """Where the tool leaves each, and the user's name for it. They join the context."""
        outputs: dict[str, tuple[str, str]] = {}
        for data in self._root.findall("outputs/data"):
            try:
                filters = [it.text.strip() for it in data.findall("filter")]
                is_wanted = all(eval(it, dict(context)) for it in filters)
            except Exception:  # Galaxy keeps the output then
                is_wanted = True
            if is_wanted:
                name, source = data.get("name"), context.get(data.get("format_source"))
                ext = getattr(source, "ext", None) or data.get("format", "dat")
                file = str(values.take(name, *["output"] * (not outputs)) or f"{name}.{ext}")
                path = f"outputs/{len(outputs)}.dat"
                context[name] = dataset(path, ext, file)
                left = data.get("from_work_dir")
                outputs[name] = f"working/{left}" if left else path, file
        return outputs

    def _resources(self, image: Any, inherits_one: bool) -> dict[str, Any]:
        found = self._root.findall("requirements/resource")
        amounts = {it.get("type"): (it.text or "").strip() for it in found}
        options: dict[str, Any] = {}
        for kind, option, unit in [
            ("cores_min", "cpus", 1),
            ("ram_min", "memory", 1 << 20),
            ("cuda_device_count_min", "gpus", 1),
            ("gpu_memory_min", "gpu_memory", 1 << 20),
        ]:
            if not re.fullmatch(r"\d{1,12}(\.\d+)?", amount := amounts.get(kind, "0")):
                raise UsageError(f"the expression in the resource {kind} is not supported.")
            options |= {option: -int(-float(amount) * unit // 1)} if float(amount) else {}
        for it in self._root.findall("requirements/requirement[@type='compute']"):
            if (it.text or "").strip() == "gpu":
                options |= {"gpus": options.get("gpus", 1), "prefer_gpu": it.get("version")}
        if "gpu_memory" in options:
            options.setdefault("gpus", 1)
        container = self._root.find("requirements/container")
        if image is None and container is not None and not inherits_one:
            name = container.text.strip()
            is_docker = container.get("type", "docker") == "docker" and "://" not in name
            image = f"docker://{name}" if is_docker else name
        return options if image is None else options | {"container": image}

    def _script(
        self,
        values: dict[str, Any],
        inputs: dict[str, str],
        outputs: dict[str, tuple[str, str]],
        has_gpu: str,
    ) -> str:
        context = values | {"__galaxy_gpu_enabled__": has_gpu, "__tool_directory__": f"{WORK}/tool"}
        configs = self._root.findall("configfiles/configfile")
        paths = [f"working/{it.get('filename') or it.get('name')}" for it in configs]
        context |= {it.get("name"): f"{WORK}/{to}" for it, to in zip(configs, paths, strict=True)}
        lines = [f"ln -s {_outside(file)} {quote(path)}" for path, file in inputs.items()]
        for config, path in zip(configs, paths, strict=True):
            lines.append(f"filled {quote(_filled(config.text, context))} > {quote(path)}")
        for variable in self._root.findall("environment_variables/environment_variable"):
            text = quote(_filled(variable.text, context).strip())
            lines.append(f'export {quote(variable.get("name"))}="$(filled {text})"')
        rendered = _filled(self._root.findtext("command"), context)
        command = " ".join(filter(None, map(str.strip, rendered.splitlines())))
        strict = "set -e" if self._source.parse_strict_shell() else ":"
        lines += [f"touch {path}" for path, _ in outputs.values() if path.startswith("outputs/")]
        checks = list(self._checks())
        streams = (
            " >stdout 2>stderr" if any("stdout" in it or "stderr" in it for it in checks) else ""
        )
        lines += [
            'set +e; [ -z "$BASH_VERSION" ] || set +o pipefail',
            f'(cd working; {strict}; eval "$(filled {quote(command)})"){streams}',
            "status=$?; set -e" + ("; cat stdout; cat stderr >&2" if streams else ""),
            *checks,
            *(f"mv {quote(path)} {_outside(file)}" for path, file in outputs.values()),
        ]
        if any(f"{WORK}/tool" in line for line in lines):
            lines.insert(0, f"ln -s {quote(self._folder)} tool")
        return "\n".join([_BEGINNING, *lines])

    def _checks(self) -> Iterator[str]:
        """Shell lines that exit if the tool has failed by its own rules."""
        codes, patterns = self._source.parse_stdio()
        fail = 'exit "$((status ? status : 1))"'
        for code in codes:
            least, most = max(code.range_start, 0), min(code.range_end, 255)
            if code.error_level >= _FATAL and least <= most:
                yield f'[ "$status" -lt {int(least)} ] || [ "$status" -gt {int(most)} ] || {fail}'
        yield f'[ "$status" -le {128 if codes else 0} ] || {fail}'  # above 128 it was killed
        if not codes and not patterns:
            yield f"[ ! -s stderr ] || {fail}"
        for pattern in (it for it in patterns if it.error_level >= _FATAL):
            if "(?" in pattern.match:
                raise UsageError(f"the <stdio> pattern {pattern.match!r} is not supported.")
            where = ["stdout"] * bool(pattern.stdout_match) + ["stderr"] * bool(
                pattern.stderr_match
            )
            text = quote(pattern.match.replace(r"\d", "[0-9]"))
            yield f"! grep -qiE -e {text} {' '.join(where)} || {fail}"


def _outside(file: str) -> str:
    file = os.path.expanduser(file)
    return quote(file) if os.path.isabs(file) else f'"$here"/{quote(file)}'


def _filled(template: str | None, context: dict[str, Any]) -> str:
    try:
        return str(fill_template(template or "", context=context, python_template_version="3.5"))
    except Exception as error:
        raise UsageError(f"its template needs what is not supported: {headline(error)}") from None
