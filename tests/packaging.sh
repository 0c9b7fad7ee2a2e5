#!/usr/bin/env bash
# Installs tfops in a new environment outside the checkout, from a wheel and then from a git URL.
# Each time it must install the one name, generate a package, and run it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir clone
tar -C "$checkout" --exclude=__pycache__ -c README.md pyproject.toml codegen templates tfops |
  tar -C clone -x
git -C clone init --quiet
git -C clone add --all
git -C clone -c user.name=tfops -c user.email= commit --quiet --message=Sources

"${PYTHON:-python3}" -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./clone
cp "$checkout/tests/released/lab.pbtxt" .

for source in dist/tfops-*.whl "git+file://$work/clone"; do
  rm -rf lab own
  env/bin/pip install --quiet --no-compile "$source"
  env/bin/tfops generate lab.pbtxt --out lab
  env/bin/tfops generate --include 'Unfold' --out own
  env/bin/python - <<'PYTHON'
from importlib import metadata, resources

import lab
import own
import tfops
from tfops import ir, ops

installed = {file.parts[0] for file in metadata.files("tfops") if file.parts[0] != ".."}
assert {name for name in installed if not name.endswith(".dist-info")} == {"tfops"}, installed
for name in ["py.typed", "__init__.pyi", "ops/__init__.pyi", "ops/ir/__init__.pyi"]:
    assert (resources.files(tfops) / name).is_file(), name
windows = own.unfold(lab.neg([1, 2, 3]), dim=0, size=2, step=1)
assert ops.sum(windows, 1).output().numpy().tolist() == [-3, -5]
assert ir.NegOpIr.create(ir.TensorIr(0, [2], tfops.int32), new_id=lambda: 1).y.shape == (2,)
print("It runs from", tfops.__path__[0])
PYTHON
  for command in inspect show verify; do env/bin/tfops "$command" --help >/dev/null; done
  env/bin/pip uninstall --quiet --yes tfops
done
