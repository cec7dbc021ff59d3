"""Writes the ABI manifest of an AITER release: `python -m warpwave.backends.aiter.write_manifest`."""

import argparse
import json
from pathlib import Path

from warpwave.backends.aiter import abi, build
from warpwave.backends.aiter.check import manifest_path
from warpwave.backends.aiter.releases import DISTRIBUTION, RELEASES
from warpwave.backends.aiter.tree import Tree, installed_tree
from warpwave.backends.aiter.variants import SAMPLES


def manifest_text(tree: Tree, origin: str) -> str:
    """Every function gets its parameters. Those that the release serves are built, for their structs and symbols."""
    functions = {}
    for entry, variant in SAMPLES.items():
        parts = functions[variant.function] = {"parameters": abi.parameters(tree, variant)}
        if entry in RELEASES[tree.version].entries:
            with build.library(tree, variant, "gfx950") as library:
                parts.update(structs=abi.structs(tree, variant), symbols=abi.symbols(library, variant))
    return json.dumps({"release": tree.version, "origin": origin, "functions": functions}, indent=2) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--origin", default="the installed wheel", help="where the installed tree came from")
    parser.add_argument("--output", type=Path, help="by default, the release's manifest in this package")
    options = parser.parse_args()
    tree = installed_tree()
    if tree is None or tree.version not in RELEASES:
        parser.error(f"install a release of {DISTRIBUTION} that releases.py lists: {', '.join(RELEASES)}")
    output = options.output or manifest_path(tree.version)
    output.write_text(manifest_text(tree, options.origin), encoding="utf-8")
    print(f"wrote {output}")


if __name__ == "__main__":
    main()
