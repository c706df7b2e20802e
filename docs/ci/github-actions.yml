# Save as .github/workflows/model-gate.yml, in a repository with workflow.json and requirements.txt at its root.
name: Model gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  HF_HOME: ${{ github.workspace }}/.cache/huggingface
  OLIVE_IMAGE_EVAL_CACHE: ${{ github.workspace }}/.cache/predictions

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -r requirements.txt

      - uses: actions/cache@v5
        with:
          path: .cache/huggingface
          key: hub-${{ hashFiles('workflow.json') }}
          restore-keys: hub-
      # An entry never changes, so each run restores the latest and saves its own, even after a failed gate.
      - uses: actions/cache/restore@v5
        id: predictions
        with:
          path: .cache/predictions
          key: predictions-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: predictions-

      - name: Quantize and judge
        run: olive-image-eval run --config workflow.json
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # Only for gated or private models and datasets.

      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: .cache/predictions
          key: ${{ steps.predictions.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: output/report/
