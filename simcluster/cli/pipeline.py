"""`simcluster pipeline`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from simcluster.cli.flags import JsonFlag, flags
from simcluster.cli.output import print_json, print_note, print_warnings
from simcluster.pipeline.options import CostOptions, ModelOptions, ShapeOptions, StepOptions


@flags(("Shape", ShapeOptions), ("Costs", CostOptions), ("Cost model", ModelOptions))
def pipeline(
    *,
    schedule: Annotated[list[str] | None, Parameter(negative=(), json_list=False)] = None,
    plot: Path | None = None,
    json: JsonFlag = False,
    **given: Any,
) -> None:
    """Time one training step under a pipeline schedule, or compare several.

    Parameters
    ----------
    schedule
        gpipe, 1f1b (the default), interleaved, zb-h1, zb-h1-paddle, zb-h2, zb-vpp, dualpipe-v, or
        your own file.py:name. Repeat it to compare them.
    plot
        Draw each device's timeline and memory in this .png, .svg or .pdf file.
    """
    options = StepOptions.of(given)

    from simcluster.pipeline.simulate import simulate_each, unlike_models
    from simcluster.report.pipeline import describe_steps

    results = simulate_each(schedule or ["1f1b"], options)
    print_warnings(unlike_models(results, options))
    if plot is not None:
        from simcluster.report.figures.step import save_steps

        save_steps(results, plot, options.has_model)
        print_note(f"Wrote {plot}.")
    if json:
        summaries = [result.summary for result in results]
        print_json(summaries if len(summaries) > 1 else summaries[0])
    else:
        print(describe_steps(results, options.has_model))
