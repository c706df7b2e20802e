"""The trials of `tune`: their table, and the sentences that say why the winner won."""

from olive_image_eval.errors import some
from olive_image_eval.facts import TuneTrial
from olive_image_eval.gate.result import Report
from olive_image_eval.tasks.view import Table
from olive_image_eval.text import MISSING, percent, points, quantity


def explain_choice(report: Report) -> str:
    """Return the rule by which `tune` chooses and, if it published a model, why that one and no other."""
    if not (report.trials and report.run):
        return ""
    by_speed = report.run.tuned.get("pick", "fastest") == "fastest" and any(each.latency_ms for each in report.trials)
    best, better, tie = ("fastest", "faster", "smaller") if by_speed else ("smallest", "smaller", "faster")
    rule = (
        f"The rule is to publish the {best} model that passes, and not the one with the smallest drop. The search "
        "first judges the model whose outputs are closest to the float model's. It goes on to another only if that "
        f"is clearly {better}, or level and clearly {tie}, and it stops at the first that does not pass."
    )
    if not (winner := next((each for each in report.trials if each.name == report.picked), None)):
        return rule

    def cost(trial: TuneTrial) -> float:
        return (trial.latency_ms if by_speed else trial.size_mb) or float("inf")

    def with_cost(trial: TuneTrial) -> str:
        return f"{trial.name!r} at {quantity(cost(trial))} {'ms' if by_speed else 'MB'}"

    won = f"{with_cost(winner)} won because it passed"
    if not (rivals := sorted((each for each in report.trials if cost(each) < cost(winner)), key=cost)):
        return f"{rule} {won}, and no trial was {better}."
    reasons = some((f"{with_cost(each)} ({each.outcome})" for each in rivals), str)
    return f"{rule} {won}, and each trial that looks {better} was ruled out: {reasons}."


def trial_table(report: Report) -> Table | None:
    """Return the table of `tune`'s trials, without the columns that no trial has a figure for."""
    if not report.trials:
        return None
    ordered = ordered_trials(report)

    def bracketed(trial: TuneTrial, figure: str) -> str:
        return figure if trial.judged else f"({figure})"

    columns = {
        "Trial": [each.name for each in ordered],
        "Drop": [MISSING if each.drop is None else bracketed(each, points(each.drop)) for each in ordered],
        "Agreement": [
            MISSING if each.agreement is None else bracketed(each, percent(each.agreement, 1)) for each in ordered
        ],
        "ms": [MISSING if each.latency_ms is None else quantity(each.latency_ms) for each in ordered],
        "MB": [MISSING if each.size_mb is None else quantity(each.size_mb) for each in ordered],
        "Outcome": [each.outcome for each in ordered],
    }
    shown = {title: cells for title, cells in columns.items() if title == "Trial" or set(cells) != {MISSING}}
    note = "Drops are in points. " * ("Drop" in shown) + "Figures in brackets are from the calibration images."
    return Table("Trials", list(shown), [list(row) for row in zip(*shown.values(), strict=True)], note=note)


def ordered_trials(report: Report) -> list[TuneTrial]:
    """Return the trial that `tune` picked, then those that it judged, and then the rest."""
    return sorted(report.trials, key=lambda trial: (trial.name != report.picked, not trial.judged))
