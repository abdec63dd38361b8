- id: claimforge-lint
  name: claimforge lint
  description: Check the robustness claims in drafts.
  entry: claimforge lint
  language: python
  files: (?i)\.(md|markdown|tex)$
  # One process, so that a LaTeX file and the files that it inputs are read as one paper.
  require_serial: true
