"""The `warpwave` command. Each subcommand has its own file, with an `add_to(app)`."""

import importlib
import pkgutil

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        importlib.import_module(f"{__name__}.{_module.name}").add_to(app)


@app.callback()
def _about() -> None:
    """GPU kernels for LLM inference."""


def main() -> None:
    app(prog_name="warpwave")
