site_name: Sennit
site_dir: build/site
use_directory_urls: false # so that the site also opens from a disk
strict: true
hooks: [docs/mkdocs_hooks.py]
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from elsewhere
extra_css: [docs/site.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: |
  /examples/*/README.md
  /testbed/README.md
nav:
  - README.md
  - To start:
      - docs/installing.md
      - docs/tutorial.md
      - examples/README.md
      - docs/reruns.md
      - docs/comparison.md
      - docs/migrating.md
  - For a job:
      - docs/clusters.md
      - docs/allocations.md
      - docs/hosts.md
      - docs/gpus.md
      - docs/production.md
      - docs/agents.md
      - docs/web.md
      - docs/portal.md
  - Reference:
      - docs/workflows.md
      - docs/commands.md
      - docs/settings.md
      - docs/formats.md
      - docs/sums.md
      - docs/galaxy.md
      - docs/schedulers.md
      - docs/performance.md
      - docs/architecture.md
