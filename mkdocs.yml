site_name: msjax
theme: readthedocs
nav:
  - index.md
  - Worked examples: [worked/populations.md, worked/groups.md, worked/response.md]
  - switching.md
  - ideas.md
  - bandwidth.md
  - Tasks: [clustering.md, complex.md, regression.md, comparison.md]
  - domains.md
  - fields.md
  - data.md
  - saving.md
  - jax.md
  - performance.md
  - experiments.md
  - limits.md
  - architecture.md
  - reference.md
  - changelog.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
exclude_docs: conftest.py
