"""Files as people save and type them mean what clean ones do, or the message names the cause."""

import pytest
import samples
from samples import SAMPLES

from sennit.model.errors import UsageError

SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no last line break": str.rstrip,
    "blank lines": lambda text: f"\n \n{text}\n\t\n",
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
}
# The spaces would be part of a script, and XML allows nothing before its declaration.
OTHERWISE = {("job.xml", "trailing spaces"), ("tool.xml", "blank lines")}


@pytest.fixture
def read(tmp_path):
    def read(name, text=None, encoding="utf-8"):
        samples.lay_out(tmp_path)
        (tmp_path / name).write_bytes((SAMPLES[name] if text is None else text).encode(encoding))
        return samples.reading(tmp_path, name)

    return read


def edited(name, old, new):
    assert old in SAMPLES[name]
    return SAMPLES[name].replace(old, new)


@pytest.mark.parametrize(
    ("name", "how"), [(it, how) for it in SAMPLES for how in SAVED if (it, how) not in OTHERWISE]
)
def test_a_file_as_editors_save_it(read, name, how):
    assert read(name, SAVED[how](SAMPLES[name])) == read(name)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", [it for it in SAMPLES if not SAMPLES[it].isascii()])
def test_another_encoding_is_refused_with_the_cure(read, name, encoding):
    with pytest.raises(UsageError, match=rf"{name}.*Save the file as UTF-8"):
        read(name, encoding=encoding)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        *(("sennit.toml", "4G", it) for it in ("4 GB", "4gb", "4GiB", "4096M", "4\xa0G", " 4.0G ")),
        *(("sennit.toml", "90m", it) for it in ("01:30:00", "1h30m", "1.5 hours", "0-1:30:00")),
        ("graph.json", '"retries": 2', '"retries": 2.0'),
        ("graph.json", "4G", "4 GB"),
        ("flow.py", "30m", "00:30:00"),
        ("params.toml", "10", '"10"'),
        ("files.csv", ",", ";"),
        ("files.csv", ",", "\t"),
        ("files.csv", ",", " , "),
        ("files.csv", "\n", ",,\n,,,,\n"),
        ("files.csv", "path,node", ',,\n"Path","NODE"'),
        ("files.csv", "86,30", "86.0,30.0"),
        ("files.list", "/data/b.root 20", '"/data/b.root"\t20'),
    ],
)
def test_a_value_as_people_type_it(read, name, old, new):
    assert read(name, edited(name, old, new)) == read(name)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("sennit.toml", "4G", "4,5G", "sennit.toml:7: .* a size with its unit"),
        ("sennit.toml", "90m", "1:30", "sennit.toml:1: .* a duration such as"),
        ("sennit.toml", "queued = ", "queued =\xa0", "line 6.* a no-break space"),
        ("params.toml", '"Été"', "“Été”", "line 1.* a curly quote"),
        ("params.json", '"folds": ', '"folds":\xa0', "params.json:3:.* a no-break space"),
        ("params.json", "10", "9" * 5000, "a number too long"),
        ("params.json", SAMPLES["params.json"], "\n", "params.json is empty"),
        ("job.xml", SAMPLES["job.xml"], "", "neither <tool> nor <job>"),
        ("job.xml", "500", "4G", "job.xml:14: MinMemory must be a plain number of MB, not '4G'"),
        ("job.xml", "filelist:files.list", "file:", "job.xml:10: file: names no file"),
        (
            "tool.xml",
            "<?xml",
            "\n<?xml",
            "as a tool: XML .*declaration.* line 2",
        ),
        ("tool.xml", 'min="1"', 'min="one"', "tool.xml has a missing or wrong value.*'one'"),
        ("tool.xml", "[a-z]+", "[z-a]", "tool.xml has a missing or wrong value.*range z-a"),
        ("tool.xml", '<param name="loud"', '<parm name="loud"', "how needs one <param>"),
        ("tool.xml", "option", "choice", "order has no <option>"),
        ("files.list", "# lost", '""', "files.list:2: this line names no file"),
        ("files.csv", ",86,", ",n/a,", "'n/a' in the column day"),
        ("files.csv", ",86,", ',"86,5",', "'86,5' in the column day"),
        ("files.csv", "path,", "\n\nMy files\npath,", "files.csv:3: .* must name the columns"),
        ("graph.json", '"cpus": 1', r'"cwd": "caf\udce9"', "cwd holds bytes that are not UTF-8"),
        ("graph.json", '"LEVEL": 2', r'"A": "\udce9"', "env holds bytes that are not UTF-8"),
        ("soma.json", '"name": "group"', r'"\udce9": 1', "surrogates not allowed"),
    ],
    ids=lambda it: ascii(it)[1:20],
)
def test_what_could_be_misread_is_refused_with_the_cause(read, name, old, new, words):
    with pytest.raises(UsageError, match=words):
        read(name, edited(name, old, new))
