"""`python -m luci_py` is the `luci` command."""

from luci_py.cli import main

main(prog_name="luci")
