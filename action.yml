name: inorder conform
description: Audit an agent runtime, or a coding agent, against the serial promise.
branding:
  icon: check-square
  color: blue

inputs:
  cmd:
    description: The command that starts your adapter.
    default: ""
  agent:
    description: The command that starts your coding agent, in place of an adapter.
    default: ""
  expect:
    description: A file of known results, from --write-expect. Only a difference from it fails.
    default: ""
  args:
    description: More arguments for inorder conform, one to a line.
    default: ""
  python:
    description: The Python, 3.11 or later, to install inorder into. A Python adapter needs the same.
    default: python
  reports:
    description: The folder for the reports and the counterexamples.
    default: inorder-reports

outputs:
  verdict:
    description: The one-line verdict.
    value: ${{ steps.audit.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Install inorder
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: '"$PYTHON" -m pip install --quiet "$GITHUB_ACTION_PATH"'
    - name: Audit
      id: audit
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        CMD: ${{ inputs.cmd }}
        AGENT: ${{ inputs.agent }}
        EXPECT: ${{ inputs.expect }}
        ARGS: ${{ inputs.args }}
        REPORTS: ${{ inputs.reports }}
      run: |
        words=()
        [[ -z $CMD ]] || words+=(--cmd "$CMD")
        [[ -z $AGENT ]] || words+=(--agent "$AGENT")
        while read -r word; do
          [[ -z $word ]] || words+=("$word")
        done <<<"$ARGS"
        if ((${#words[@]} == 0)); then
          echo "::error::Give cmd, agent, or a target in args."
          exit 2
        fi
        [[ -z $EXPECT ]] || words+=(--expect "$EXPECT")
        mkdir -p -- "$REPORTS"

        # The output quotes the runtime, whose text must not be taken for a workflow command.
        token=$("$PYTHON" -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$token"
        code=0
        "$PYTHON" -m inorder conform "${words[@]}" --save "$REPORTS" --json "$REPORTS/report.json" \
          --junit "$REPORTS/junit.xml" --html "$REPORTS/report.html" >"$REPORTS/output.txt" || code=$?
        cat -- "$REPORTS/output.txt"
        echo "::$token::"

        verdict=$(tail -n 1 -- "$REPORTS/output.txt")
        echo "verdict=${verdict:-Verdict: ERROR.}" >>"$GITHUB_OUTPUT"
        echo "    ${verdict:-Verdict: ERROR.}" >>"$GITHUB_STEP_SUMMARY"
        exit "$code"
