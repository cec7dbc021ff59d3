"""The `warpwave` command. Each subcommand has its own file."""

import typer

from warpwave.cli import bench, check_aiter

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(bench.bench)
app.command()(check_aiter.check_aiter)


@app.callback()
def _about() -> None:
    """GPU kernels for LLM inference."""


def main() -> None:
    app(prog_name="warpwave")
