site_name: hypervox
site_description: Neural networks on sparse tensors of any dimension, for PyTorch
site_dir: build/manual
strict: true
use_directory_urls: false  # So that the built pages open from a folder, with no server.

nav:
  - Home: index.md
  - Install: install.md
  - Tutorial: tutorial.md
  - Networks:
      - Concepts: concepts.md
      - Attention: attention.md
      - Pointcept's checkpoints: pointcept.md
      - Points, groups and spikes: layers.md
      - 3-D generation: generation.md
      - Writing a layer: topology.md
      - PyTorch: pytorch.md
      - Faster inference: inference.md
      - Deployment: deployment.md
      - CUDA: cuda.md
  - Migration:
      - MinkowskiEngine: migration.md
      - Managers and keys: managers.md
      - spconv: spconv.md
      - torchsparse: torchsparse.md
      - FlexGEMM: flex_gemm.md
  - Labelling:
      - A survey, start to end: survey.md
      - The starter model: starter.md
      - Command: cli.md
      - In Python: segment.md
      - Scaling: scaling.md
  - Data:
      - Quantization: quantization.md
      - Point files: formats.md
      - Events: events.md
      - Superpoints and hierarchies: hierarchies.md
      - HDF5 and safe writing: hdf5.md
  - Project:
      - Changelog: changelog.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
      - Contributing: contributing.md
  - Reference:  # Stays last: the hook adds a page here for each public module.
      - Overview: api.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.top]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [tools/manual/reference.py]
watch: [packages]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            docstring_style: google
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            extensions: ["tools/manual/reference.py:Tidy"]
            filters: ["!^_", "!^extra_repr$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
