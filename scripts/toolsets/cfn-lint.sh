# conda-forge's launcher imports cfnlint.__main__, which cfn-lint does not have, so this
# writes one that calls the package's own entry point. The SAM translator that cfn-lint
# loads does not support Python 3.14.
conda_tools "cfn-lint=1.47.1 python=3.13" &&
  mkdir -p "$prefix/launcher" &&
  printf '#!/bin/sh\nexec "%s" -I -c "from cfnlint.runner import main; main()" "$@"\n' "$prefix/bin/python" >"$prefix/launcher/cfn-lint" &&
  chmod +x "$prefix/launcher/cfn-lint" &&
  link "$prefix/launcher" cfn-lint
