name: kube-tether check
description: Judge the NetworkPolicies and Services of a repository, and annotate the pull request.
inputs:
  paths:
    description: The files or folders to check, one on each line.
    default: .
  args:
    description: More flags for `kube-tether check`, separated by white space.
    default: ""
  sarif-file:
    description: Also write a SARIF report to this file, for github/codeql-action/upload-sarif.
    default: ""
runs:
  using: composite
  steps:
  - name: Build kube-tether, unless it is on PATH
    shell: bash
    # Link-time optimisation would add minutes to every run of the action.
    env: {CARGO_PROFILE_RELEASE_LTO: "false", CARGO_PROFILE_RELEASE_CODEGEN_UNITS: "16"}
    run: |
      if ! command -v kube-tether >/dev/null; then
        cargo install --locked --path "$GITHUB_ACTION_PATH/../../.." --root "$RUNNER_TEMP/kube-tether"
        echo "$RUNNER_TEMP/kube-tether/bin" >>"$GITHUB_PATH"
      fi
  - name: Check
    shell: bash
    env:
      PATHS: ${{ inputs.paths }}
      FLAGS: ${{ inputs.args }}
      SARIF_FILE: ${{ inputs.sarif-file }}
    run: |
      paths=()
      while IFS= read -r path; do [ -z "$path" ] || paths+=("$path"); done <<<"$PATHS"
      read -r -d '' -a flags <<<"$FLAGS" || true
      if [ -n "$SARIF_FILE" ]; then
        # The next command reports the same findings and sets the status.
        kube-tether check "${flags[@]}" --output sarif -- "${paths[@]}" >"$SARIF_FILE" 2>/dev/null || true
      fi
      kube-tether check "${flags[@]}" --output github -- "${paths[@]}"
