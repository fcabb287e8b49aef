"""Time msjax beside its peers on the device that is present, and check its labels.

    python experiments/benchmarks/run.py [section ...] [--data FOLDER]

With no section, `clustering` and `kernel` run. Peers that are not installed are left
out; without KeOps the baseline is mean shift by plain `vmap`. `--data` adds the real
samples, from a folder of CSV files.
"""

import argparse
import platform
import sys
from pathlib import Path

import jax

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parents[2]))  # A clone needs no install.
    import clustering_sections
    import default_sections
    import domain_sections
    import statistics_sections

    modules = default_sections, clustering_sections, statistics_sections, domain_sections
    every = [section for module in modules for section in module.SECTIONS]
    sections = {section.__name__: section for section in every}

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    device = jax.devices()[0].device_kind
    print(f"JAX {jax.__version__}, Python {platform.python_version()}, on {device}", flush=True)
    for name in arguments.sections or ["clustering", "kernel"]:
        print(f"\n## {name}\n")
        sections[name](arguments.data)
