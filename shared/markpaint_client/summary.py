"""A report in words."""

from collections.abc import Iterator
from statistics import fmean

from markpaint_client.results import VERDICTS, RemoverReport, Report, ToolReport, Trial

_OUTCOMES = {
    "redrawn": "draws the target back",
    "scarred": "leaves a plain scar",
    "removed": "removes the mark",
}
_LEGEND = (
    "Scar is how far the protection moved the remover's fill (0.15 is plain to see);"
    " pull is how far toward the target (1 is all the way)."
)


def _format_remover(remover: RemoverReport) -> str:
    name = remover["name"] + ("" if remover["covered"] else " (not covered)")
    held = f"held in {remover['held']} of {len(remover['trials'])} trials"
    scar = fmean(trial["scar"] for trial in remover["trials"])
    return f"{name}: {remover['verdict']}, {held}; mean scar {scar:.2f}, mean pull {remover['pull']:.2f}"


def _format_tool(tool: ToolReport, trials: list[Trial]) -> str:
    failures = [
        f"{trial['mask']}, {trial['copy']}"
        for trial in trials
        if (trial["tool"], trial["verdict"]) == (tool["name"], "removed")
    ]
    return (
        f"{tool['name']}: held in {tool['held']} of {tool['trial_count']}"
        + f" (removed with {'; '.join(failures)})" * bool(failures)
    )


def format_strength(report: Report) -> str | None:
    """What a protect job changed, in one sentence."""
    if "strength" not in report:
        return None
    if report["strength"] is None:
        return "No change that held was found, so the image is unchanged."
    if frame := report["frame"]:
        return f"It took a frame of {frame['width']} px around the mark, at up to {frame['opacity']:.0%} opacity."
    return f"No pixel was recoloured by more than {report['epsilon'] * 255:.0f} levels of 255."


def format_headline(report: Report) -> str:
    """The outcome in one sentence, for the covered model that does best."""
    if report.get("mark_missing"):
        return "Not protected: the mark is missing from this copy, where it was erased or cropped off."
    covered = (remover for remover in report["removers"] if remover["covered"])
    remover = min(covered, key=lambda remover: VERDICTS.index(remover["verdict"]))
    outcome = f"the remover ({remover['name']}) {_OUTCOMES[remover['verdict']]}"
    if report["lama_missing"]:
        return f"Not protected against LaMa, which is not installed; {outcome}."
    return f"{'Protected' if report['protected'] else 'Not protected'}: {outcome}."


def format_report_lines(report: Report) -> Iterator[str]:
    if "verdict" in report:
        yield format_headline(report)
        if advice := report.get("advice"):
            yield advice
        if strength := format_strength(report):
            yield strength
        yield f"Verdict: {report['verdict']}"
        for remover in report["removers"]:
            yield f"  {_format_remover(remover)}"
            if remover["held"] and len(remover["trials"]) > 1:
                yield from (f"    {_format_tool(tool, remover['trials'])}" for tool in remover.get("tools", []))
        if report["removers"]:
            yield _LEGEND
        yield report["claim"]
    if shrunk := report.get("shrunk"):
        yield "Shrunk to {} x {}, as a site would:".format(*shrunk["size"])
        yield from (f"  {_format_remover(remover)}" for remover in shrunk["removers"])
    if visibility := report.get("visibility"):
        size = "{} x {}".format(*visibility["window"][2:])
        yield (
            f"Change: PSNR {visibility['psnr']:.1f} dB and SSIM {visibility['ssim']:.3f}"
            f" over the {size} px that changed (higher is less visible)."
        )
    yield f"Models: {', '.join(report['models'])}, on {report['device']}, in {report['seconds']:.1f} s."
    yield from (f"Note: {note}" for note in report["notes"])
