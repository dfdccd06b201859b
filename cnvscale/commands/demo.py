"""`demo`: run every method on simulated data, and write the report."""

from cnvscale.commands.registry import execute_command
from cnvscale.options.simulate import DemoOptions
from cnvscale.pipeline.demo import run_demo
from cnvscale.store.snapshot import Snapshot


def run_command(options: DemoOptions) -> Snapshot:
    """Run the demo in `options.folder`, and return the results of its scan."""
    return run_demo(options.folder, {"threads": options.threads, "ray": options.ray}, execute_command)
