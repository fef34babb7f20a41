"""Gives the site the repository's layout, so that one link serves in both."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files

REPOSITORY = Path(__file__).parent.parent
PUBLISHED = "README.md LICENSE docs/*.* examples/*.md examples/*/*.* testbed/README.md".split()


def on_files(files, config):
    of_theme = [it for it in files if it.src_dir != config.docs_dir]
    paths = [it.relative_to(REPOSITORY) for glob in PUBLISHED for it in REPOSITORY.glob(glob)]
    ours = [File(str(it), str(REPOSITORY), config.site_dir, False) for it in sorted(paths)]
    return Files(of_theme + [it for it in ours if Path(it.abs_src_path).is_file()])


def on_page_markdown(markdown, page, **_):
    def to_readme(link):
        is_folder = (Path(page.file.abs_src_path).parent / link[1]).is_dir()
        return f"]({link[1]}/README.md)" if is_folder else link[0]

    # In a table's code, a Git host needs a bar escaped, and MkDocs would show the backslash.
    markdown = re.sub(r"(?m)^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown)
    return re.sub(r"\]\(([\w./-]+)\)", to_readme, markdown)
