site_name: hwwbell
site_description: Test for quantum entanglement in H → WW* → ℓνℓν
use_directory_urls: false  # so that the site opens from a disk
exclude_docs: |
  /*.py
  __pycache__/
hooks: [docs/site_hooks.py]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}

# The reader's browser fetches this to typeset the equations. The build needs no network.
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3.2.2/es5/tex-chtml.js

validation:
  anchors: warn
  unrecognized_links: warn

# tests/test_docs.py runs the pages' commands in this order.
nav:
  - Home: README.md
  - Tutorial: tutorial.md
  - How to:
      - open_data.md
      - rehearsal.md
      - formats.md
      - configuration.md
      - variables.md
      - corrections.md
      - fakes.md
      - plots.md
      - unblinding.md
      - tools.md
      - publishing.md
      - python.md
      - clusters.md
      - studies.md
      - simulation.md
  - Method:
      - physics.md
      - models.md
      - statistics.md
      - paper.md
  - Reference:
      - glossary.md
      - reference.md
      - commands.md
      - api.md
      - results.md
      - output.md
      - performance.md
      - CHANGELOG.md
  - Development:
      - CONTRIBUTING.md
      - architecture.md
      - libraries.md
