"""`python -m bigdl_tb` is the `bigdl-tb` command."""

from bigdl_tb.cli.main import main

main(prog_name="bigdl-tb")
