site_name: miqp-select
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Choosing a model:
      - objectives.md
      - families.md
      - terms.md
      - constraints.md
      - guarantees.md
      - miqp.md
      - long-searches.md
  - Using it:
      - results.md
      - model-sets.md
      - forecasts.md
      - saved-models.md
      - scikit-learn.md
      - comparing.md
      - inference.md
  - Reference:
      - api.md
      - command-line.md
      - files.md
  - Measurements:
      - benchmarks.md
      - studies/sigma_bias.md
      - studies/coverage.md
      - studies/sales.md
      - studies/exactness.md
  - architecture.md
