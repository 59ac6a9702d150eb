site_name: inorder
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins: [search]
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Start: index.md
  - Tutorials:
      - tutorials/audit-an-agent.md
      - tutorials/audit-a-runtime.md
      - tutorials/embed.md
      - tutorials/speed-up.md
  - How to:
      - how-to/coding-agents.md
      - how-to/audit.md
      - how-to/embedding.md
      - how-to/estimate.md
      - how-to/watch.md
      - how-to/integrations.md
      - how-to/executor.md
      - how-to/drafting.md
      - how-to/agent.md
      - how-to/report.md
      - how-to/misses.md
  - Reference:
      - reference/glossary.md
      - reference/api.md
      - reference/command-line.md
      - reference/configuration.md
      - reference/formats.md
      - reference/adapters.md
      - reference/anomalies.md
      - reference/agent-findings.md
      - reference/targets.md
      - reference/sandbox.md
      - reference/toolchains.md
      - reference/model-checking.md
  - Explanation:
      - explanation/protocol.md
      - explanation/limits.md
      - explanation/verification.md
      - explanation/architecture.md
      - explanation/judge.md
      - explanation/times.md
      - explanation/modes.md
      - explanation/figures.md
