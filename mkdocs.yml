site_name: facespan
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: material
  font: false
markdown_extensions:
  - pymdownx.superfences
  - toc:
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tasks:
      - first-hour.md
      - library.md
      - live.md
      - serving.md
      - embeddings.md
      - evaluation.md
      - Gao and Pan: gao-pan.md
      - Yuan and Wu: yuan-wu.md
      - nmf.md
      - large-data.md
      - migrating.md
  - Reference:
      - photos.md
      - python.md
      - reference.md
      - glossary.md
      - methods.md
      - benchmarks.md
      - privacy.md
      - licences.md
      - gallery.md
      - architecture.md
